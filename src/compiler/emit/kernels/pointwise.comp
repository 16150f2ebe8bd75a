// Elementwise kernels: maps, copies, pooling windows and the sums of split-K results.
//
// Each invocation does one item, which is a vector of results, or a patch of several vectors for a transpose
// or a window. Invocations do not cooperate, so there is no shared memory and no barrier. The invocation
// after the last item does the elements that fill no whole vector. If their number is symbolic, the LEFT
// invocations after it do one each.
//
// Given: ITEMS; the hooks body (whole vectors) and tail (the elements left over).
void main() {
  if (!HAS_WORK) return;
  const uint item = GROUP * INVOCATIONS + INVOCATION;
  if (item < ITEMS) {
    body(item);
#ifdef LEFT
  } else if (item - ITEMS < LEFT) {
    tail(item - ITEMS);
#else
  } else if (item == ITEMS) {
    tail();
#endif
  }
}
