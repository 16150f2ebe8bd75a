// A workgroup computes one tile. While a core multiplies one step from shared memory, the next is on
// its way into registers. Generated: load_a, load_b and store.
#define A_SLOTS (TILE_M * K_PACKS)
#define B_SLOTS (TILE_N * K_PACKS)
#define LOADS(slots) ((slots + INVOCATIONS - 1u) / INVOCATIONS)
// Where the slots do not come out even, the last are done twice, which is cheaper than a branch.
#define SLOT(slots) (slots % INVOCATIONS == 0u ? i * INVOCATIONS + INVOCATION : min(i * INVOCATIONS + INVOCATION, slots - 1u))
#define PLACE_A place(SLOT(A_SLOTS), TILE_M, A_TRANSPOSED != 0u)
#define PLACE_B place(SLOT(B_SLOTS), TILE_N, B_TRANSPOSED != 0u)
#define OWNS(slots) (slots % INVOCATIONS == 0u || i * INVOCATIONS + INVOCATION < slots)

pack_t next_a[LOADS(A_SLOTS)], next_b[LOADS(B_SLOTS)];

void fetch(uint batch, uint row, uint column, uint step) {
  const uint a_rows = ROWS_PER_LOAD(A_TRANSPOSED != 0u), b_rows = ROWS_PER_LOAD(B_TRANSPOSED != 0u);
  UNROLLED(i, LOADS(A_SLOTS)) next_a[i] = load_a(batch, row / a_rows + PLACE_A.x, step * K_PACKS * a_rows + PLACE_A.y);
  UNROLLED(i, LOADS(B_SLOTS)) next_b[i] = load_b(batch, column / b_rows + PLACE_B.x, step * K_PACKS * b_rows + PLACE_B.y);
}

#define VECTORS (TILE_N / STORE_WIDTH)
#define STAGED_ROW(i) (i * (INVOCATIONS / VECTORS) + INVOCATION / VECTORS)

// Results go through shared memory, where the slices are added up, so that an invocation stores whole
// vectors along a row whatever the core's layout.
void collect(uint pass) {
  if (pass > 0u) barrier();
  stage(pass);
  barrier();
  UNROLLED(i, STORES) UNROLLED(slice, SLICES) UNROLLED(part, STORE_WIDTH / SUMS_PER_PACK) {
    const uint row = slice * STAGED_ROWS + STAGED_ROW(i) % STAGED_ROWS;
    const pack_t pack = tile[row * STAGED_STRIDE + STAGED(INVOCATION % VECTORS * (STORE_WIDTH / SUMS_PER_PACK)) + part];
    UNROLLED(j, SUMS_PER_PACK) {
      const uint at = part * SUMS_PER_PACK + j;
#if SUM_WORDS == 2
      const sum_t sum = j == 0u ? pack.xy : pack.zw;
      results[i][at] = slice == 0u ? sum : add64(results[i][at], sum);
#else
      sum_t sum;
      from_word(pack[j], sum);
      results[i][at] = slice == 0u ? sum : results[i][at] + sum;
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
    UNROLLED(i, LOADS(A_SLOTS)) if (OWNS(A_SLOTS)) tile[PLACE_A.z] = next_a[i];
    UNROLLED(i, LOADS(B_SLOTS)) if (OWNS(B_SLOTS)) tile[A_PACKS + PLACE_B.z] = next_b[i];
    barrier();
    // The branch also keeps a driver from sinking the loads below the multiplication.
    if (step + 1u < STEPS) fetch(batch, row, column, step + 1u);
    multiply();
    barrier();
  }

  [[dont_unroll]] for (uint pass = 0u; pass < WORKER_M / UNIT_M; ++pass) {
    uint rows[STORES];
    UNROLLED(i, STORES) {
      const uint staged = STAGED_ROW(i);
      const bool used = STAGED_ROWS * VECTORS % INVOCATIONS == 0 || staged < STAGED_ROWS;
      rows[i] = used ? row + staged / UNIT_M * WORKER_M + pass * UNIT_M + staged % UNIT_M : M;
    }
    store(batch, rows, column / STORE_WIDTH + INVOCATION % VECTORS, pass);
  }
}
