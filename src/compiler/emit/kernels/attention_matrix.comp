// Attention's two products on matrix units. A subgroup keeps its queries in registers, as fragments. A lane's
// scores become its share of the second product's left operand, so they never leave its registers. Keys and
// values are double-buffered if the whole head fits. Given: DEPTH, VALUE_TILE, pair_t.
#define FRAGS_M (HELD_ROWS / LINES)
#define FIRST_ROW (gl_SubgroupID * FRAGS_M * FRAG_M)
#define ROW(i) (FIRST_ROW + (i) * LINE_STEP + LINE)
#define SUM(i, j) HELD(sums, i, j)

left_t q[FRAGS_M][DEPTH / FRAG_K];
sums_t score_frags[FRAGS_M][CHUNK / FRAG_N], sums[FRAGS_M][WIDTH / FRAG_N];

void read_queries() {
  UNROLLED(i, FRAGS_M) UNROLLED(u, DEPTH / FRAG_K)
    LOAD_LEFT(q[i][u], queries, FIRST_ROW + i * FRAG_M, u * FRAG_K);
}

// Their tile is free after this.
void keep_queries() {
  barrier();
  read_queries();
  barrier();
}

void clear_scores() { UNROLLED(i, FRAGS_M) UNROLLED(j, CHUNK / FRAG_N) score_frags[i][j] = sums_t(0); }

void add_scores() {
  UNROLLED(u, DEPTH / FRAG_K) UNROLLED(j, CHUNK / FRAG_N) {
    right_t k;
    LOAD_RIGHT(k, keys, j * FRAG_N, u * FRAG_K);
    UNROLLED(i, FRAGS_M) score_frags[i][j] = coopMatMulAdd(q[i][u], k, score_frags[i][j]);
  }
}

void take_scores() {
  UNROLLED(i, HELD_ROWS) UNROLLED(j, CHUNK / THREADS_PER_ROW) scores[i][j] = HELD(score_frags, i, j);
}

void share_weights() {}

void add_values(uint value_tile, float rescales[HELD_ROWS]) {
  UNROLLED(i, HELD_ROWS) UNROLLED(j, VALUE_TILE / THREADS_PER_ROW)
    SUM(i, value_tile * (VALUE_TILE / THREADS_PER_ROW) + j) *= rescales[i];
  UNROLLED(u, CHUNK / FRAG_K) {
    left_t weights[FRAGS_M];
    // In pairs, which one instruction converts.
    UNROLLED(i, FRAGS_M) UNROLLED(pair, LINES * TERMS / 2u) {
      vec2 wide;
      UNROLLED(j, 2u)
        wide[j] = scores[i * LINES + (2u * pair + j) / TERMS][u * TERMS + (2u * pair + j) % TERMS];
      const pair_t narrow = pair_t(wide);
      UNROLLED(j, 2u) weights[i][2u * pair + j] = narrow[j];
    }
    UNROLLED(j, VALUE_TILE / FRAG_N) {
      const uint frag = value_tile * (VALUE_TILE / FRAG_N) + j;
      right_t v;
      LOAD_RIGHT(v, values, j * FRAG_N, u * FRAG_K);
      UNROLLED(i, FRAGS_M) sums[i][frag] = coopMatMulAdd(weights[i], v, sums[i][frag]);
    }
  }
}

void swap_buffers() { buffer_index ^= 1u; }

