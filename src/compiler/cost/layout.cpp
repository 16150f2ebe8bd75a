#include "compiler/cost/layout.h"

#include "base/arithmetic.h"

namespace tosavk::compiler {
namespace {

// Matrix units truncate as they add, so the error of a sum grows with its length, while TOSA's bound for
// fp32 results grows with the root. A sum in p parts can therefore be p * p times this long.
constexpr int64_t kLongestPlainSum = 1024;

// Ordinary arithmetic can stage any number of a worker's rows, and more at a time take fewer barriers.
constexpr uint32_t kMostStagedWorkerRows = 4;

void CountRegisters(const Contraction& c, const Tiling& t, const DeviceCaps& caps, TileLayout& layout) {
  constexpr double kForIndices = 24;
  constexpr double kForEachPrefetchedWord = 1.5;  // With its address.
  const double words = StorageBits(layout.shared_type) / 32.0;
  const double sums = 1.0 * t.m * t.n * t.slices * (c.result == DType::kInt48 ? 2 : 1) / layout.invocations;
  const double prefetched = (t.m + t.n) * t.k * words / layout.invocations;
  const double lanes = t.worker_m * t.worker_n / sums, terms = layout.flushes ? t.k / t.slices : t.matrix.k;
  const double operands = t.UsesMatrix() ? (t.worker_n + t.matrix.m) * terms * words / lanes
                                         : layout.pack_words * (t.worker_n + 1.0);
  layout.least_registers = kForIndices + sums + kForEachPrefetchedWord * prefetched + operands;
  // Drivers keep a second set of operands in flight, or on matrix units a part of one.
  constexpr double kLinesForEachSpare = 8;
  const double spare = t.UsesMatrix() ? (t.worker_n + t.matrix.m) / kLinesForEachSpare : operands;
  layout.wanted_registers = std::min<double>(layout.least_registers + spare, caps.max_registers);
}

}  // namespace

int64_t HeldVectors(int64_t width, const DeviceCaps& caps) {
  constexpr int64_t kElements = 32, kFewest = 4, kMost = 8;
  return caps.small_kernels ? 1 : std::clamp(kElements / width, kFewest, kMost);
}

RowLayout LayOut(const Domain& domain, const RowConfig& config, const DeviceCaps& caps) {
  RowLayout layout{.across = domain.inner > 1, .width = config.width, .parts = config.parts};
  layout.lines = domain.outer * (layout.across ? domain.inner / config.width : 1);
  layout.vectors = domain.length / (layout.across ? 1 : config.width);
  layout.turns = CeilDiv(layout.vectors, config.parts * HeldVectors(config.width, caps));
  layout.steps = CeilDiv(layout.vectors, config.parts * layout.turns);
  layout.workgroups = CeilDiv(layout.lines, config.invocations / config.parts);
  return layout;
}

TileLayout LayOut(const Contraction& c, const Tiling& t, const DeviceCaps& caps) {
  TileLayout layout{.invocations = t.m / t.worker_m * (t.n / t.worker_n) * t.slices, .pack_words = 4};
  if (t.UsesMatrix()) {
    layout.invocations *= caps.subgroup_size;
    layout.shared_type = t.matrix.operand;
    // A matrix must start on a pack.
    const uint32_t shortest = std::min(
        {t.matrix.k, c.a_transposed ? t.matrix.m : t.matrix.k, c.b_transposed ? t.matrix.n : t.matrix.k});
    layout.pack_words = std::min(layout.pack_words, shortest * StorageBits(layout.shared_type) / 32);
    const int64_t parts = int64_t{t.slices} * t.splits;
    layout.flushes = c.result == DType::kFp32 && c.k > kLongestPlainSum * parts * parts;
  } else {
    layout.shared_type = IsFloat(c.operand)          ? DType::kFp32
                         : c.result == DType::kInt48 ? DType::kInt32
                                                     : DType::kInt8;
  }
  layout.pack = layout.pack_words * 32 / StorageBits(layout.shared_type);

  const auto operand = [&](uint32_t rows, bool transposed) {
    return t.UsesMatrix() ? SharedTile::ForMatrixUnits(rows, t.k, transposed, layout.pack, layout.pack_words)
                          : SharedTile::ForRegisters(rows, t.k, transposed, layout.pack);
  };
  layout.a = operand(t.m, c.a_transposed);
  layout.b = operand(t.n, c.b_transposed).At(layout.a.End());

  const auto staged = [&](uint32_t rows) {
    return SharedTile::ForResults(t.slices * rows, t.n * (c.result == DType::kInt48 ? 2 : 1),
                                  layout.pack_words);
  };
  layout.staged_rows = t.m / t.worker_m * (t.UsesMatrix() ? t.matrix.m : 1);
  // They may take a quarter more than the operands do.
  const uint32_t room = std::min(layout.b.End() * 5 / 4, caps.max_shared_bytes / (4 * layout.pack_words));
  const uint32_t most =
      t.UsesMatrix() || caps.small_kernels ? 1 : std::min(t.worker_m, kMostStagedWorkerRows);
  for (uint32_t rows = 2; rows <= most && staged(2 * layout.staged_rows).End() <= room; rows *= 2)
    layout.staged_rows *= 2;
  layout.staged = staged(layout.staged_rows);
  CountRegisters(c, t, caps, layout);
  return layout;
}

AttentionLayout LayOut(const Contraction& scores, const Contraction& context, const AttentionConfig& config,
                       const DeviceCaps& caps) {
  const uint32_t parts = caps.subgroup_size / config.matrix.m, span = parts * kAttentionPack;
  AttentionLayout layout{.invocations = config.subgroups * caps.subgroup_size,
                         .rows = config.subgroups * config.matrix.m,
                         .keys = RoundUp<uint32_t>(scores.n, span),
                         .depth = RoundUp<uint32_t>(scores.k, config.matrix.k),
                         .width = RoundUp<uint32_t>(context.n, span),
                         .parts = parts,
                         .span = span};
  const auto tile = [](uint32_t rows, uint32_t depth, bool transposed) {
    return SharedTile::ForMatrixUnits(rows, depth, transposed, kAttentionPack, /*pack_words=*/4);
  };
  layout.key_tile = tile(config.chunk, layout.depth, scores.b_transposed);
  layout.value_tile = tile(layout.width, config.chunk, context.b_transposed);
  const uint32_t start = std::max(layout.key_tile.End(), layout.value_tile.End());
  layout.queries = tile(layout.rows, layout.depth, scores.a_transposed).At(start);
  layout.staged = tile(layout.rows, 2 * span, false).At(start);  // Wide enough for fp32.
  return layout;
}

}  // namespace tosavk::compiler
