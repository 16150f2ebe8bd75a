// Which elements of a fragment of sums a lane (an invocation of the subgroup) holds: see LaneOrder.
// THREADS_PER_ROW lanes share a row. A lane has COLUMNS columns of LINES rows, which are LINE_AT(i) + LINE.
// If TRANSPOSED, what is called a row here is a column of the fragment. Given: those two, and LINE_RUN.
#define LINE_STEP (SUBGROUP_SIZE / THREADS_PER_ROW)
#if TRANSPOSED
#define FRAG_ROWS FRAG_N
#define FRAG_COLUMNS FRAG_M
#define THREAD_IN_ROW (gl_SubgroupInvocationID / LINE_STEP)
#define LANE_LINE (gl_SubgroupInvocationID % LINE_STEP)
#else
#define FRAG_ROWS FRAG_M
#define FRAG_COLUMNS FRAG_N
#define THREAD_IN_ROW (gl_SubgroupInvocationID % THREADS_PER_ROW)
#define LANE_LINE (gl_SubgroupInvocationID / THREADS_PER_ROW)
#endif

#if LINE_RUN == 1
#define LINE LANE_LINE
#define LINE_AT(i) ((i) * LINE_STEP)
#else
#define LINE (LANE_LINE * LINE_RUN)
#define LINE_AT(i) ((i) / LINE_RUN * (LINE_STEP * LINE_RUN) + (i) % LINE_RUN)
#endif

#define LINES (FRAG_ROWS / LINE_STEP)
#define TERMS (FRAG_K / THREADS_PER_ROW)
#define COLUMNS (FRAG_COLUMNS / THREADS_PER_ROW)

// The lane's row i and column j of a grid of sums.
#define HELD(sums, i, j) sums[(i) / LINES][(j) / COLUMNS][(i) % LINES * COLUMNS + (j) % COLUMNS]
