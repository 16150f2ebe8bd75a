// The inner loop of contraction.comp on matrix units. Each subgroup owns a WARP_M by WARP_N warp tile, as
// FRAGS_M by FRAGS_N fragments (cooperative matrices) of sums.
// Given: GRID_M by GRID_N warp tiles, and FLUSHES.
#define FRAGS_M (WARP_M / FRAG_M)
#define FRAGS_N (WARP_N / FRAG_N)
#define WARP_ROW (gl_SubgroupID % GRID_M)
#define WARP_COLUMN (gl_SubgroupID / GRID_M % GRID_N)
#define LOCAL_SPLIT (gl_SubgroupID / (GRID_M * GRID_N) % LOCAL_SPLITS)

sums_t sums[FRAGS_M][FRAGS_N];

void clear() { UNROLLED(i, FRAGS_M) UNROLLED(j, FRAGS_N) sums[i][j] = sums_t(0); }

// Matrix units truncate as they add. Where a long sum would show it, they add only a step's terms, and
// ordinary arithmetic adds the steps.
#define FRAGS_K (TILE_K / LOCAL_SPLITS / FRAG_K)
#define BURST (FLUSHES != 0 ? FRAGS_K : 1)

void multiply() {
  UNROLLED(burst, FRAGS_K / BURST) {
    const uint k = LOCAL_SPLIT * (TILE_K / LOCAL_SPLITS) + burst * BURST * FRAG_K;
    right_t right[BURST][FRAGS_N];
    UNROLLED(u, BURST) UNROLLED(j, FRAGS_N)
      LOAD_RIGHT(right[u][j], b, WARP_COLUMN * WARP_N + j * FRAG_N, k + u * FRAG_K);
    UNROLLED(i, FRAGS_M) {
      left_t left[BURST];
      UNROLLED(u, BURST) LOAD_LEFT(left[u], a, WARP_ROW * WARP_M + i * FRAG_M, k + u * FRAG_K);
      UNROLLED(j, FRAGS_N) {
#if FLUSHES
        sums_t partial = sums_t(0);
        UNROLLED(u, BURST) partial = coopMatMulAdd(left[u], right[u][j], partial);
        sums[i][j] += partial;
#else
        sums[i][j] = coopMatMulAdd(left[0], right[0][j], sums[i][j]);
#endif
      }
    }
  }
}

void stage(uint pass) {
  const uint row = LOCAL_SPLIT * STAGED_ROWS + WARP_ROW * FRAG_M;
  UNROLLED(i, FRAGS_M) if (i == pass) UNROLLED(j, FRAGS_N) {
    coopMatStore(sums[i][j], tile, staged_at(row, (WARP_COLUMN * WARP_N + j * FRAG_N) / SUMS_PER_VECTOR),
                 staged_stride, ROW_MAJOR);
  }
}

