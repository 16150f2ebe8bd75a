#include "compiler/cost/layout/tile.h"

#include <algorithm>

#include "compiler/cost/layout/constants.h"

namespace tosavk::compiler {
namespace {

// Ordinary arithmetic can stage any number of a thread tile's rows, and more at a time take fewer barriers.
constexpr uint32_t kMostStagedThreadRows = 4;

// With its 64-bit product, while later passes' sums wait.
constexpr double kRegistersPerRescaledResult = 3;

void CountRegisters(const FixedContraction& c, const Tiling& t, const DeviceCaps& caps, TileLayout& layout) {
  const double words = StorageBits(layout.shared_type) / 32.0;
  const double sums =
      1.0 * t.m * t.n * t.local_splits * (c.result == DType::kInt48 ? 2 : 1) / layout.invocations;
  layout.prefetched_words = (t.m + t.n) * t.k * words / layout.invocations;
  const double lanes = t.warp_m * t.warp_n / sums, terms = layout.flushes ? t.k / t.local_splits : t.matrix.k;
  double operands = t.UsesMatrix() ? (t.warp_n + t.matrix.m) * terms * words / lanes
                                   : layout.vector_words * (t.warp_n + 1.0);
  if (layout.unpacks) operands += layout.vector_words * (t.warp_m + t.warp_n);
  layout.least_registers =
      kIndexRegisters + sums + kRegistersPerPrefetchedWord * layout.prefetched_words + operands;
  // Drivers keep a second set of operands in flight, or on matrix units a part of one.
  constexpr double kLinesForEachSpare = 8;
  const double spare = t.UsesMatrix() ? (t.warp_n + t.matrix.m) / kLinesForEachSpare : operands;
  layout.wanted_registers = std::min<double>(layout.least_registers + spare, caps.max_registers);
  if (t.UsesMatrix() && !IsFloat(c.operand)) {
    const double rescaled = 1.0 * layout.staged_rows * t.n / layout.invocations;
    layout.least_registers =
        std::max(layout.least_registers, kIndexRegisters + sums + kRegistersPerRescaledResult * rescaled);
  }
}

}  // namespace

TileLayout LayOut(const FixedContraction& c, const Tiling& t, const DeviceCaps& caps) {
  TileLayout layout{.invocations = t.m / t.warp_m * (t.n / t.warp_n) * t.local_splits, .vector_words = 4};
  if (t.UsesMatrix()) {
    layout.invocations *= caps.subgroup_size;
    layout.shared_type = t.matrix.operand;
    // A fragment must start on a vector.
    const uint32_t shortest = std::min(
        {t.matrix.k, c.a_transposed ? t.matrix.m : t.matrix.k, c.b_transposed ? t.matrix.n : t.matrix.k});
    layout.vector_words = std::min(layout.vector_words, shortest * StorageBits(layout.shared_type) / 32);
    const int64_t partials = int64_t{t.local_splits} * t.splits;
    layout.flushes = c.IsFine() && c.k > kLongestPlainSum * partials * partials;
  } else {
    layout.shared_type = IsFloat(c.operand)          ? DType::kFp32
                         : c.result == DType::kInt48 ? DType::kInt32
                                                     : DType::kInt8;
    layout.unpacks = layout.shared_type == DType::kInt8 && !caps.int8_dot;
  }
  layout.vector_size = layout.vector_words * 32 / StorageBits(layout.shared_type);

  const auto operand = [&](uint32_t rows, bool transposed) {
    return t.UsesMatrix()
               ? SharedTile::ForMatrixUnits(rows, t.k, transposed, layout.vector_size, layout.vector_words)
               : SharedTile::ForRegisters(rows, t.k, transposed, layout.vector_size);
  };
  layout.a = operand(t.m, c.a_transposed);
  layout.b = operand(t.n, c.b_transposed).At(layout.a.End());

  const auto staged = [&](uint32_t rows) {
    return SharedTile::ForResults(t.local_splits * rows, t.n * (c.result == DType::kInt48 ? 2 : 1),
                                  layout.vector_words);
  };
  layout.staged_rows = t.m / t.warp_m * (t.UsesMatrix() ? t.matrix.m : 1);
  // They may take a quarter more than the operands do.
  const uint32_t room = std::min(layout.b.End() * 5 / 4, caps.max_shared_bytes / (4 * layout.vector_words));
  const uint32_t most = t.UsesMatrix() || caps.small_kernels ? 1 : std::min(t.warp_m, kMostStagedThreadRows);
  for (uint32_t rows = 2; rows <= most && staged(2 * layout.staged_rows).End() <= room; rows *= 2)
    layout.staged_rows *= 2;
  layout.staged = staged(layout.staged_rows);
  CountRegisters(c, t, caps, layout);
  return layout;
}

}  // namespace tosavk::compiler
