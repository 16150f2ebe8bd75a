// Attention's core for ordinary arithmetic. A pack is a run of four. The weights pass through shared memory, since
// each column needs those of all keys. Given: DEPTH, SLABS, PANEL, PACKS_IN_TURN and the tile weights.
#define PART (INVOCATION % PARTS)
#define ROW(i) (INVOCATION / PARTS * HELD_ROWS + (i))
#define SUM(i, j) sums[i][j]

float sums[HELD_ROWS][WIDTH / PARTS];

// Queries and scores are used where they are.
void read_queries() {}
void keep_queries() {}
void take_scores() {}

// Adds the products of the lane's rows of one tile with its `count` lines of another.
#define MULTIPLY(into, a, b, count) \
  [[dont_unroll]] for (uint turn = 0u; turn < a##_packs / PACKS_IN_TURN; ++turn) UNROLLED(p, PACKS_IN_TURN) { \
    const uint k = turn * PACKS_IN_TURN + p; \
    pack_t left[HELD_ROWS]; \
    UNROLLED(i, HELD_ROWS) left[i] = tile[a##_at(ROW(i), k)]; \
    UNROLLED(j, count) { \
      const pack_t right = tile[b##_at((j / 4u * PARTS + PART) * 4u, k) + j % 4u * b##_stride]; \
      UNROLLED(word, 4u) UNROLLED(i, HELD_ROWS) into[i][j] = multiply_add(left[i][word], right[word], into[i][j]); \
    } \
  }

void clear_scores() { UNROLLED(i, HELD_ROWS) UNROLLED(j, CHUNK / PARTS) scores[i][j] = 0.0; }

// A slab is summed on its own, since a wide head's terms lose too much in one run.
void add_scores() {
#if SLABS > 1
  float added[HELD_ROWS][CHUNK / PARTS];
  UNROLLED(i, HELD_ROWS) UNROLLED(j, CHUNK / PARTS) added[i][j] = 0.0;
  MULTIPLY(added, queries, keys, CHUNK / PARTS)
  UNROLLED(i, HELD_ROWS) UNROLLED(j, CHUNK / PARTS) scores[i][j] += added[i][j];
#else
  MULTIPLY(scores, queries, keys, CHUNK / PARTS)
#endif
}

void share_weights() {
  barrier();
  UNROLLED(i, HELD_ROWS) UNROLLED(run, CHUNK / PARTS / 4u) {
    pack_t pack;
    UNROLLED(j, 4u) pack[j] = to_word(scores[i][run * 4u + j]);
    tile[weights_at(ROW(i), run * PARTS + PART)] = pack;
  }
  barrier();
}

// A chunk is summed on its own, which more than makes up for the roundings of fading.
void add_values(uint panel, float fades[HELD_ROWS]) {
  float added[HELD_ROWS][PANEL / PARTS];
  UNROLLED(i, HELD_ROWS) UNROLLED(j, PANEL / PARTS) added[i][j] = 0.0;
  MULTIPLY(added, weights, values, PANEL / PARTS)
  UNROLLED(i, HELD_ROWS) UNROLLED(j, PANEL / PARTS) {
    const uint column = panel * (PANEL / PARTS) + j;
    sums[i][column] = fma(sums[i][column], fades[i], added[i][j]);
  }
}

void turn_over() { barrier(); }
