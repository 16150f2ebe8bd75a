// What follows from a config: its workgroups, shared memory and registers. Candidates are judged, times
// are estimated and kernels are declared from these same figures.
#pragma once

#include <algorithm>

#include "compiler/cost/shared_tile.h"
#include "compiler/ir/kernel_config.h"
#include "compiler/ir/shapes.h"

namespace tosavk::compiler {

inline constexpr uint32_t kPointwiseInvocations = 128;

// A line is one row, or if the domain has an inner axis, a vector of neighbouring rows.
struct RowLayout {
  bool across;      // Vectors run along the inner axis, across rows.
  int64_t width;    // Of a vector.
  int64_t lines;    // In the whole domain.
  int64_t vectors;  // In a line.
  int64_t parts;    // Invocations that share a line.
  int64_t steps;    // Vectors that one invocation holds at a time...
  int64_t turns;    // ...and how often it takes so many.
  int64_t workgroups;
};

// The most that one invocation holds of a line.
int64_t HeldVectors(int64_t width, const DeviceCaps& caps);

RowLayout LayOut(const Domain& domain, const RowConfig& config, const DeviceCaps& caps);

struct TileLayout {
  uint32_t invocations;
  DType shared_type;    // Operands are converted to it on their way into shared memory.
  uint32_t pack_words;  // Shared memory is an array of packs of this many words...
  uint32_t pack;        // ...or this many operand elements.
  SharedTile a, b;
  SharedTile staged;     // The results of all slices, which take the operands' place on the way out...
  uint32_t staged_rows;  // ...so many rows of the tile at once.
  bool flushes;          // The matrix units' sums are added up outside them after each step.
  // Of an invocation: those that it cannot do without, and those that a driver would like.
  double least_registers, wanted_registers;

  uint32_t SharedPacks() const { return std::max(b.End(), staged.End()); }
  uint32_t SharedBytes() const { return SharedPacks() * pack_words * 4; }
};

// `contraction` is the whole sum.
TileLayout LayOut(const Contraction& contraction, const Tiling& tiling, const DeviceCaps& caps);

inline constexpr uint32_t kAttentionPack = 8;  // fp16 elements.

// Sizes are padded to the matrix units.
struct AttentionLayout {
  uint32_t invocations;
  uint32_t rows;                    // Queries in a workgroup.
  uint32_t keys;                    // All of them.
  uint32_t depth, width;            // Of a key, and of a value.
  uint32_t parts;                   // Invocations that share a row of scores...
  uint32_t span;                    // ...and the scores that they take in one step.
  SharedTile key_tile, value_tile;  // In the same place.
  SharedTile queries, staged;       // Likewise.

  uint32_t SharedPacks() const { return std::max(queries.End(), staged.End()); }
  uint32_t SharedBytes() const { return SharedPacks() * kAttentionPack * 2; }
};

AttentionLayout LayOut(const Contraction& scores, const Contraction& context, const AttentionConfig& config,
                       const DeviceCaps& caps);

}  // namespace tosavk::compiler
