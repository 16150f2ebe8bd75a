// The core for matrix units. A worker is a subgroup. Given: GRID_M and GRID_N workers, and FLUSHES.
#define UNITS_M (WORKER_M / UNIT_M)
#define UNITS_N (WORKER_N / UNIT_N)
#define WORKER_ROW (gl_SubgroupID % GRID_M)
#define WORKER_COLUMN (gl_SubgroupID / GRID_M % GRID_N)
#define WORKER_SLICE (gl_SubgroupID / (GRID_M * GRID_N) % SLICES)

sums_t sums[UNITS_M][UNITS_N];

void clear() { UNROLLED(i, UNITS_M) UNROLLED(j, UNITS_N) sums[i][j] = sums_t(0); }

// Matrix units truncate as they add. Where a long sum would show it, they add only a step's terms, and
// ordinary arithmetic adds the steps.
#define UNITS_K (TILE_K / SLICES / UNIT_K)
#define BURST (FLUSHES != 0 ? UNITS_K : 1)

void multiply() {
  UNROLLED(burst, UNITS_K / BURST) {
    const uint k = WORKER_SLICE * (TILE_K / SLICES) + burst * BURST * UNIT_K;
    right_t right[BURST][UNITS_N];
    UNROLLED(u, BURST) UNROLLED(j, UNITS_N)
      LOAD_RIGHT(right[u][j], b, WORKER_COLUMN * WORKER_N + j * UNIT_N, k + u * UNIT_K);
    UNROLLED(i, UNITS_M) {
      left_t left[BURST];
      UNROLLED(u, BURST) LOAD_LEFT(left[u], a, WORKER_ROW * WORKER_M + i * UNIT_M, k + u * UNIT_K);
      UNROLLED(j, UNITS_N) {
#if FLUSHES
        sums_t part = sums_t(0);
        UNROLLED(u, BURST) part = coopMatMulAdd(left[u], right[u][j], part);
        sums[i][j] += part;
#else
        sums[i][j] = coopMatMulAdd(left[0], right[0][j], sums[i][j]);
#endif
      }
    }
  }
}

void stage(uint pass) {
  const uint row = WORKER_SLICE * STAGED_ROWS + WORKER_ROW * UNIT_M;
  UNROLLED(i, UNITS_M) if (i == pass) UNROLLED(j, UNITS_N) {
    coopMatStore(sums[i][j], tile, staged_at(row, (WORKER_COLUMN * WORKER_N + j * UNIT_N) / SUMS_PER_PACK),
                 staged_stride, ROW_MAJOR);
  }
}

