// A product whose right operand is packed: see weights/packing.h. A worker is a subgroup. It keeps AHEAD units
// of that operand on their way into its registers. The left one comes likewise if DIRECT, and else through
// the two sides of the tile a, with one barrier a step. Results leave from the registers that summed them.
// Given: M, N, STEPS, TILE_*, WORKER_*, GRID_*, SLICES, INTERLEAVED, STAGE_STEPS, PARKED, SUMS_PER_PACK,
// PASS_HINT and ELEMENT; the hooks load_a, load_b and store.
#define UNITS_M (WORKER_M / UNIT_M)
#define UNITS_N (WORKER_N / UNIT_N)
#define UNITS_K (TILE_K / SLICES / UNIT_K)
#define WORKER (gl_SubgroupID % (GRID_M * GRID_N))
#define WORKER_ROW (WORKER % GRID_M * WORKER_M)
#define WORKER_COLUMN (WORKER / GRID_M * WORKER_N)
#define WORKER_SLICE (gl_SubgroupID / (GRID_M * GRID_N) % SLICES)
#define HELD_ROWS (UNITS_M * LINES)
#define HELD_COLUMNS (UNITS_N * COLUMNS)

uint batch, row, column;
sums_t sums[UNITS_M][UNITS_N];
pack_t next_b[AHEAD][UNITS_N];

void clear() { UNROLLED(i, UNITS_M) UNROLLED(j, UNITS_N) sums[i][j] = sums_t(0); }

// The worker's unit u, counted from the start of a step. Past the last step it repeats, to need no branch.
uint unit_at(uint step, uint u) {
  return min(step + u / UNITS_K, STEPS - 1u) * (TILE_K / UNIT_K) + WORKER_SLICE * UNITS_K + u % UNITS_K;
}

void fetch_b(uint step, uint u) {
  UNROLLED(j, UNITS_N) {
    next_b[u % AHEAD][j] =
        load_b(batch, (column + WORKER_COLUMN) / (INTERLEAVED * UNIT_N) + j / INTERLEAVED,
               (unit_at(step, u) * INTERLEAVED + j % INTERLEAVED) * SUBGROUP_SIZE + gl_SubgroupInvocationID);
  }
}

#if DIRECT
#define IN_PACK (PACK / TERMS)
pack_t next_a[AHEAD / IN_PACK][HELD_ROWS];

void fetch_a(uint step, uint u) {
  UNROLLED(i, HELD_ROWS) {
    next_a[u % AHEAD / IN_PACK][i] =
        load_a(batch, row + WORKER_ROW + i * LINE_STEP + LINE, unit_at(step, u) / IN_PACK * PARTS + PART);
  }
}

left_t left_at(uint i, uint u) {
  left_t left;
  UNROLLED(e, LINES * TERMS)
    left[e] = ELEMENT(next_a[u % AHEAD / IN_PACK][i * LINES + e / TERMS], u % IN_PACK * TERMS + e % TERMS);
  return left;
}
#else
pack_t next_a[TURNS(SLOTS(a))];

left_t left_at(uint i, uint u) {
  left_t left;
  LOAD_LEFT(left, a, WORKER_ROW + i * UNIT_M, (WORKER_SLICE * UNITS_K + u) * UNIT_K);
  return left;
}
#endif

void start() {
#if DIRECT
  UNROLLED(u, AHEAD / IN_PACK) fetch_a(0u, u * IN_PACK);
#else
  FETCH(next_a, a, load_a, row, 0u)
#endif
  UNROLLED(u, AHEAD) fetch_b(0u, u);
  clear();
#if !DIRECT
  PUT(next_a, a)
  barrier();
#endif
}

void multiply(uint step) {
#if !DIRECT
  // The branch also keeps a driver from sinking the loads below the multiplication.
  if (step + 1u < STEPS) FETCH(next_a, a, load_a, row, (step + 1u) * TILE_K)
#endif
  UNROLLED(u, UNITS_K) {
    right_t right[UNITS_N];
    UNROLLED(j, UNITS_N) UNROLLED(e, PACK) right[j][e] = ELEMENT(next_b[u % AHEAD][j], e);
    UNROLLED(i, UNITS_M) {
      const left_t left = left_at(i, u);
      UNROLLED(j, UNITS_N) sums[i][j] = coopMatMulAdd(left, right[j], sums[i][j]);
    }
    fetch_b(step, u + AHEAD);
#if DIRECT
    if ((u + 1u) % IN_PACK == 0u) fetch_a(step, u + 1u - IN_PACK + AHEAD);
#endif
  }
#if !DIRECT
  if (STEPS > 1u) {
    side ^= 1u;
    PUT(next_a, a)
    barrier();
  }
#endif
}

