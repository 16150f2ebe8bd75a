// Reductions along one axis, with the elementwise work around them: softmax, norms and matrix-vector
// products.
//
// A line is one row, or a few adjacent columns if the axis is not the innermost. THREADS_PER_ROW invocations
// share a line, and a workgroup takes as many lines as it has room for. The generated body does this:
// 1. Each invocation loads every THREADS_PER_ROW-th vector of its line, and reduces those in registers.
// 2. An all-reduce gives each invocation the line's result. Shared memory is used only for that.
// 3. Both steps repeat for each further reduction of the chain, and then the results are stored. A line that
//    fits in registers is loaded only once.
//
// Given: LINES, THREADS_PER_ROW; LINE_STRIDE and THREAD_STRIDE, which are the distances between the
// invocations of adjacent lines and within one line; the hook body.
void main() {
  if (!HAS_WORK) return;
  const uint lines_per_group = INVOCATIONS / THREADS_PER_ROW;
  const uint line = GROUP * lines_per_group + INVOCATION / LINE_STRIDE % lines_per_group;
  // Invocations past the last line repeat it, since all must reach the barriers.
  body(min(line, LINES - 1u), INVOCATION / THREAD_STRIDE % THREADS_PER_ROW, line < LINES);
}
