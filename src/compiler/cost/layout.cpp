#include "compiler/cost/layout.h"

#include <cmath>

#include "base/arithmetic.h"

namespace tosavk::compiler {
namespace {

// Matrix units truncate as they add, so the error of a sum grows with its length, while TOSA's bound for
// fp32 results grows with the root. A sum in p parts can therefore be p * p times this long.
constexpr int64_t kLongestPlainSum = 1024;

// Ordinary arithmetic can stage any number of a thread tile's rows, and more at a time take fewer barriers.
constexpr uint32_t kMostStagedThreadRows = 4;

// A whole number of any attention config's runs and fragments.
constexpr uint32_t kWidestValueTile = 64;

// Registers.
constexpr double kForIndices = 24;
constexpr double kForEachPrefetchedWord = 1.5;  // With its address.
constexpr double kForEachRescaledResult = 3;    // With its 64-bit product, while later passes' sums wait.

void CountRegisters(const FixedContraction& c, const Tiling& t, const DeviceCaps& caps, TileLayout& layout) {
  const double words = StorageBits(layout.shared_type) / 32.0;
  const double sums =
      1.0 * t.m * t.n * t.local_splits * (c.result == DType::kInt48 ? 2 : 1) / layout.invocations;
  layout.prefetched_words = (t.m + t.n) * t.k * words / layout.invocations;
  const double lanes = t.warp_m * t.warp_n / sums, terms = layout.flushes ? t.k / t.local_splits : t.matrix.k;
  double operands = t.UsesMatrix() ? (t.warp_n + t.matrix.m) * terms * words / lanes
                                   : layout.vector_words * (t.warp_n + 1.0);
  if (layout.unpacks) operands += layout.vector_words * (t.warp_m + t.warp_n);
  layout.least_registers = kForIndices + sums + kForEachPrefetchedWord * layout.prefetched_words + operands;
  // Drivers keep a second set of operands in flight, or on matrix units a part of one.
  constexpr double kLinesForEachSpare = 8;
  const double spare = t.UsesMatrix() ? (t.warp_n + t.matrix.m) / kLinesForEachSpare : operands;
  layout.wanted_registers = std::min<double>(layout.least_registers + spare, caps.max_registers);
  if (t.UsesMatrix() && !IsFloat(c.operand)) {
    const double rescaled = 1.0 * layout.staged_rows * t.n / layout.invocations;
    layout.least_registers =
        std::max(layout.least_registers, kForIndices + sums + kForEachRescaledResult * rescaled);
  }
}

// The elements of the right operand that a lane holds.
uint32_t RightShare(const MatrixShape& fragment) {
  return fragment.n * fragment.k / fragment.lanes.right.Lanes();
}

// Of both operands of a packed product. A fragment of the left one must start on a vector.
uint32_t PackedVectorSize(const MatrixShape& fragment) {
  return std::min({RightShare(fragment), 128 / StorageBits(fragment.operand), fragment.m, fragment.k});
}

}  // namespace

int64_t HeldVectors(int64_t width, const DeviceCaps& caps) {
  constexpr int64_t kElements = 32, kFewest = 4, kMost = 8;
  const int64_t room = (caps.max_registers - static_cast<int64_t>(kForIndices)) / width;
  return caps.small_kernels ? 1 : std::clamp(kElements / width, std::clamp<int64_t>(room, 1, kFewest), kMost);
}

RowLayout LayOut(const FixedDomain& domain, const RowConfig& config, const DeviceCaps& caps) {
  RowLayout layout{
      .across = domain.inner > 1, .width = config.width, .threads_per_row = config.threads_per_row};
  layout.lines = domain.outer * (layout.across ? domain.inner / config.width : 1);
  layout.vectors = domain.length / (layout.across ? 1 : config.width);
  layout.iterations = CeilDiv(layout.vectors, config.threads_per_row * HeldVectors(config.width, caps));
  layout.steps = CeilDiv(layout.vectors, config.threads_per_row * layout.iterations);
  layout.workgroups = CeilDiv(layout.lines, config.invocations / config.threads_per_row);
  return layout;
}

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
    left = kForEachPrefetchedWord * words * CeilDiv(t.m * t.k / vector_size, layout.invocations);
  }
  layout.shared_vectors =
      std::max(layout.a.End(), t.local_splits > 1 ? t.m * t.n * t.local_splits / layout.vector_words : 1);

  const double sums = 1.0 * t.warp_m * t.warp_n / lanes;
  const double in_flight = std::max(std::min(layout.fragments_m * layout.fragments_k, 2U),
                                    layout.reads_ahead ? layout.fragments_m : 0);
  layout.registers = kForIndices + sums + left + in_flight * fragment_words +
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

