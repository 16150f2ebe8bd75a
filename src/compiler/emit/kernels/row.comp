// PARTS invocations share a line.
// Given: LINES, PARTS, and how far apart the invocations of neighbouring lines and parts are; the hook body.
void main() {
  if (!HAS_WORK) return;
  const uint lines_per_group = INVOCATIONS / PARTS;
  const uint line = GROUP * lines_per_group + INVOCATION / LINE_STRIDE % lines_per_group;
  // Invocations past the last line repeat it, since all must reach the barriers.
  body(min(line, LINES - 1u), INVOCATION / PART_STRIDE % PARTS, line < LINES);
}
