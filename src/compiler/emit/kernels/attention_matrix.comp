// Attention's two products on matrix units. A subgroup keeps its queries in registers, as fragments. A lane's
// scores become its share of the second product's operand, so they never leave the registers. Keys and
// values are double-buffered if the whole head fits. If TRANSPOSED, both products are computed as their
// transposes. Given: DEPTH, VALUE_TILE, pair_t, BITS_OF, TRADES, TERM_THREADS and TERM_RUN.
#if TRANSPOSED
#define query_t right_t
#define key_t left_t
#define LOAD_QUERIES LOAD_RIGHT
#define LOAD_KEYS LOAD_LEFT
#define MULTIPLY(q, k, sums) coopMatMulAdd(k, q, sums)
#else
#define query_t left_t
#define key_t right_t
#define LOAD_QUERIES LOAD_LEFT
#define LOAD_KEYS LOAD_RIGHT
#define MULTIPLY(q, k, sums) coopMatMulAdd(q, k, sums)
#endif

#define FRAGS_M (HELD_ROWS / LINES)
#define FIRST_ROW (gl_SubgroupID * FRAGS_M * FRAG_ROWS)
#define ROW(i) (FIRST_ROW + LINE_AT(i) + LINE)
#define SUM(i, j) HELD(sums, i, j)

query_t q[FRAGS_M][DEPTH / FRAG_K];
sums_t score_frags[FRAGS_M][CHUNK / FRAG_COLUMNS], sums[FRAGS_M][WIDTH / FRAG_COLUMNS];

void read_queries() {
  UNROLLED(i, FRAGS_M) UNROLLED(u, DEPTH / FRAG_K)
    LOAD_QUERIES(q[i][u], queries, FIRST_ROW + i * FRAG_ROWS, u * FRAG_K);
}

// Their tile is free after this.
void keep_queries() {
  barrier();
  read_queries();
  barrier();
}

void clear_scores() { UNROLLED(i, FRAGS_M) UNROLLED(j, CHUNK / FRAG_COLUMNS) score_frags[i][j] = sums_t(0); }

void add_scores() {
  UNROLLED(u, DEPTH / FRAG_K) UNROLLED(j, CHUNK / FRAG_COLUMNS) {
    key_t k;
    LOAD_KEYS(k, keys, j * FRAG_COLUMNS, u * FRAG_K);
    UNROLLED(i, FRAGS_M) score_frags[i][j] = MULTIPLY(q[i][u], k, score_frags[i][j]);
  }
}

void take_scores() {
  UNROLLED(i, HELD_ROWS) UNROLLED(j, CHUNK / THREADS_PER_ROW) scores[i][j] = HELD(score_frags, i, j);
}

void share_weights() {}

#if TRADES
// As an operand, a query's keys go to TERM_THREADS lanes in runs of TERM_RUN, which is not how it has them as
// sums. So each lane fetches all the weights of its one query, in pairs, and picks those that it needs.
query_t traded_weights(uint i, uint u) {
  uint pairs[THREADS_PER_ROW][TERMS / 2u];
  UNROLLED(pair, TERMS / 2u) {
    const uint j = u * TERMS + 2u * pair, bits = BITS_OF(pair_t(vec2(scores[i][j], scores[i][j + 1u])));
    UNROLLED(thread, THREADS_PER_ROW) pairs[thread][pair] = subgroupShuffle(bits, thread * LINE_STEP + LINE);
  }
  query_t weights;
  UNROLLED(e, FRAG_K / TERM_THREADS) {
    uint bits = 0u;
    UNROLLED(thread, TERM_THREADS) {
      const uint key = (e / TERM_RUN * TERM_THREADS + thread) * TERM_RUN + e % TERM_RUN;
      const uint run = key / STORE_WIDTH, j = run / THREADS_PER_ROW * STORE_WIDTH + key % STORE_WIDTH;
      const uint found = pairs[run % THREADS_PER_ROW][j / 2u] >> j % 2u * 16u;
      bits = thread == THREAD_IN_ROW % TERM_THREADS ? found : bits;
    }
    weights[e] = ELEMENT(uvec2(bits), 0u);
  }
  return weights;
}
#endif

void add_values(uint value_tile, float rescales[HELD_ROWS]) {
  UNROLLED(i, HELD_ROWS) UNROLLED(j, VALUE_TILE / THREADS_PER_ROW)
    SUM(i, value_tile * (VALUE_TILE / THREADS_PER_ROW) + j) *= rescales[i];
  UNROLLED(u, CHUNK / FRAG_K) {
    query_t weights[FRAGS_M];
#if TRADES
    UNROLLED(i, FRAGS_M) weights[i] = traded_weights(i, u);
#else
    // In pairs, which one instruction converts.
    UNROLLED(i, FRAGS_M) UNROLLED(pair, LINES * TERMS / 2u) {
      vec2 wide;
      UNROLLED(j, 2u)
        wide[j] = scores[i * LINES + (2u * pair + j) / TERMS][u * TERMS + (2u * pair + j) % TERMS];
      const pair_t narrow = pair_t(wide);
      UNROLLED(j, 2u) weights[i][2u * pair + j] = narrow[j];
    }
#endif
    UNROLLED(j, VALUE_TILE / FRAG_COLUMNS) {
      const uint frag = value_tile * (VALUE_TILE / FRAG_COLUMNS) + j;
      key_t v;
      LOAD_KEYS(v, values, j * FRAG_COLUMNS, u * FRAG_K);
      UNROLLED(i, FRAGS_M) sums[i][frag] = MULTIPLY(weights[i], v, sums[i][frag]);
    }
  }
}

void swap_buffers() { buffer_index ^= 1u; }