// The weights should go from the sums' registers into an operand's without leaving their lane. Where a lane
// holds part of one column, they at least stay among the few lanes of that column, if it is a query.
std::optional<ScoreFragment> ScoreFragmentOf(const MatrixShape& fragment) {
  if (!fragment.lanes.IsKnown()) return std::nullopt;
  const auto& [left, right, sums] = fragment.lanes;
  if (left == sums && fragment.n == fragment.k)
    return ScoreFragment{false,      fragment.m, fragment.n, fragment.m / sums.lines.lanes,
                         sums.along, left.along};
  const bool holds_column =
      sums.along.lanes == fragment.n && right.lines == sums.along && (right.across || right.along.lanes == 1);
  const bool has_pairs = fragment.k % fragment.m == 0 && fragment.k >= 2 * sums.lines.lanes;
  if (!holds_column || !has_pairs) return std::nullopt;
  return ScoreFragment{true, fragment.n, fragment.m, 1, sums.lines, right.along};
}

AttentionLayout LayOut(const FixedContraction& scores, const FixedContraction& context,
                       const AttentionConfig& config, const DeviceCaps& caps) {
  const MatrixShape& fragment = config.matrix;
  const std::optional<ScoreFragment> matrix = ScoreFragmentOf(fragment);
  AttentionLayout layout{.invocations = config.rows / config.held_rows * config.threads_per_row,
                         .shared_type = matrix ? fragment.operand : DType::kFp32,
                         .vector_size = matrix ? 8U : 4U,
                         .run = matrix ? matrix->scores.run : 4};
  layout.depth =
      RoundUp(CeilDiv<uint32_t>(scores.k, config.head_blocks), matrix ? fragment.k : layout.vector_size);
  layout.width = RoundUp(CeilDiv<uint32_t>(context.n, config.value_blocks),
                         matrix ? matrix->keys : config.threads_per_row * layout.run);
  layout.value_tile = config.head_blocks > 1 ? std::min(layout.width, kWidestValueTile) : layout.width;
  layout.width = RoundUp(layout.width, layout.value_tile);
  layout.shuffles =
      caps.subgroup_size >= config.threads_per_row && layout.invocations % caps.subgroup_size == 0;
  const auto tile = [&](uint32_t rows, uint32_t depth, bool transposed) {
    return matrix
               ? SharedTile::ForMatrixUnits(rows, depth, transposed, layout.vector_size, /*vector_words=*/4)
               : SharedTile::ForRegisters(rows, depth, transposed, layout.vector_size);
  };
  layout.queries = tile(config.rows, layout.depth, scores.a_transposed);
  layout.keys = tile(config.chunk, layout.depth, scores.b_transposed);
  layout.values = tile(layout.value_tile, config.chunk, context.b_transposed);
  if (config.head_blocks > 1) {
    // The values and weights take the head blocks' place.
    layout.keys = layout.keys.At(layout.queries.End());
    if (!matrix) layout.weights = tile(config.rows, config.chunk, false);
    layout.values = layout.values.At(layout.weights.End());
  } else if (matrix) {
    // Queries only pass through, on their way into registers.
    layout.values = layout.values.At(layout.keys.End());
    const uint32_t both = layout.values.End();
    layout.keys = layout.keys.Doubled(both);
    layout.values = layout.values.Doubled(both);
  } else {
    layout.keys = layout.keys.At(layout.queries.End());
    layout.weights = tile(config.rows, config.chunk, false).At(layout.queries.End());
    layout.values = layout.values.At(std::max(layout.keys.End(), layout.weights.End()));
  }
  layout.shared_vectors = std::max({layout.queries.End(), layout.keys.End(), layout.values.End()});

  const double held = config.held_rows, words = 4.0 / layout.vector_size;
  const uint32_t in_flight = config.head_blocks > 1 ? std::max((config.rows + config.chunk) * layout.depth,
                                                               config.chunk * layout.value_tile)
                                                    : config.chunk * (layout.depth + layout.width);
  const double prefetched = in_flight * words / layout.invocations;
  const double operands =
      matrix ? held * layout.depth * words / matrix->terms.lanes : 4.0 * (held + layout.run);
  const uint32_t scores_held = config.head_blocks > 1 ? 2 : 1;  // One block's, beside the totals.
  const double passing = matrix ? config.chunk : std::max(scores_held * config.chunk, layout.value_tile);
  // A row also has its peak, its total and its index.
  layout.registers = kForIndices + held * (passing + layout.width) / config.threads_per_row + 3 * held +
                     operands + kForEachPrefetchedWord * prefetched;
  return layout;
}

}  // namespace tosavk::compiler
