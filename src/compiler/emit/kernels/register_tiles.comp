// Operand tiles for ordinary arithmetic, whose vectors lie along k however their tensors do.
// Neighbours load along the axis that is contiguous.
uvec2 position_in_tile(uint lines, uint vectors, bool transposed, uint index) {
  return transposed ? uvec2(index % lines, index / lines) : uvec2(index / vectors, index % vectors);
}

uvec2 source(uvec2 at, bool transposed, uint row, uint k) {
  return uvec2(row + at.x, k / VECTOR_SIZE + at.y);
}

