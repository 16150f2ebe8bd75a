// A matrix multiplication on matrix units, whose right operand is a weight that was packed at load into the
// order in which lanes hold a fragment (a cooperative matrix). See weights/packing.h.
//
// A workgroup computes one TILE_M by TILE_N tile, as GRID_M by GRID_N warp tiles. Each subgroup (warp) keeps
// the sums of one in registers. With LOCAL_SPLITS above one, that many warps share each warp tile and take a
// share of every step: split-K within the workgroup.
//
// 1. The first loads start. With them may go the epilogue's own, if they are few, and one word of each cache
//    line of the weight, so that later steps wait for the cache and not for memory.
// 2. The main loop takes STEPS steps of TILE_K terms. The weight goes from memory straight into registers,
//    PREFETCH fragments ahead of its use. So does the left operand if DIRECT. Otherwise that is
//    double-buffered in shared memory, with one barrier for each step. If READS_AHEAD, it is read one
//    fragment ahead, and the barrier comes before the last fragment's products, which hide the next reads.
// 3. Local splits, if there are any, exchange their sums through shared memory.
// 4. Each lane stores its results as vectors. Packing ordered the columns so that a lane's sums are adjacent,
//    so they need no transpose through shared memory.
//
// That loop's body has no branch if it can be helped. NVIDIA's compiler tracks all loads that cross one
// together, so a wait for the oldest also waits for the newest.
//
// Given: M, N, STEPS, TILE_*, WARP_*, GRID_*, LOCAL_SPLITS, PREFETCH, DIRECT, READS_AHEAD, COMPUTES_A,
// INTERLEAVED, STAGED, STAGE_STEPS, SPILLED, SUMS_PER_VECTOR, PASS_HINT, FETCHES and ELEMENT; the hooks
// load_a, load_b, warm_cache and store.
// A fragment of the weight is SHARES shares of SHARE_VECTORS vectors, of which the lane holds number SHARE.
#define FRAGS_M (WARP_M / FRAG_M)
#define FRAGS_N (WARP_N / FRAG_N)
#define FRAGS_K (TILE_K / LOCAL_SPLITS / FRAG_K)
#define WARP (gl_SubgroupID % (GRID_M * GRID_N))
#define WARP_ROW (WARP % GRID_M * WARP_M)
#define WARP_COLUMN (WARP / GRID_M * WARP_N)
#define LOCAL_SPLIT (gl_SubgroupID / (GRID_M * GRID_N) % LOCAL_SPLITS)
#define HELD_ROWS (FRAGS_M * LINES)
#define HELD_COLUMNS (FRAGS_N * COLUMNS)

uint batch, row, column;
sums_t sums[FRAGS_M][FRAGS_N];
share_t next_b[PREFETCH][FRAGS_N];

#if SHARE_VECTORS == 1
#define IN_SHARE(share, e) ELEMENT(share, e)
#else
#define IN_SHARE(share, e) ELEMENT(share[(e) / VECTOR_SIZE], (e) % VECTOR_SIZE)
#endif

void fill(sum_t value) { UNROLLED(i, FRAGS_M) UNROLLED(j, FRAGS_N) sums[i][j] = sums_t(value); }

// The warp's fragment u, counted from the start of a step. Past the last step it repeats, to need no branch.
uint frag_at(uint step, uint u) {
  return min(step + u / FRAGS_K, STEPS - 1u) * (TILE_K / FRAG_K) + LOCAL_SPLIT * FRAGS_K + u % FRAGS_K;
}

void fetch_b(uint step, uint u) {
  UNROLLED(j, FRAGS_N) {
    next_b[u % PREFETCH][j] =
        load_b(batch, (column + WARP_COLUMN) / (INTERLEAVED * FRAG_N) + j / INTERLEAVED,
               (frag_at(step, u) * INTERLEAVED + j % INTERLEAVED) * SHARES + SHARE);
  }
}

#if DIRECT
#define FRAGS_PER_VECTOR (VECTOR_SIZE / TERMS)
vector_t next_a[PREFETCH / FRAGS_PER_VECTOR][HELD_ROWS];

void fetch_a(uint step, uint u) {
  UNROLLED(i, HELD_ROWS) {
    next_a[u % PREFETCH / FRAGS_PER_VECTOR][i] =
        load_a(batch, row + WARP_ROW + LINE_AT(i) + LINE,
               frag_at(step, u) / FRAGS_PER_VECTOR * THREADS_PER_ROW + THREAD_IN_ROW);
  }
}

void start_left() { UNROLLED(u, PREFETCH / FRAGS_PER_VECTOR) fetch_a(0u, u * FRAGS_PER_VECTOR); }

