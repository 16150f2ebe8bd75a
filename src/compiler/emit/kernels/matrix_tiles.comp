// Operand tiles for matrix units, which lie in shared memory as they do in their tensors.
// Given: operand_t, UNIT_M, UNIT_N, UNIT_K.
uvec2 spot(uint lines, uint packs, bool transposed, uint slot) {
  uint line = slot / packs;
  // Short lines are taken out of order, so that eight neighbours write to different banks.
  if (packs == 2u || packs == 4u)
    line = line / 8u * 8u + line % (8u / packs) * packs + line % 8u / (8u / packs);
  return uvec2(line, slot % packs);
}

uvec2 source(uvec2 at, bool transposed, uint row, uint k) {
  return transposed ? uvec2(row / PACK + at.y, k + at.x) : uvec2(row + at.x, k / PACK + at.y);
}

#define left_t coopmat<operand_t, gl_ScopeSubgroup, UNIT_M, UNIT_K, gl_MatrixUseA>
#define right_t coopmat<operand_t, gl_ScopeSubgroup, UNIT_K, UNIT_N, gl_MatrixUseB>
#define sums_t coopmat<sum_t, gl_ScopeSubgroup, UNIT_M, UNIT_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor
#define START_OF(t, row, k) t##_at(t##_transposed ? (k) : (row), (t##_transposed ? (row) : (k)) / PACK)
#define LOAD_LEFT(unit, t, row, k) \
  coopMatLoad(unit, tile, START_OF(t, row, k), t##_stride, t##_transposed ? COLUMN_MAJOR : ROW_MAJOR)
#define LOAD_RIGHT(unit, t, row, k) \
  coopMatLoad(unit, tile, START_OF(t, row, k), t##_stride, t##_transposed ? ROW_MAJOR : COLUMN_MAJOR)

