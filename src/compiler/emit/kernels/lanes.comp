// What a lane holds of each matrix: see LaneOrder. Given: PARTS.
#define PART (gl_SubgroupInvocationID % PARTS)
#define LINE (gl_SubgroupInvocationID / PARTS)
#define LINE_STEP (SUBGROUP_SIZE / PARTS)
#define LINES (UNIT_M / LINE_STEP)  // Of a left operand, or of sums.
#define TERMS (UNIT_K / PARTS)
#define COLUMNS (UNIT_N / PARTS)

// The lane's row i and column j of a grid of sums.
#define HELD(sums, i, j) sums[(i) / LINES][(j) / COLUMNS][(i) % LINES * COLUMNS + (j) % COLUMNS]

