// The core for ordinary arithmetic. A worker is an invocation, whose columns come in runs of four.
// Neighbours in pairs share their rows or their columns, which halves the cost of a shared load.
// Given: GRID_M and GRID_N workers, and UNPACKS.
#define PAIR 2u
#define WORKER_ROW (INVOCATION % PAIR + INVOCATION / (PAIR * GRID_N) % (GRID_M / PAIR) * PAIR)
#define WORKER_COLUMN (INVOCATION / PAIR % GRID_N)
#define WORKER_SLICE (INVOCATION / (GRID_M * GRID_N) % SLICES)

sum_t sums[WORKER_M][WORKER_N];

void clear() { UNROLLED(i, WORKER_M) UNROLLED(j, WORKER_N) sums[i][j] = sum_t(0); }

void multiply() {
  UNROLLED(unit, a_packs / SLICES) {
    const uint k = WORKER_SLICE * (a_packs / SLICES) + unit;
    pack_t b[WORKER_N];
    UNROLLED(j, WORKER_N)
      b[j] = tile[b_at((j / 4u * GRID_N + WORKER_COLUMN) * 4u, k) + j % 4u * b_stride];
#if UNPACKS
    // A word at a time, since a driver keeps all that it has unpacked until its last use.
    pack_t a[WORKER_M];
    UNROLLED(i, WORKER_M) a[i] = tile[a_at(WORKER_ROW * WORKER_M + i, k)];
    UNROLLED(word, 4u) UNROLLED(i, WORKER_M) UNROLLED(j, WORKER_N)
      sums[i][j] = multiply_add(a[i][word], b[j][word], sums[i][j]);
#else
    UNROLLED(i, WORKER_M) {
      const pack_t a = tile[a_at(WORKER_ROW * WORKER_M + i, k)];
      UNROLLED(word, 4u) UNROLLED(j, WORKER_N) sums[i][j] = multiply_add(a[word], b[j][word], sums[i][j]);
    }
#endif
  }
}

void stage(uint pass) {
  UNROLLED(i, WORKER_M) if (i / UNIT_M == pass) UNROLLED(run, WORKER_N / 4u) {
    const uint row = WORKER_SLICE * STAGED_ROWS + WORKER_ROW * UNIT_M + i % UNIT_M, j = run * 4u;
    const uint at = staged_at(row, (run * GRID_N + WORKER_COLUMN) * SUM_WORDS);
#if SUM_WORDS == 2
    tile[at] = pack_t(sums[i][j], sums[i][j + 1u]);
    tile[at + 1u] = pack_t(sums[i][j + 2u], sums[i][j + 3u]);
#else
    tile[at] = pack_t(to_word(sums[i][j]), to_word(sums[i][j + 1u]),
                      to_word(sums[i][j + 2u]), to_word(sums[i][j + 3u]));
#endif
  }
}

