// Attention's two products without matrix units, on vectors of four floats. The weights pass through shared
// memory, since each output column needs those of all keys.
// Given: DEPTH, HEAD_BLOCKS, VALUE_TILE, K_UNROLL and the tile weights.
#define THREAD_IN_ROW (INVOCATION % THREADS_PER_ROW)
#define ROW(i) (INVOCATION / THREADS_PER_ROW * HELD_ROWS + (i))
#define SUM(i, j) sums[i][j]

float sums[HELD_ROWS][WIDTH / THREADS_PER_ROW];

// Queries and scores are used where they are.
void read_queries() {}
void keep_queries() {}
void take_scores() {}

// Adds the products of the invocation's rows of one tile with its `count` lines of another.
#define MULTIPLY(into, a, b, count) \
  [[dont_unroll]] for (uint iteration = 0u; iteration < a##_vectors / K_UNROLL; ++iteration) \
  UNROLLED(p, K_UNROLL) { \
    const uint k = iteration * K_UNROLL + p; \
    vector_t left[HELD_ROWS]; \
    UNROLLED(i, HELD_ROWS) left[i] = tile[a##_at(ROW(i), k)]; \
    UNROLLED(j, count) { \
      const vector_t right = \
          tile[b##_at((j / 4u * THREADS_PER_ROW + THREAD_IN_ROW) * 4u, k) + j % 4u * b##_stride]; \
      UNROLLED(word, 4u) UNROLLED(i, HELD_ROWS) \
        into[i][j] = multiply_add(left[i][word], right[word], into[i][j]); \
    } \
  }

void clear_scores() { UNROLLED(i, HELD_ROWS) UNROLLED(j, CHUNK / THREADS_PER_ROW) scores[i][j] = 0.0; }

// A head block is summed on its own, since a wide head's terms lose too much in one run.
void add_scores() {
#if HEAD_BLOCKS > 1
  float added[HELD_ROWS][CHUNK / THREADS_PER_ROW];
  UNROLLED(i, HELD_ROWS) UNROLLED(j, CHUNK / THREADS_PER_ROW) added[i][j] = 0.0;
  MULTIPLY(added, queries, keys, CHUNK / THREADS_PER_ROW)
  UNROLLED(i, HELD_ROWS) UNROLLED(j, CHUNK / THREADS_PER_ROW) scores[i][j] += added[i][j];
#else
  MULTIPLY(scores, queries, keys, CHUNK / THREADS_PER_ROW)
#endif
}

void share_weights() {
  barrier();
  UNROLLED(i, HELD_ROWS) UNROLLED(run, CHUNK / THREADS_PER_ROW / 4u) {
    vector_t vec;
    UNROLLED(j, 4u) vec[j] = to_word(scores[i][run * 4u + j]);
    tile[weights_at(ROW(i), run * THREADS_PER_ROW + THREAD_IN_ROW)] = vec;
  }
  barrier();
}

// A chunk is summed on its own, which more than makes up for the roundings of rescaling.
void add_values(uint value_tile, float rescales[HELD_ROWS]) {
  float added[HELD_ROWS][VALUE_TILE / THREADS_PER_ROW];
  UNROLLED(i, HELD_ROWS) UNROLLED(j, VALUE_TILE / THREADS_PER_ROW) added[i][j] = 0.0;
  MULTIPLY(added, weights, values, VALUE_TILE / THREADS_PER_ROW)
  UNROLLED(i, HELD_ROWS) UNROLLED(j, VALUE_TILE / THREADS_PER_ROW) {
    const uint column = value_tile * (VALUE_TILE / THREADS_PER_ROW) + j;
    sums[i][column] = fma(sums[i][column], rescales[i], added[i][j]);
  }
}

void swap_buffers() { barrier(); }