void await_left() {}

left_t left_at(uint i, uint u) {
  left_t left;
  UNROLLED(e, LINES * TERMS)
    left[e] = ELEMENT(next_a[u % PREFETCH / FRAGS_PER_VECTOR][i * LINES + e / TERMS],
                      u % FRAGS_PER_VECTOR * TERMS + e % TERMS);
  return left;
}
#else
vector_t next_a[PER_THREAD(VECTORS_IN(a))];
left_t next_left[FRAGS_M];

void start_left() { FETCH(next_a, a, load_a, row, 0u) }

void read_left(uint i, uint u) {
  LOAD_LEFT(next_left[i], a, WARP_ROW + i * FRAG_M, (LOCAL_SPLIT * FRAGS_K + u) * FRAG_K);
}

void await_left() {
  PUT(next_a, a)
  barrier();
  if (READS_AHEAD == 1) UNROLLED(i, FRAGS_M) read_left(i, 0u);
}

left_t left_at(uint i, uint u) {
  if (READS_AHEAD == 0) read_left(i, u);
  return next_left[i];
}
#endif

void swap_buffers() {
#if !DIRECT
  if (STEPS == 1u) return;
  buffer_index ^= 1u;
  PUT(next_a, a)
  barrier();
#endif
}

void multiply(uint step) {
#if READS_AHEAD && !COMPUTES_A
  // The last step loads its own tile again, which costs less than a branch.
  if (STEPS > 1u) FETCH(next_a, a, load_a, row, min(step + 1u, STEPS - 1u) * TILE_K)
#elif !DIRECT
  if (step + 1u < STEPS) FETCH(next_a, a, load_a, row, (step + 1u) * TILE_K)
#endif
  UNROLLED(u, FRAGS_K) {
    right_t right[FRAGS_N];
    UNROLLED(j, FRAGS_N) UNROLLED(e, SHARE_VECTORS * VECTOR_SIZE)
      right[j][e] = IN_SHARE(next_b[u % PREFETCH][j], e);
    if (READS_AHEAD == 1 && u + 1u == FRAGS_K) swap_buffers();
    UNROLLED(i, FRAGS_M) {
      const left_t left = left_at(i, u);
      UNROLLED(j, FRAGS_N) sums[i][j] = coopMatMulAdd(left, right[j], sums[i][j]);
#if READS_AHEAD
      // Not before the products: lavapipe would let this load change `left` too.
      if (STEPS > 1u || u + 1u < FRAGS_K) read_left(i, (u + 1u) % FRAGS_K);
#endif
    }
    fetch_b(step, u + PREFETCH);
#if DIRECT
    if ((u + 1u) % FRAGS_PER_VECTOR == 0u) fetch_a(step, u + 1u - FRAGS_PER_VECTOR + PREFETCH);
#endif
  }
  if (READS_AHEAD == 0) swap_buffers();
}

// Matrix units truncate as they add. Where a long sum would show it they add it in stages, and ordinary
// arithmetic adds those. An index that the driver cannot see through spills the totals from registers, if
// SPILLED.
#define STAGES ((STEPS + STAGE_STEPS - 1u) / STAGE_STEPS)
#define TOTAL(i, j) \
  totals[((i) * HELD_COLUMNS + (j)) / 4u + SPILLED * (launch.end_group >> 31)] \
        [((i) * HELD_COLUMNS + (j)) % 4u]

void multiply_all() {
#if STAGED
  vec4 totals[HELD_ROWS * HELD_COLUMNS / 4u + SPILLED];
#endif
  [[dont_unroll]] for (uint stage = 0u; stage < STAGES; ++stage) {
    const uint end = min((stage + 1u) * STAGE_STEPS, STEPS);
    [[dont_unroll]] for (uint step = stage * STAGE_STEPS; step < end; ++step) multiply(step);
#if STAGED
    if (stage > 0u) UNROLLED(i, HELD_ROWS) UNROLLED(j, HELD_COLUMNS) HELD(sums, i, j) += TOTAL(i, j);
    if (stage + 1u < STAGES) {
      UNROLLED(i, HELD_ROWS) UNROLLED(j, HELD_COLUMNS) TOTAL(i, j) = HELD(sums, i, j);
      fill(sum_t(0));
    }
#endif
  }
}

// A pass stores one vector in each of STORES rows. The local splits of a warp tile share out its passes.
#define ROW_VECTORS (HELD_COLUMNS / STORE_WIDTH)
#define PASSES (ROW_VECTORS * HELD_ROWS / STORES)
#define IN_PASS(pass, e) \
  HELD(sums, (pass) / ROW_VECTORS * STORES + (e) / STORE_WIDTH, \
       (pass) % ROW_VECTORS * STORE_WIDTH + (e) % STORE_WIDTH)