// Matrix units truncate as they add. Where a long sum would show it they add it in stages, and ordinary
// arithmetic adds those. An index that the driver cannot see through moves the totals out of the registers.
#define STAGES ((STEPS + STAGE_STEPS - 1u) / STAGE_STEPS)
#define TOTAL(i, j) totals[((i) * HELD_COLUMNS + (j)) / 4u + PARKED * (launch.end_group >> 31)][((i) * HELD_COLUMNS + (j)) % 4u]

void multiply_all() {
#if STAGED
  vec4 totals[HELD_ROWS * HELD_COLUMNS / 4u + PARKED];
#endif
  [[dont_unroll]] for (uint stage = 0u; stage < STAGES; ++stage) {
    const uint end = min((stage + 1u) * STAGE_STEPS, STEPS);
    [[dont_unroll]] for (uint step = stage * STAGE_STEPS; step < end; ++step) multiply(step);
#if STAGED
    if (stage > 0u) UNROLLED(i, HELD_ROWS) UNROLLED(j, HELD_COLUMNS) HELD(sums, i, j) += TOTAL(i, j);
    if (stage + 1u < STAGES) {
      UNROLLED(i, HELD_ROWS) UNROLLED(j, HELD_COLUMNS) TOTAL(i, j) = HELD(sums, i, j);
      clear();
    }
#endif
  }
}

// A pass stores one vector in each of STORES rows. The slices of a worker share its passes out.
#define VECTORS (HELD_COLUMNS / STORE_WIDTH)
#define PASSES (VECTORS * HELD_ROWS / STORES)
#define IN_PASS(pass, e) \
  HELD(sums, (pass) / VECTORS * STORES + (e) / STORE_WIDTH, (pass) % VECTORS * STORE_WIDTH + (e) % STORE_WIDTH)
#define PASS_PACKS (STORES * STORE_WIDTH / SUMS_PER_PACK)

uint exchanged(uint slice, uint pass, uint pack) {
  return (((slice * GRID_M * GRID_N + WORKER) * PASSES + pass) * PASS_PACKS + pack) * SUBGROUP_SIZE +
         gl_SubgroupInvocationID;
}

void exchange() {
  if (DIRECT == 0 && STEPS == 1u) barrier();
  UNROLLED(pass, PASSES) UNROLLED(i, PASS_PACKS) {
    pack_t pack;
    UNROLLED(j, SUMS_PER_PACK) pack[j] = to_word(IN_PASS(pass, i * SUMS_PER_PACK + j));
    tile[exchanged(WORKER_SLICE, pass, i)] = pack;
  }
  barrier();
}

#define RESULT(e) results[(e) / STORE_WIDTH][(e) % STORE_WIDTH]

void collect(uint pass) {
  if (SLICES == 1u) {
    UNROLLED(p, PASSES) if (p == pass) UNROLLED(e, STORES * STORE_WIDTH) RESULT(e) = IN_PASS(p, e);
    return;
  }
  UNROLLED(i, PASS_PACKS) UNROLLED(slice, SLICES) {
    const pack_t pack = tile[exchanged(slice, pass, i)];
    UNROLLED(j, SUMS_PER_PACK) {
      const uint e = i * SUMS_PER_PACK + j;
      sum_t sum;
      from_word(pack[j], sum);
      RESULT(e) = slice == 0u ? sum : RESULT(e) + sum;
    }
  }
}

// Tiles are taken down bands of rows, so that those which run together share both operands in the cache.
void find_tile() {
  const uint tiles_m = (M + TILE_M - 1u) / TILE_M, tiles_n = (N + TILE_N - 1u) / TILE_N, band = 8u;
  const uint within = GROUP % (tiles_m * tiles_n), top = within / (band * tiles_n) * band;
  const uint height = tiles_m <= band ? tiles_m : tiles_m % band == 0u ? band : min(band, tiles_m - top);
  batch = GROUP / (tiles_m * tiles_n);
  row = (tiles_n == 1u ? within : top + (within - top * tiles_n) % height) * TILE_M;
  column = tiles_n == 1u ? 0u : (within - top * tiles_n) / height * TILE_N;
}

void main() {
  if (!HAS_WORK) return;
  POISON_TILE();
  find_tile();
  start();
  multiply_all();
  if (SLICES > 1u) exchange();
  PASS_HINT for (uint turn = 0u; turn < (PASSES + SLICES - 1u) / SLICES; ++turn) {
    const uint pass = turn * SLICES + WORKER_SLICE;
    if (PASSES % SLICES != 0u && pass >= PASSES) break;
    uint rows[STORES];
    UNROLLED(i, STORES) rows[i] = row + WORKER_ROW + (pass / VECTORS * STORES + i) * LINE_STEP + LINE;
    store(batch, rows, (column + WORKER_COLUMN) / STORE_WIDTH + pass % VECTORS * PARTS + PART, pass);
  }
}
