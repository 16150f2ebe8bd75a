#include "compiler/cost/layout/attention.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/cost/layout/constants.h"

namespace tosavk::compiler {
namespace {

// A whole number of any attention config's runs and fragments.
constexpr uint32_t kWidestValueTile = 64;

}  // namespace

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
  layout.registers = kIndexRegisters + held * (passing + layout.width) / config.threads_per_row + 3 * held +
                     operands + kRegistersPerPrefetchedWord * prefetched;
  return layout;
}

}  // namespace tosavk::compiler
