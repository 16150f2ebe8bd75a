// An invocation does one item.
// Given: ITEMS; the hooks body (whole vectors) and tail (the elements left over).
void main() {
  if (!HAS_WORK) return;
  const uint item = GROUP * INVOCATIONS + INVOCATION;
  if (item < ITEMS) {
    body(item);
  } else if (item == ITEMS) {
    tail();
  }
}
