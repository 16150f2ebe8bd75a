#include "compiler/cost/layout/packed.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "compiler/cost/layout/constants.h"

namespace tosavk::compiler {
namespace {

// The elements of the right operand that a lane holds.
uint32_t RightShare(const MatrixShape& fragment) {
  return fragment.n * fragment.k / fragment.lanes.right.Lanes();
}

// Of both operands of a packed product. A fragment of the left one must start on a vector.
uint32_t PackedVectorSize(const MatrixShape& fragment) {
  return std::min({RightShare(fragment), 128 / StorageBits(fragment.operand), fragment.m, fragment.k});
}

}  // namespace

// A vector has two words or more, and a lane's sums fill whole vectors of four.
bool CanPack(const MatrixShape& fragment) {
  return fragment.lanes.IsKnown() && PackedVectorSize(fragment) * StorageBits(fragment.operand) >= 64 &&
         fragment.m * fragment.n * LeastInterleaved(fragment) >= 4 * fragment.lanes.sums.Lanes();
}

bool CanFeedDirectly(const MatrixShape& fragment) {
  const auto& [left, right, sums] = fragment.lanes;
  return left == right && !left.across && left.lines == sums.lines && left.along.lanes == sums.along.lanes &&
         PackedVectorSize(fragment) == RightShare(fragment);
}

uint32_t FragmentsPerVector(const MatrixShape& fragment, const DeviceCaps& caps) {
  return CanFeedDirectly(fragment) ? fragment.n * fragment.lanes.right.along.lanes / caps.subgroup_size : 1;
}

// A direct feed loads the left operand again for each warp tile across, so it suits few columns. Interleaving
// rules out the narrowest warp tiles, and pays only where a short sum leaves the stores to set the pace.
PackedOrder OneOrderOf(const FixedContraction& c, const MatrixShape& fragment) {
  constexpr int64_t kMostDirectColumns = 128, kLongestInterleavedSum = 256;
  const bool interleaves = c.k <= kLongestInterleavedSum && c.n % (int64_t{2} * fragment.n) == 0;
  const bool direct = c.n <= kMostDirectColumns && !c.a_transposed && CanFeedDirectly(fragment);
  return {direct ? Feed::kDirect : Feed::kPacked, interleaves ? 2 : LeastInterleaved(fragment)};
}

PackedLayout LayOutPacked(const FixedContraction& c, const Tiling& t, const DeviceCaps& caps) {
  const MatrixShape& fragment = t.matrix;
  const uint32_t lanes = caps.subgroup_size, vector_size = PackedVectorSize(fragment);
  PackedLayout layout{.invocations = t.m / t.warp_m * (t.n / t.warp_n) * t.local_splits * lanes,
                      .vector_words = vector_size * StorageBits(fragment.operand) / 32,
                      .vector_size = vector_size,
                      .share_vectors = RightShare(fragment) / vector_size,
                      .fragments_m = t.warp_m / fragment.m,
                      .fragments_n = t.warp_n / fragment.n,
                      .fragments_k = t.k / t.local_splits / fragment.k,
                      // The best tiles of 8-bit products have no registers for that.
                      .reads_ahead = t.feed == Feed::kPacked && IsFloat(fragment.operand),
                      .stages = 1};
  const double words = layout.vector_words,
               fragment_words = words * fragment.m * fragment.k / fragment.lanes.left.Lanes() / vector_size;
  double left = t.prefetch * layout.fragments_m * fragment_words;
  if (t.feed == Feed::kPacked) {
    layout.a = SharedTile::ForMatrixUnits(t.m, t.k, c.a_transposed, vector_size, layout.vector_words);
    layout.a = layout.a.Doubled(layout.a.End());
    left = kRegistersPerPrefetchedWord * words * CeilDiv(t.m * t.k / vector_size, layout.invocations);
  }
  layout.shared_vectors =
      std::max(layout.a.End(), t.local_splits > 1 ? t.m * t.n * t.local_splits / layout.vector_words : 1);

  const double sums = 1.0 * t.warp_m * t.warp_n / lanes;
  const double in_flight = std::max(std::min(layout.fragments_m * layout.fragments_k, 2U),
                                    layout.reads_ahead ? layout.fragments_m : 0);
  layout.registers = kIndexRegisters + sums + left + in_flight * fragment_words +
                     t.prefetch * layout.fragments_n * layout.share_vectors * words;
  if (c.IsFine()) {
    const double partials = std::sqrt(static_cast<double>(c.k) / kLongestPlainSum);
    layout.stages = static_cast<uint32_t>(std::ceil(partials / t.local_splits / t.splits));
  }
  constexpr double kMostHeldTotals = 32;
  layout.spills_totals = sums > kMostHeldTotals;
  if (layout.stages > 1 && !layout.spills_totals) layout.registers += sums;
  return layout;
}

}  // namespace tosavk::compiler
