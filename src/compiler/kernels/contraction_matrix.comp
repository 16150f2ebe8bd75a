// The core for matrix units. A worker is a subgroup.
#define UNITS_M (WORKER_M / UNIT_M)
#define UNITS_N (WORKER_N / UNIT_N)
#define WORKER_ROW (gl_SubgroupID % GRID_M)
#define WORKER_COLUMN (gl_SubgroupID / GRID_M % GRID_N)
#define WORKER_SLICE (gl_SubgroupID / (GRID_M * GRID_N) % SLICES)
#define sums_t coopmat<sum_t, gl_ScopeSubgroup, UNIT_M, UNIT_N, gl_MatrixUseAccumulator>

sums_t sums[UNITS_M][UNITS_N];

// An operand lies in shared memory as it does in its tensor: rows of k, or if transposed, k of rows.
uint stride_of(uint rows, bool transposed) { return (transposed ? rows / PACK : K_PACKS) + PADDING; }

// The row and k that a workgroup's load number `slot` fetches, and where in the tile it goes.
uvec3 place(uint slot, uint rows, bool transposed) {
  const uint packs = stride_of(rows, transposed) - PADDING, along = slot % packs;
  uint line = slot / packs;
  // Short lines are taken out of order, so that eight neighbours write to different banks.
  if (packs == 2u || packs == 4u) line = line / 8u * 8u + line % (8u / packs) * packs + line % 8u / (8u / packs);
  return uvec3(transposed ? uvec2(along, line) : uvec2(line, along), line * (packs + PADDING) + along);
}
#define ROWS_PER_LOAD(transposed) (transposed ? PACK : 1u)

uint start_of(uint row, uint k, uint rows, bool transposed) {
  return transposed ? k * stride_of(rows, true) + row / PACK : row * stride_of(rows, false) + k / PACK;
}

void clear() { UNROLLED(i, UNITS_M) UNROLLED(j, UNITS_N) sums[i][j] = sums_t(0); }

// Matrix units truncate as they add. Where a long sum would show it, they add only a step's terms, and
// ordinary arithmetic adds the steps.
#define UNITS_K (TILE_K / SLICES / UNIT_K)
#define BURST (FLUSHES != 0 ? UNITS_K : 1)

void multiply() {
  const bool a_transposed = A_TRANSPOSED != 0, b_transposed = B_TRANSPOSED != 0;
  UNROLLED(burst, UNITS_K / BURST) {
    const uint k = WORKER_SLICE * (TILE_K / SLICES) + burst * BURST * UNIT_K;
    coopmat<operand_t, gl_ScopeSubgroup, UNIT_K, UNIT_N, gl_MatrixUseB> b[BURST][UNITS_N];
    UNROLLED(u, BURST) UNROLLED(j, UNITS_N) {
      const uint at = start_of(WORKER_COLUMN * WORKER_N + j * UNIT_N, k + u * UNIT_K, TILE_N, b_transposed);
      coopMatLoad(b[u][j], tile, A_PACKS + at, stride_of(TILE_N, b_transposed),
                  b_transposed ? gl_CooperativeMatrixLayoutRowMajor : gl_CooperativeMatrixLayoutColumnMajor);
    }
    UNROLLED(i, UNITS_M) {
      coopmat<operand_t, gl_ScopeSubgroup, UNIT_M, UNIT_K, gl_MatrixUseA> a[BURST];
      UNROLLED(u, BURST) {
        const uint at = start_of(WORKER_ROW * WORKER_M + i * UNIT_M, k + u * UNIT_K, TILE_M, a_transposed);
        coopMatLoad(a[u], tile, at, stride_of(TILE_M, a_transposed),
                    a_transposed ? gl_CooperativeMatrixLayoutColumnMajor : gl_CooperativeMatrixLayoutRowMajor);
      }
      UNROLLED(j, UNITS_N) {
#if FLUSHES
        sums_t part = sums_t(0);
        UNROLLED(u, BURST) part = coopMatMulAdd(a[u], b[u][j], part);
        sums[i][j] += part;
#else
        sums[i][j] = coopMatMulAdd(a[0], b[0][j], sums[i][j]);
#endif
      }
    }
  }
}

void stage(uint pass) {
  const uint row = WORKER_SLICE * STAGED_ROWS + WORKER_ROW * UNIT_M;
  UNROLLED(i, UNITS_M) if (i == pass) UNROLLED(j, UNITS_N) {
    coopMatStore(sums[i][j], tile, row * STAGED_STRIDE + STAGED((WORKER_COLUMN * WORKER_N + j * UNIT_N) / SUMS_PER_PACK),
                 STAGED_STRIDE, gl_CooperativeMatrixLayoutRowMajor);
  }
}

