// Flash attention. A workgroup takes ROWS queries past the keys and values, which stream through shared memory
// in chunks. Each row keeps its greatest score so far, and the sums of its weights and of its weighted values,
// which fade whenever that peak rises. A lane holds HELD_ROWS rows, and runs of their keys and of their columns
// in turn with the other PARTS. Values too wide for that are cut into STRIPS, for as many workgroups.
// Given: M, KEYS, WIDTH, ROWS, CHUNK, SPLITS, STRIPS, STRIP, BAND, STATISTICS, HEADROOM, BLANKS_MASKED, BLANKS_NAN;
// the hooks limits, weigh, weigh_clear, row_max, row_sum and store; from a core, PART, ROW and SUM; and from
// a feed, fetch_queries, start, before_weighing, score (which either weigh calls) and attend.
#define RUNS (WIDTH / PARTS / STORE_WIDTH)

float peaks[HELD_ROWS], totals[HELD_ROWS];

float weight(float score, float peak) {
#ifdef KEEPS_SPECIALS
  return exp(op_sub(score, peak));
#else
  return op_exp(op_sub(score, peak));
#endif
}

// A score that is NaN need not reach the peak, since its weight spoils the row.
void soften(out float fades[HELD_ROWS]) {
  UNROLLED(i, HELD_ROWS) {
    float peak = peaks[i];
    UNROLLED(j, CHUNK / PARTS) peak = max(peak, scores[i][j]);
    peak = row_max(peak);
    fades[i] = weight(peaks[i], peak);
    float total = 0.0;
    UNROLLED(j, CHUNK / PARTS) total += scores[i][j] = weight(scores[i][j], peak) * HEADROOM;
    peaks[i] = peak;
    totals[i] = fma(totals[i], fades[i], total);
  }
}

// The pass after the last run is that of a split's statistics.
void collect(uint pass) {
  UNROLLED(i, HELD_ROWS) {
    const bool is_blank = BLANKS_MASKED && totals[i] == 0.0 || BLANKS_NAN && is_nan(totals[i]);
    const float share = op_reciprocal(totals[i]);
    UNROLLED(j, STORE_WIDTH) {
      const float sum = SUM(i, pass % RUNS * STORE_WIDTH + j);
      const float statistic = (PART * STORE_WIDTH + j) % 2u == 0u ? peaks[i] : totals[i];
      results[i][j] = SPLITS == 1u ? pick(is_blank, 0.0, sum * share) : pass < RUNS ? sum : statistic;
    }
  }
}

void main() {
  if (!HAS_WORK) return;
  POISON_TILE();
  // Under a causal mask the last queries take longest, so they start first.
  const uint tiles = (M + ROWS - 1u) / ROWS, row = (tiles - 1u - GROUP / STRIPS / SPLITS % tiles) * ROWS;
  const uint batch = GROUP / STRIPS / SPLITS / tiles, split = GROUP / STRIPS % SPLITS;
  fetch_queries(batch, row);

  uint clear = KEYS, seen = 0u;
  UNROLLED(i, (ROWS + BAND - 1u) / BAND) {
    const uvec2 band = limits(batch, min(row / BAND + i, (M - 1u) / BAND));
    clear = min(clear, band.x);
    seen = max(seen, min(band.y, KEYS));
  }
  const uint chunks = (seen + CHUNK - 1u) / CHUNK, share = (chunks + SPLITS - 1u) / SPLITS;
  const uint first = split * share, end = min(first + share, chunks);
  start(batch, min(first, (KEYS - 1u) / CHUNK));

  uint rows[HELD_ROWS];
  UNROLLED(i, HELD_ROWS) {
    rows[i] = row + ROW(i);
    // The least finite number, so that a row of -inf has weights of zero.
    peaks[i] = uintBitsToFloat(0xff7fffffu);
    totals[i] = 0.0;
    UNROLLED(j, WIDTH / PARTS) SUM(i, j) = 0.0;
  }
  [[dont_unroll]] for (uint chunk = first; chunk < end; ++chunk) {
    before_weighing(batch, row, chunk, end);
    if (chunk < clear / CHUNK) {
      weigh_clear(batch, rows, chunk, PART);
    } else {
      weigh(batch, rows, chunk, PART);
    }
    float fades[HELD_ROWS];
    soften(fades);
    attend(batch, row, chunk, end, fades);
  }

  UNROLLED(i, HELD_ROWS) totals[i] = row_sum(totals[i]);
  const uint skipped = SPLITS > 1u ? STATISTICS / STORE_WIDTH : 0u;
  UNROLLED(run, RUNS) store(batch * SPLITS + split, rows, skipped + (STRIP * RUNS + run) * PARTS + PART, run);
  if (PART < skipped && STRIP == 0u) store(batch * SPLITS + split, rows, PART, RUNS);
}
