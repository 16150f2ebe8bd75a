// Operand tiles for matrix units, which lie in shared memory as they do in their tensors.
// Given: operand_t, FRAG_M, FRAG_N, FRAG_K.
uvec2 position_in_tile(uint lines, uint vectors, bool transposed, uint index) {
  uint line = index / vectors;
  // Short lines are taken out of order, so that eight neighbours write to different banks.
  if (vectors == 2u || vectors == 4u)
    line = line / 8u * 8u + line % (8u / vectors) * vectors + line % 8u / (8u / vectors);
  return uvec2(line, index % vectors);
}

uvec2 source(uvec2 at, bool transposed, uint row, uint k) {
  return transposed ? uvec2(row / VECTOR_SIZE + at.y, k + at.x) : uvec2(row + at.x, k / VECTOR_SIZE + at.y);
}

#define left_t coopmat<operand_t, gl_ScopeSubgroup, FRAG_M, FRAG_K, gl_MatrixUseA>
#define right_t coopmat<operand_t, gl_ScopeSubgroup, FRAG_K, FRAG_N, gl_MatrixUseB>
#define sums_t coopmat<sum_t, gl_ScopeSubgroup, FRAG_M, FRAG_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor
#define START_OF(t, row, k) t##_at(t##_transposed ? (k) : (row), (t##_transposed ? (row) : (k)) / VECTOR_SIZE)
#define LOAD_LEFT(frag, t, row, k) \
  coopMatLoad(frag, tile, START_OF(t, row, k), t##_stride, t##_transposed ? COLUMN_MAJOR : ROW_MAJOR)
#define LOAD_RIGHT(frag, t, row, k) \
  coopMatLoad(frag, tile, START_OF(t, row, k), t##_stride, t##_transposed ? ROW_MAJOR : COLUMN_MAJOR)