#define PASS_VECTORS (STORES * STORE_WIDTH / SUMS_PER_VECTOR)

uint exchanged(uint local_split, uint pass, uint vec) {
  return (((local_split * GRID_M * GRID_N + WARP) * PASSES + pass) * PASS_VECTORS + vec) * SUBGROUP_SIZE +
         gl_SubgroupInvocationID;
}

void exchange() {
  if (READS_AHEAD == 1 || DIRECT == 0 && STEPS == 1u) barrier();
  UNROLLED(pass, PASSES) UNROLLED(i, PASS_VECTORS) {
    vector_t vec;
    UNROLLED(j, SUMS_PER_VECTOR) vec[j] = to_word(IN_PASS(pass, i * SUMS_PER_VECTOR + j));
    tile[exchanged(LOCAL_SPLIT, pass, i)] = vec;
  }
  barrier();
}

#define RESULT(e) results[(e) / STORE_WIDTH][(e) % STORE_WIDTH]

void collect(uint pass) {
  if (LOCAL_SPLITS == 1u) {
    UNROLLED(p, PASSES) if (p == pass) UNROLLED(e, STORES * STORE_WIDTH) RESULT(e) = IN_PASS(p, e);
    return;
  }
  UNROLLED(i, PASS_VECTORS) UNROLLED(local_split, LOCAL_SPLITS) {
    const vector_t vec = tile[exchanged(local_split, pass, i)];
    UNROLLED(j, SUMS_PER_VECTOR) {
      const uint e = i * SUMS_PER_VECTOR + j;
      sum_t sum;
      from_word(vec[j], sum);
      RESULT(e) = local_split == 0u ? sum : RESULT(e) + sum;
    }
  }
}

// Tiles are swizzled down bands of rows, so that those which run together share both operands in the cache.
void find_tile() {
  const uint tiles_m = (M + TILE_M - 1u) / TILE_M, tiles_n = (N + TILE_N - 1u) / TILE_N, band = 8u;
  const uint within = GROUP % (tiles_m * tiles_n), top = within / (band * tiles_n) * band;
  const uint height = tiles_m <= band ? tiles_m : tiles_m % band == 0u ? band : min(band, tiles_m - top);
  batch = GROUP / (tiles_m * tiles_n);
  row = (tiles_n == 1u ? within : top + (within - top * tiles_n) % height) * TILE_M;
  column = tiles_n == 1u ? 0u : (within - top * tiles_n) / height * TILE_N;
}

// The store hook is called twice for a pass: to start the loads that need no sums, and to finish. FETCHES says
// when the first call comes.
#define BEFORE_LOOP 0
#define AFTER_LOOP 1
#define IN_EACH_PASS 2
#define OWN_PASSES ((PASSES + LOCAL_SPLITS - 1u) / LOCAL_SPLITS)
void finish(uint own_pass, bool fetches) {
  const uint pass = own_pass * LOCAL_SPLITS + LOCAL_SPLIT;
  if (PASSES % LOCAL_SPLITS != 0u && pass >= PASSES) return;
  uint rows[STORES];
  UNROLLED(i, STORES) rows[i] = row + WARP_ROW + LINE_AT(pass / ROW_VECTORS * STORES + i) + LINE;
  store(batch, rows,
        (column + WARP_COLUMN) / STORE_WIDTH + pass % ROW_VECTORS * THREADS_PER_ROW + THREAD_IN_ROW, pass,
        FETCHES == IN_EACH_PASS ? 0u : own_pass, fetches);
}

// The branch keeps a driver from sinking the loads to their uses.
void fetch_for_passes() { if (OPAQUE_ZERO == 0u) UNROLLED(i, OWN_PASSES) finish(i, true); }

void main() {
  if (!HAS_WORK) return;
  POISON_TILE();
  find_tile();
  start_left();
  UNROLLED(u, PREFETCH) fetch_b(0u, u);
  if (FETCHES == BEFORE_LOOP) fetch_for_passes();
  // Zero. Loads that nothing used would be removed.
  fill(sum_t(warm_cache() & OPAQUE_ZERO));
  await_left();
  multiply_all();
  if (FETCHES == AFTER_LOOP) fetch_for_passes();
  if (LOCAL_SPLITS > 1u) exchange();
  PASS_HINT for (uint i = 0u; i < OWN_PASSES; ++i) {
    if (FETCHES == IN_EACH_PASS) finish(i, true);
    finish(i, false);
  }
}
