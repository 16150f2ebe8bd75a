// A tiled matrix multiplication (GEMM) with both operands in shared memory. Convolutions are implicit GEMMs,
// whose windows the load hooks work out.
//
// A workgroup computes one TILE_M by TILE_N tile of the result. The tile is a grid of warp tiles, one for
// each subgroup (contraction_matrix.comp), or of thread tiles, one for each invocation
// (contraction_registers.comp). Their sums stay in registers. With LOCAL_SPLITS above one, that many copies
// of the grid each take a share of every step: split-K within the workgroup.
//
// 1. The main loop takes STEPS steps of TILE_K terms. While one step is multiplied from shared memory, the
//    next is prefetched into registers. It takes none for a batch whose results the store hook discards.
// 2. The epilogue takes several passes. Each stages some rows of sums in shared memory, in the operands'
//    place. Invocations read them back as vectors along a row, add up the local splits, and call the store
//    hook.
//
// Given: M, N, STEPS, TILE_*, WARP_*, LOCAL_SPLITS, FRAG_M, STAGED_ROWS, SUM_WORDS, SUMS_PER_VECTOR; the
// tiles a, b and staged; the hooks load_a, load_b, is_used and store; and from an inner loop, clear,
// multiply and stage.
vector_t next_a[PER_THREAD(VECTORS_IN(a))], next_b[PER_THREAD(VECTORS_IN(b))];

// With HOLDS_A or HOLDS_B, a load widens or dequantizes, which would wait for memory before the
// multiplication. So a first call only starts its loads, and a second does the arithmetic a step later.
#if HOLDS_A
#define start_a(batch, row, k) load_a(batch, row, k, i, true)
#define finish_a(batch, row, k) load_a(batch, row, k, i, false)
#else
#define start_a load_a
#endif
#if HOLDS_B
#define start_b(batch, row, k) load_b(batch, row, k, i, true)
#define finish_b(batch, row, k) load_b(batch, row, k, i, false)
#else
#define start_b load_b
#endif

void fetch(uint batch, uint row, uint column, uint step) {
  FETCH(next_a, a, start_a, row, step * TILE_K)
  FETCH(next_b, b, start_b, column, step * TILE_K)
}

#define ROW_VECTORS (TILE_N / STORE_WIDTH)
#define STAGED_ROW(i) (i * (INVOCATIONS / ROW_VECTORS) + INVOCATION / ROW_VECTORS)

// Results go through shared memory, where the local splits are added up, so that an invocation stores whole
// vectors along a row whatever the layout of the sums.
void collect(uint pass) {
  if (pass > 0u) barrier();
  stage(pass);
  barrier();
  UNROLLED(i, STORES) UNROLLED(local_split, LOCAL_SPLITS) UNROLLED(v, STORE_WIDTH / SUMS_PER_VECTOR) {
    const uint row = local_split * STAGED_ROWS + STAGED_ROW(i) % STAGED_ROWS;
    const vector_t vec = tile[staged_at(row, INVOCATION % ROW_VECTORS * (STORE_WIDTH / SUMS_PER_VECTOR)) + v];
    UNROLLED(j, SUMS_PER_VECTOR) {
      const uint at = v * SUMS_PER_VECTOR + j;
#if SUM_WORDS == 2
      const sum_t sum = j == 0u ? vec.xy : vec.zw;
      results[i][at] = local_split == 0u ? sum : add64(results[i][at], sum);
#else
      sum_t sum;
      from_word(vec[j], sum);
      results[i][at] = local_split == 0u ? sum : results[i][at] + sum;
#endif
    }
  }
}

void main() {
  if (!HAS_WORK) return;
  POISON_TILE();
  const uint tiles_m = (M + TILE_M - 1u) / TILE_M, tiles_n = (N + TILE_N - 1u) / TILE_N;
  const uint batch = GROUP / tiles_n / tiles_m;
  const uint row = GROUP / tiles_n % tiles_m * TILE_M, column = GROUP % tiles_n * TILE_N;

  const uint steps = is_used(batch) ? STEPS : 0u;
  if (steps > 0u) fetch(batch, row, column, 0u);
  clear();
  [[dont_unroll]] for (uint step = 0u; step < steps; ++step) {
#if HOLDS_A
    FETCH(next_a, a, finish_a, row, step * TILE_K)
#endif
    PUT(next_a, a)
#if HOLDS_B
    FETCH(next_b, b, finish_b, column, step * TILE_K)
#endif
    PUT(next_b, b)
    barrier();
    // The branch also keeps a driver from sinking the loads below the multiplication.
    if (step + 1u < STEPS) fetch(batch, row, column, step + 1u);
    multiply();
    barrier();
  }

  [[dont_unroll]] for (uint pass = 0u; pass < WARP_M / FRAG_M; ++pass) {
    uint rows[STORES];
    UNROLLED(i, STORES) {
      const uint staged = STAGED_ROW(i);
      const bool used = STAGED_ROWS * ROW_VECTORS % INVOCATIONS == 0 || staged < STAGED_ROWS;
      rows[i] = used ? row + staged / FRAG_M * WARP_M + pass * FRAG_M + staged % FRAG_M : M;
    }
    store(batch, rows, column / STORE_WIDTH + INVOCATION % ROW_VECTORS, pass);
  }
}
