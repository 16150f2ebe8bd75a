// The shared memory and registers of a matrix multiplication that stages both operands in shared memory.
#pragma once

#include <algorithm>

#include "compiler/cost/shared_tile.h"
#include "compiler/ir/kernel_config.h"
#include "compiler/ir/shapes.h"

namespace tosavk::compiler {

struct TileLayout {
  uint32_t invocations;
  DType shared_type;      // Operands are converted to it on their way into shared memory.
  uint32_t vector_words;  // Shared memory is an array of vectors of this many words...
  uint32_t vector_size;   // ...or this many operand elements.
  SharedTile a, b;
  SharedTile staged;     // The results of all local splits, which take the operands' place on the way out...
  uint32_t staged_rows;  // ...so many rows of the tile at once.
  bool flushes;          // The matrix units' sums are added up outside them after each step.
  bool unpacks;          // Words of 8-bit terms are taken apart, for want of packed dot products.
  // Of an invocation: those that it cannot do without, and those that a driver would like.
  double least_registers, wanted_registers;
  double prefetched_words = 0;  // By one invocation.

  uint32_t SharedVectors() const { return std::max(b.End(), staged.End()); }
  uint32_t SharedBytes() const { return SharedVectors() * vector_words * 4; }
};

// `contraction` is the whole sum.
TileLayout LayOut(const FixedContraction& contraction, const Tiling& tiling, const DeviceCaps& caps);

}  // namespace tosavk::compiler
