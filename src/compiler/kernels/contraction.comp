// A workgroup computes one tile. While a core multiplies one step from shared memory, the next is on
// its way into registers. Generated: load_a, load_b and store.
#define A_SLOTS (TILE_M * K_PACKS)
#define B_SLOTS (TILE_N * K_PACKS)
#define EACH_SLOT(slots) \
  UNROLLED(i, (slots + INVOCATIONS - 1u) / INVOCATIONS) \
    if (slots % INVOCATIONS == 0u || i * INVOCATIONS + INVOCATION < slots)
#define PLACE_A place(i * INVOCATIONS + INVOCATION, TILE_M, A_TRANSPOSED != 0u)
#define PLACE_B place(i * INVOCATIONS + INVOCATION, TILE_N, B_TRANSPOSED != 0u)

pack_t next_a[(A_SLOTS + INVOCATIONS - 1u) / INVOCATIONS], next_b[(B_SLOTS + INVOCATIONS - 1u) / INVOCATIONS];

void fetch(uint batch, uint row, uint column, uint step) {
  const uint a_rows = ROWS_PER_LOAD(A_TRANSPOSED != 0u), b_rows = ROWS_PER_LOAD(B_TRANSPOSED != 0u);
  EACH_SLOT(A_SLOTS) next_a[i] = load_a(batch, row / a_rows + PLACE_A.x, step * K_PACKS * a_rows + PLACE_A.y);
  EACH_SLOT(B_SLOTS) next_b[i] = load_b(batch, column / b_rows + PLACE_B.x, step * K_PACKS * b_rows + PLACE_B.y);
}

// Adds up the slices of a vector of staged results.
void collect(uint staged_row, uint vector, out sum_t results[STORE_WIDTH]) {
  UNROLLED(slice, SLICES) UNROLLED(i, STORE_WIDTH / SUMS_PER_PACK) {
    const pack_t pack = tile[(slice * STAGED_ROWS + staged_row) * STAGED_STRIDE + vector * (STORE_WIDTH / SUMS_PER_PACK) + i];
    UNROLLED(j, SUMS_PER_PACK) {
      const uint at = i * SUMS_PER_PACK + j;
#if SUM_WORDS == 2
      const sum_t sum = j == 0u ? pack.xy : pack.zw;
      results[at] = slice == 0u ? sum : add64(results[at], sum);
#else
      sum_t sum;
      from_word(pack[j], sum);
      results[at] = slice == 0u ? sum : results[at] + sum;
#endif
    }
  }
}

void main() {
  if (!HAS_WORK) return;
#ifdef POISON
  for (uint i = INVOCATION; i < SHARED_PACKS; i += INVOCATIONS) tile[i] = pack_t(~0u);
  barrier();
#endif
  const uint tiles_m = (M + TILE_M - 1u) / TILE_M, tiles_n = (N + TILE_N - 1u) / TILE_N;
  const uint batch = GROUP / tiles_n / tiles_m;
  const uint row = GROUP / tiles_n % tiles_m * TILE_M, column = GROUP % tiles_n * TILE_N;

  fetch(batch, row, column, 0u);
  clear();
  [[dont_unroll]] for (uint step = 0u; step < STEPS; ++step) {
    EACH_SLOT(A_SLOTS) tile[PLACE_A.z] = next_a[i];
    EACH_SLOT(B_SLOTS) tile[A_PACKS + PLACE_B.z] = next_b[i];
    barrier();
    if (step + 1u < STEPS) fetch(batch, row, column, step + 1u);
    multiply(step);
    barrier();
  }

  // Through shared memory, so that stores are whole vectors along a row whatever the core's layout.
  const uint vectors = TILE_N / STORE_WIDTH;
  [[dont_unroll]] for (uint pass = 0u; pass < WORKER_M / UNIT_M; ++pass) {
    if (pass > 0u) barrier();
    stage(pass);
    barrier();
    EACH_SLOT((STAGED_ROWS * vectors)) {
      const uint slot = i * INVOCATIONS + INVOCATION, staged_row = slot / vectors, vector = slot % vectors;
      const uint m = row + staged_row / UNIT_M * WORKER_M + pass * UNIT_M + staged_row % UNIT_M;
      const uint n = column / STORE_WIDTH + vector;
      if ((M % TILE_M == 0u || m < M) && (N % TILE_N == 0u || n * STORE_WIDTH < N)) {
        sum_t results[STORE_WIDTH];
        collect(staged_row, vector, results);
        store(batch, m, n, results);
      }
    }
  }
}
