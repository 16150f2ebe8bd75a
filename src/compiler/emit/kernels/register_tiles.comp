// Operand tiles for ordinary arithmetic, whose packs lie along k however their tensors do.
// Neighbours load along the axis that is contiguous.
uvec2 spot(uint lines, uint packs, bool transposed, uint slot) {
  return transposed ? uvec2(slot % lines, slot / lines) : uvec2(slot / packs, slot % packs);
}

uvec2 source(uvec2 at, bool transposed, uint row, uint k) { return uvec2(row + at.x, k / PACK + at.y); }

