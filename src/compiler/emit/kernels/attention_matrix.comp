// Attention's core for matrix units. A subgroup keeps its queries in registers, and a lane's scores become its
// share of the next product's left operand. Whole keys and values have two sides. Given: DEPTH, PANEL, pair_t.
#define UNITS_M (HELD_ROWS / LINES)
#define FIRST_ROW (gl_SubgroupID * UNITS_M * UNIT_M)
#define ROW(i) (FIRST_ROW + (i) * LINE_STEP + LINE)
#define SUM(i, j) HELD(sums, i, j)

left_t q[UNITS_M][DEPTH / UNIT_K];
sums_t units[UNITS_M][CHUNK / UNIT_N], sums[UNITS_M][WIDTH / UNIT_N];

void read_queries() {
  UNROLLED(i, UNITS_M) UNROLLED(u, DEPTH / UNIT_K) LOAD_LEFT(q[i][u], queries, FIRST_ROW + i * UNIT_M, u * UNIT_K);
}

// Their tile is free after this.
void keep_queries() {
  barrier();
  read_queries();
  barrier();
}

void clear_scores() { UNROLLED(i, UNITS_M) UNROLLED(j, CHUNK / UNIT_N) units[i][j] = sums_t(0); }

void add_scores() {
  UNROLLED(u, DEPTH / UNIT_K) UNROLLED(j, CHUNK / UNIT_N) {
    right_t k;
    LOAD_RIGHT(k, keys, j * UNIT_N, u * UNIT_K);
    UNROLLED(i, UNITS_M) units[i][j] = coopMatMulAdd(q[i][u], k, units[i][j]);
  }
}

void take_scores() { UNROLLED(i, HELD_ROWS) UNROLLED(j, CHUNK / PARTS) scores[i][j] = HELD(units, i, j); }

void share_weights() {}

void add_values(uint panel, float fades[HELD_ROWS]) {
  UNROLLED(i, HELD_ROWS) UNROLLED(j, PANEL / PARTS) SUM(i, panel * (PANEL / PARTS) + j) *= fades[i];
  UNROLLED(u, CHUNK / UNIT_K) {
    left_t weights[UNITS_M];
    // In pairs, which one instruction converts.
    UNROLLED(i, UNITS_M) UNROLLED(pair, LINES * TERMS / 2u) {
      vec2 wide;
      UNROLLED(j, 2u) wide[j] = scores[i * LINES + (2u * pair + j) / TERMS][u * TERMS + (2u * pair + j) % TERMS];
      const pair_t narrow = pair_t(wide);
      UNROLLED(j, 2u) weights[i][2u * pair + j] = narrow[j];
    }
    UNROLLED(j, PANEL / UNIT_N) {
      const uint unit = panel * (PANEL / UNIT_N) + j;
      right_t v;
      LOAD_RIGHT(v, values, j * UNIT_N, u * UNIT_K);
      UNROLLED(i, UNITS_M) sums[i][unit] = coopMatMulAdd(weights[i], v, sums[i][unit]);
    }
  }
}

void turn_over() { side ^= 1u; }

