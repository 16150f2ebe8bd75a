// Operand tiles for matrix units. A tile lies in shared memory as it does in its tensor: `rows` lines
// of `depth` elements, or if transposed, the other way round.
struct Tile {
  uint start, rows, depth;
  bool transposed;
};

uint stride_of(Tile t) { return (t.transposed ? t.rows : t.depth) / PACK + PADDING; }

uint start_of(Tile t, uint row, uint k) {
  return t.start + (t.transposed ? k * stride_of(t) + row / PACK : row * stride_of(t) + k / PACK);
}

// For a workgroup's load number `slot` of the tile at (row, k): the row and k to give its hook, and
// where the pack goes.
uvec3 place(Tile t, uint slot, uint row, uint k) {
  const uint packs = stride_of(t) - PADDING, along = slot % packs;
  uint line = slot / packs;
  // Short lines are taken out of order, so that eight neighbours write to different banks.
  if (packs == 2u || packs == 4u)
    line = line / 8u * 8u + line % (8u / packs) * packs + line % 8u / (8u / packs);
  const uvec2 at = t.transposed ? uvec2(row / PACK + along, k + line) : uvec2(row + line, k / PACK + along);
  return uvec3(at, t.start + line * stride_of(t) + along);
}

#define left_t coopmat<operand_t, gl_ScopeSubgroup, UNIT_M, UNIT_K, gl_MatrixUseA>
#define right_t coopmat<operand_t, gl_ScopeSubgroup, UNIT_K, UNIT_N, gl_MatrixUseB>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor
#define LOAD_LEFT(unit, t, row, k) \
  coopMatLoad(unit, tile, start_of(t, row, k), stride_of(t), t.transposed ? COLUMN_MAJOR : ROW_MAJOR)
#define LOAD_RIGHT(unit, t, row, k) \
  coopMatLoad(unit, tile, start_of(t, row, k), stride_of(t), t.transposed ? ROW_MAJOR : COLUMN_MAJOR)

