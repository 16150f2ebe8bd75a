// A matrix times a vector, with the norm before it and the elementwise work after it.
//
// A line is a few rows of the matrix, which share the loads of the vector and the work on it. THREADS_PER_ROW
// invocations share a line. The generated body does this:
// 1. Each invocation takes every THREADS_PER_ROW-th run of the vector, and adds its product with each row to
//    that row's element of `sums`. A norm's sums go there too.
// 2. add_up gives each invocation the line's totals.
// 3. Both steps repeat if the product must wait for the norm.
// 4. The line's first invocation finishes and stores all that follows from its rows.
//
// Given: LINES, THREADS_PER_ROW; SHUFFLED_THREADS, which are those of a line that share a subgroup; sums and
// partial_sums; the hook body.
void add_up(uint first, uint count) {
#if SHUFFLED_THREADS > 1
  [[unroll]] for (uint apart = 1u; apart < SHUFFLED_THREADS; apart *= 2u) {
    UNROLLED(i, count) sums[first + i] = op_add(sums[first + i], subgroupShuffleXor(sums[first + i], apart));
  }
#endif
#if THREADS_PER_ROW > SHUFFLED_THREADS
  // Each subgroup, or each invocation if there are no shuffles, has a slot. A line adds up its own slots.
  const uint slots = THREADS_PER_ROW / SHUFFLED_THREADS, slot = INVOCATION / SHUFFLED_THREADS;
  if (INVOCATION % SHUFFLED_THREADS == HIDDEN_ZERO) {
    UNROLLED(i, count) partial_sums[first + i][slot] = sums[first + i];
  }
  barrier();
  UNROLLED(i, count) {
    float total = partial_sums[first + i][slot / slots * slots];
    UNROLLED(j, slots - 1u) total = op_add(total, partial_sums[first + i][slot / slots * slots + j + 1u]);
    sums[first + i] = total;
  }
#endif
}

void main() {
  if (!HAS_WORK) return;
  const uint line = GROUP * (INVOCATIONS / THREADS_PER_ROW) + INVOCATION / THREADS_PER_ROW;
  const uint thread_in_row = INVOCATION % THREADS_PER_ROW;
  // Invocations past the last line repeat it, since all must reach the barriers.
  body(min(line, LINES - 1u), thread_in_row, line < LINES && thread_in_row == HIDDEN_ZERO);
}
