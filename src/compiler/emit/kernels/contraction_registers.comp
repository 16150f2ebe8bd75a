// The inner loop of contraction.comp without matrix units. Each invocation owns a thread tile, whose columns
// come in runs of four. Neighbours in pairs share their rows or their columns, which halves the cost of a
// shared load.
// Given: GRID_M by GRID_N thread tiles, and UNPACKS. WARP_M and WARP_N are their size here, and FRAG_M is the
// number of their rows that one pass stages.
#define THREAD_M WARP_M
#define THREAD_N WARP_N
#define PAIR 2u
#define THREAD_ROW (INVOCATION % PAIR + INVOCATION / (PAIR * GRID_N) % (GRID_M / PAIR) * PAIR)
#define THREAD_COLUMN (INVOCATION / PAIR % GRID_N)
#define LOCAL_SPLIT (INVOCATION / (GRID_M * GRID_N) % LOCAL_SPLITS)

sum_t sums[THREAD_M][THREAD_N];

void clear() { UNROLLED(i, THREAD_M) UNROLLED(j, THREAD_N) sums[i][j] = sum_t(0); }

void multiply() {
  UNROLLED(v, a_vectors / LOCAL_SPLITS) {
    const uint k = LOCAL_SPLIT * (a_vectors / LOCAL_SPLITS) + v;
    vector_t b[THREAD_N];
    UNROLLED(j, THREAD_N)
      b[j] = tile[b_at((j / 4u * GRID_N + THREAD_COLUMN) * 4u, k) + j % 4u * b_stride];
#if UNPACKS
    // A word at a time, since a driver keeps all that it has unpacked until its last use.
    vector_t a[THREAD_M];
    UNROLLED(i, THREAD_M) a[i] = tile[a_at(THREAD_ROW * THREAD_M + i, k)];
    UNROLLED(word, 4u) UNROLLED(i, THREAD_M) UNROLLED(j, THREAD_N)
      sums[i][j] = multiply_add(a[i][word], b[j][word], sums[i][j]);
#else
    UNROLLED(i, THREAD_M) {
      const vector_t a = tile[a_at(THREAD_ROW * THREAD_M + i, k)];
      UNROLLED(word, 4u) UNROLLED(j, THREAD_N) sums[i][j] = multiply_add(a[word], b[j][word], sums[i][j]);
    }
#endif
  }
}

void stage(uint pass) {
  UNROLLED(i, THREAD_M) if (i / FRAG_M == pass) UNROLLED(run, THREAD_N / 4u) {
    const uint row = LOCAL_SPLIT * STAGED_ROWS + THREAD_ROW * FRAG_M + i % FRAG_M, j = run * 4u;
    const uint at = staged_at(row, (run * GRID_N + THREAD_COLUMN) * SUM_WORDS);
#if SUM_WORDS == 2
    tile[at] = vector_t(sums[i][j], sums[i][j + 1u]);
    tile[at + 1u] = vector_t(sums[i][j + 2u], sums[i][j + 3u]);
#else
    tile[at] = vector_t(to_word(sums[i][j]), to_word(sums[i][j + 1u]),
                      to_word(sums[i][j + 2u]), to_word(sums[i][j + 3u]));
#endif
  }
}

