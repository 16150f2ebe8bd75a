// Flash attention: softmax(score_mod(Q K^T)) V in one kernel, with no scores in memory.
//
// A workgroup takes ROWS queries, and streams the keys and values through shared memory, CHUNK keys at a
// time. THREADS_PER_ROW invocations share a query. Each holds HELD_ROWS queries in registers, with
// interleaved runs of their scores and of their output columns. For each chunk:
// 1. Multiply queries and keys, and apply the fused scale, bias and mask (score_mod). Chunks that the mask
//    hides are skipped, and those that it leaves alone do not read it.
// 2. Update the online softmax: each row's running maximum, and its total of weights.
// 3. Rescale the output sums to the new maximum, and add the weights times the values.
// At the end, the sums are divided by the totals and stored. With SINKS, the hook sink gives each query a score
// that the softmax starts from, and that has no value.
//
// With few queries, SPLITS workgroups share the keys (split-K). Each stores its sums, maximum and total for a
// second kernel to combine. A value dimension too wide for registers is cut into VALUE_BLOCKS blocks of WIDTH
// columns, whose workgroups each compute all the scores.
//
// Given: M, KEYS, WIDTH, ROWS, CHUNK, SPLITS, VALUE_BLOCKS, VALUE_BLOCK, BAND, STATISTICS, HEADROOM,
// BLANKS_MASKED and BLANKS_NAN; the hooks limits, score_mod, score_mod_unmasked, row_max, row_sum and store.
// attention_matrix.comp or attention_registers.comp multiplies, and defines THREAD_IN_ROW, ROW and SUM.
// attention_whole.comp or attention_blocked.comp loads, and defines fetch_queries, start, begin_chunk, attend
// and score, which the score_mod hooks call.
#define RUNS (WIDTH / THREADS_PER_ROW / STORE_WIDTH)

float maxima[HELD_ROWS], totals[HELD_ROWS];

float weight(float score, float maximum) {
#ifdef KEEPS_SPECIALS
  return exp(op_sub(score, maximum));
#else
  return op_exp(op_sub(score, maximum));
#endif
}

// A score that is NaN need not reach the maximum, since its weight spoils the row.
void online_softmax(out float rescales[HELD_ROWS]) {
  UNROLLED(i, HELD_ROWS) {
    float maximum = maxima[i];
    UNROLLED(j, CHUNK / THREADS_PER_ROW) maximum = max(maximum, scores[i][j]);
    maximum = row_max(maximum);
    rescales[i] = weight(maxima[i], maximum);
    float total = 0.0;
    UNROLLED(j, CHUNK / THREADS_PER_ROW) total += scores[i][j] = weight(scores[i][j], maximum) * HEADROOM;
    maxima[i] = maximum;
    totals[i] = fma(totals[i], rescales[i], total);
  }
}

// The passes after the last run are those of a split's statistics.
void collect(uint pass) {
  UNROLLED(i, HELD_ROWS) {
    const bool is_blank = BLANKS_MASKED && totals[i] == 0.0 || BLANKS_NAN && is_nan(totals[i]);
    const float share = op_reciprocal(totals[i]);
    UNROLLED(j, STORE_WIDTH) {
      const float sum = SUM(i, pass % RUNS * STORE_WIDTH + j);
      const float statistic = (pass - RUNS + THREAD_IN_ROW * STORE_WIDTH + j) % 2u == 0u ? maxima[i] : totals[i];
      results[i][j] = SPLITS == 1u ? pick(is_blank, 0.0, sum * share) : pass < RUNS ? sum : statistic;
    }
  }
}

void main() {
  if (!HAS_WORK) return;
  POISON_TILE();
  // Under a causal mask the last queries take longest, so they start first.
  const uint tiles = (M + ROWS - 1u) / ROWS;
  const uint row = (tiles - 1u - GROUP / VALUE_BLOCKS / SPLITS % tiles) * ROWS;
  const uint batch = GROUP / VALUE_BLOCKS / SPLITS / tiles, split = GROUP / VALUE_BLOCKS % SPLITS;
  fetch_queries(batch, row);

  uint unmasked = KEYS, seen = 0u;
  UNROLLED(i, (ROWS + BAND - 1u) / BAND) {
    const uvec2 band = limits(batch, min(row / BAND + i, (M - 1u) / BAND));
    unmasked = min(unmasked, band.x);
    seen = max(seen, min(band.y, KEYS));
  }
  const uint chunks = (seen + CHUNK - 1u) / CHUNK, share = (chunks + SPLITS - 1u) / SPLITS;
  const uint first = split * share, end = min(first + share, chunks);
  start(batch, min(first, (KEYS - 1u) / CHUNK));

  uint rows[HELD_ROWS];
  UNROLLED(i, HELD_ROWS) {
    rows[i] = row + ROW(i);
    // The least finite number, so that a row of -inf has weights of zero.
    maxima[i] = uintBitsToFloat(0xff7fffffu);
    totals[i] = 0.0;
#ifdef SINKS
    if (split == 0u) {
      const float first_score = sink(batch, min(rows[i], M - 1u));
      maxima[i] = max(maxima[i], first_score);
      if (THREAD_IN_ROW == 0u) totals[i] = weight(first_score, maxima[i]) * HEADROOM;
    }
#endif
    UNROLLED(j, WIDTH / THREADS_PER_ROW) SUM(i, j) = 0.0;
  }
  [[dont_unroll]] for (uint chunk = first; chunk < end; ++chunk) {
    begin_chunk(batch, row, chunk, end);
    if (chunk < unmasked / CHUNK) {
      score_mod_unmasked(batch, rows, chunk, THREAD_IN_ROW);
    } else {
      score_mod(batch, rows, chunk, THREAD_IN_ROW);
    }
    float rescales[HELD_ROWS];
    online_softmax(rescales);
    attend(batch, row, chunk, end, rescales);
  }

  UNROLLED(i, HELD_ROWS) totals[i] = row_sum(totals[i]);
  const uint skipped = SPLITS > 1u ? STATISTICS / STORE_WIDTH : 0u;
  UNROLLED(run, RUNS) {
    store(batch * SPLITS + split, rows,
          skipped + (VALUE_BLOCK * RUNS + run) * THREADS_PER_ROW + THREAD_IN_ROW, run);
  }
  if (THREAD_IN_ROW < skipped && VALUE_BLOCK == 0u) store(batch * SPLITS + split, rows, THREAD_IN_ROW, RUNS);
#if THREADS_PER_ROW == 1
  // It may have had room only for the maximum.
  if (SPLITS > 1u && STORE_WIDTH == 1u && VALUE_BLOCK == 0u) store(batch * SPLITS + split, rows, 1u, RUNS + 1u);
#endif
}
