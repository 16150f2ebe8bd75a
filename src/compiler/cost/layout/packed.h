// The shared memory and registers of a matrix multiplication with a packed weight (weights/packing.h), and
// the fragment layouts that allow one.
#pragma once

#include "compiler/cost/shared_tile.h"
#include "compiler/ir/kernel_config.h"
#include "compiler/ir/shapes.h"

namespace tosavk::compiler {

struct PackedLayout {
  uint32_t invocations;
  uint32_t vector_words, vector_size;
  uint32_t share_vectors;                          // In one lane's share of a fragment of the right operand.
  uint32_t fragments_m, fragments_n, fragments_k;  // Of one warp tile, in one step.
  SharedTile a;                                    // Unless it is fed directly.
  uint32_t shared_vectors;                         // It and the sums of all local splits take the same place.
  bool reads_ahead;    // It goes from there into registers one fragment before its use.
  uint32_t stages;     // Matrix units take so many partial sums, one after another.
  bool spills_totals;  // The earlier partial sums leave the registers.
  double registers;

  uint32_t SharedBytes() const { return shared_vectors * vector_words * 4; }
};

PackedLayout LayOutPacked(const FixedContraction& contraction, const Tiling& tiling, const DeviceCaps& caps);

// An epilogue is written out for all of a lane's results if that takes no more instructions than this. Its
// loads can then all be in flight together.
inline constexpr double kLongestUnrolledEpilogue = 1536;
inline double EpilogueLength(double results, double instructions_each) {
  constexpr double kInstructionsToStore = 4;
  return results * (instructions_each + kInstructionsToStore);
}

// The kernel can work with this layout...
bool CanPack(const MatrixShape& fragment);
// ...and a lane holds the same rows of the left operand as of the sums, and the same terms of both operands.
bool CanFeedDirectly(const MatrixShape& fragment);

// The fragments along k that one vector of a directly fed operand serves.
uint32_t FragmentsPerVector(const MatrixShape& fragment, const DeviceCaps& caps);

// The fewest fragments of sums in which a lane has a pair of columns.
inline uint32_t LeastInterleaved(const MatrixShape& fragment) {
  return fragment.n > fragment.lanes.sums.along.lanes ? 1 : 2;
}

// The order of a weight that serves all classes of shapes.
struct PackedOrder {
  Feed feed;
  uint32_t interleaved;
};
PackedOrder OneOrderOf(const FixedContraction& contraction, const MatrixShape& fragment);

}  // namespace tosavk::compiler
