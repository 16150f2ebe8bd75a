// A workgroup computes one tile. While a core multiplies one step from shared memory, the next is on
// its way into registers.
// Given: M, N, STEPS, TILE_*, WORKER_*, SLICES, UNIT_M, STAGED_ROWS, SUM_WORDS, SUMS_PER_PACK; the tiles a, b
// and staged; the hooks load_a, load_b and store; and from a core, clear, multiply and stage.
pack_t next_a[TURNS(SLOTS(a))], next_b[TURNS(SLOTS(b))];

void fetch(uint batch, uint row, uint column, uint step) {
  FETCH(next_a, a, load_a, row, step * TILE_K)
  FETCH(next_b, b, load_b, column, step * TILE_K)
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
    const pack_t pack = tile[staged_at(row, INVOCATION % VECTORS * (STORE_WIDTH / SUMS_PER_PACK)) + part];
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
  POISON_TILE();
  const uint tiles_m = (M + TILE_M - 1u) / TILE_M, tiles_n = (N + TILE_N - 1u) / TILE_N;
  const uint batch = GROUP / tiles_n / tiles_m;
  const uint row = GROUP / tiles_n % tiles_m * TILE_M, column = GROUP % tiles_n * TILE_N;

  fetch(batch, row, column, 0u);
  clear();
  [[dont_unroll]] for (uint step = 0u; step < STEPS; ++step) {
    PUT(next_a, a)
    PUT(next_b, b)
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
