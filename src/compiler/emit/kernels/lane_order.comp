// Which elements of a fragment a lane (an invocation of the subgroup) holds: see LaneOrder. THREADS_PER_ROW
// adjacent lanes share a row. A lane starts at row LINE, and has LINES rows that are LINE_STEP apart.
#define THREAD_IN_ROW (gl_SubgroupInvocationID % THREADS_PER_ROW)
#define LINE (gl_SubgroupInvocationID / THREADS_PER_ROW)
#define LINE_STEP (SUBGROUP_SIZE / THREADS_PER_ROW)
#define LINES (FRAG_M / LINE_STEP)  // Of a left operand, or of sums.
#define TERMS (FRAG_K / THREADS_PER_ROW)
#define COLUMNS (FRAG_N / THREADS_PER_ROW)

// The lane's row i and column j of a grid of sums.
#define HELD(sums, i, j) sums[(i) / LINES][(j) / COLUMNS][(i) % LINES * COLUMNS + (j) % COLUMNS]

