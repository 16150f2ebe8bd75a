// The tilings of a product that fit a device.
#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "compiler/cost/families.h"
#include "compiler/cost/layout/packed.h"
#include "compiler/cost/layout/tile.h"

namespace tosavk::compiler {
namespace {

// Dispatches can be cut only between workgroups, so one workgroup must stay far short of a watchdog.
constexpr uint32_t kLongestWorkgroupSum = 1 << 17;
// Should a driver unroll nothing, the loops inside a step iterate about so often for each term.
constexpr uint32_t kIterationsPerTerm = 16;

constexpr uint32_t kSmallestMatrix = 8, kLargestMatrix = 32;
constexpr uint32_t kMostInvocations = 512, kMostSubgroups = 16, kFewestThreadTiles = 64;
constexpr uint32_t kMostLocalSplits = 8, kMostGranulesOfDepth = 8, kDeepestStep = 512;
constexpr uint32_t kMostPrefetchedVectors = 16;  // By one invocation.
// Sums are split only while the device has fewer workgroups than this for each compute unit.
constexpr int64_t kWorkgroupsToFillUnit = 8, kPackedWorkgroupsToFillUnit = 3;
// What a driver with a slow compiler is given: shared loads in a step, and results staged by an invocation.
constexpr uint32_t kFewAccesses = 8;

// The operand type in which matrix units could take the product exactly. E5M2 has none: TOSA wants its
// subnormals kept, and as FP16 they are subnormals still, which a driver may flush.
DType MatrixOperand(const FixedContraction& c) {
  return c.operand == DType::kFp8E4M3 ? DType::kFp16 : c.operand;
}

uint32_t LeastSplits(const FixedContraction& c, const DeviceCaps& caps) {
  const uint32_t longest = std::min(
      (caps.max_shader_iterations - kSpareShaderIterations) / kIterationsPerTerm, kLongestWorkgroupSum);
  return static_cast<uint32_t>(CeilDiv<int64_t>(c.k, longest));
}

bool IsSmall(const Tiling& t, const TileLayout& layout) {
  const uint32_t accesses = t.UsesMatrix()
                                ? (t.warp_m / t.matrix.m + t.warp_n / t.matrix.n) * t.k / t.matrix.k
                                : (t.warp_m + t.warp_n) * t.k / layout.vector_size / 2;
  return t.local_splits == 1 && accesses <= kFewAccesses &&
         std::max(t.m, t.n) * t.k / layout.vector_size <= layout.invocations &&
         layout.staged_rows * t.n <= kFewAccesses * layout.invocations;
}

// Warp tiles must spread evenly over a compute unit's queues, and those of ordinary arithmetic come in pairs
// of rows.
bool SpreadsEvenly(const Tiling& t) {
  const uint32_t warp_tiles = t.m / t.warp_m * (t.n / t.warp_n) * t.local_splits;
  if (!t.UsesMatrix())
    return warp_tiles >= kFewestThreadTiles && warp_tiles % (kFewestThreadTiles / 2) == 0 &&
           t.m / t.warp_m % 2 == 0;
  return warp_tiles >= 2 && warp_tiles <= kMostSubgroups &&
         (warp_tiles <= kMostSubgroups / 2 || warp_tiles % 2 == 0);
}

bool Fits(const FixedContraction& c, const Tiling& t, const DeviceCaps& caps) {
  if (!SpreadsEvenly(t)) return false;
  const TileLayout layout = LayOut(c, t, caps);
  if (caps.small_kernels && !IsSmall(t, layout)) return false;
  const uint32_t issued = RoundUp(layout.invocations, static_cast<uint32_t>(caps.costs->issue_width));
  return layout.invocations <= std::min(caps.max_invocations, kMostInvocations) &&
         layout.SharedBytes() <= caps.max_shared_bytes && layout.least_registers <= caps.max_registers &&
         layout.least_registers * issued <= caps.unit_registers &&
         (t.m + t.n) * t.k / layout.vector_size <= kMostPrefetchedVectors * layout.invocations;
}

void AddDepths(const ProductWorkload& w, const DeviceCaps& caps, Search search, Tiling t, Configs& tilings) {
  const FixedContraction& c = w.shape;
  const uint32_t granule = t.UsesMatrix() ? t.matrix.k : MatrixOperand(c) == DType::kInt8 ? 16 : 4;
  t.splits = LeastSplits(c, caps);
  for (t.local_splits = 1; t.local_splits <= (search == Search::kFull ? kMostLocalSplits : 1);
       t.local_splits *= 2) {
    const uint32_t deepest = std::min(granule * t.local_splits * kMostGranulesOfDepth, kDeepestStep);
    for (t.k = granule * t.local_splits; t.k <= deepest && (t.k == granule || t.k / 2 < c.k); t.k *= 2) {
      if (Fits(c, t, caps)) AddWithSplits(w, caps, t, tilings);
    }
  }
}

Configs Tilings(const ProductWorkload& w, const DeviceCaps& caps, Search search, const MatrixShape& matrix) {
  const auto sizes = [](int64_t whole) {
    std::vector<uint32_t> result = {16, 32};
    for (const uint32_t size : {48, 64, 96, 128, 192, 256}) {
      if (result.back() < whole || (size == 64 && whole > 32)) result.push_back(size);
    }
    return result;
  };
  // A warp tile has up to four fragments each way, or this many rows and columns.
  const uint32_t most = w.shape.result == DType::kInt48 ? 4 : 8;
  Configs tilings;
  for (const uint32_t m : sizes(w.shape.m)) {
    for (const uint32_t n : sizes(w.shape.n)) {
      if (search == Search::kQuick && (m != n || !std::has_single_bit(m))) continue;
      for (uint32_t warp_m = std::max(matrix.m, 2U); warp_m <= std::max(4 * matrix.m, most); warp_m *= 2) {
        for (uint32_t warp_n = std::max(matrix.n, 4U); warp_n <= std::max(4 * matrix.n, most); warp_n *= 2) {
          if (m % warp_m != 0 || n % warp_n != 0 || warp_m > 2 * warp_n || warp_n > 2 * warp_m) continue;
          AddDepths(w, caps, search, {.m = m, .n = n, .warp_m = warp_m, .warp_n = warp_n, .matrix = matrix},
                    tilings);
        }
      }
    }
  }
  return tilings;
}

}  // namespace

void AddWithSplits(const ProductWorkload& w, const DeviceCaps& caps, Tiling t, Configs& tilings) {
  const FixedContraction& c = w.shape;
  const int64_t workgroups = CountOf({c.batch, CeilDiv<int64_t>(c.m, t.m), CeilDiv<int64_t>(c.n, t.n)});
  const int64_t full =
      (t.IsPacked() ? kPackedWorkgroupsToFillUnit : kWorkgroupsToFillUnit) * caps.compute_units;
  const uint32_t least = t.splits;
  for (const uint32_t more : {1, 2, 3, 4, 6, 8, 12, 16, 32}) {
    t.splits = least * more;
    const bool is_needless = more > 1 && (c.k < int64_t{t.splits} * t.k || workgroups > full / more);
    if ((t.splits > 1 && !w.may_split) || is_needless) break;
    tilings.emplace_back(t);
  }
}

MatrixShape FindMatrix(const FixedContraction& c, const DeviceCaps& caps) {
  const auto usable = [](uint32_t size) {
    return std::has_single_bit(size) && size >= kSmallestMatrix && size <= kLargestMatrix;
  };
  MatrixShape best;
  for (const MatrixShape& shape : caps.matrices) {
    if (shape.operand != MatrixOperand(c) || !usable(shape.m) || !usable(shape.n) || !usable(shape.k))
      continue;
    if (shape.m * shape.n * shape.k > best.m * best.n * best.k) best = shape;
  }
  return best;
}

Configs CandidatesOf(const ProductWorkload& w, const DeviceCaps& caps, Search search) {
  if (w.shape.tiling) return {*w.shape.tiling};
  const MatrixShape matrix = FindMatrix(w.shape, caps);
  Configs tilings = Tilings(w, caps, search, matrix);
  if (w.shape.packable && CanPack(matrix) && matrix.operand == w.shape.operand)
    AddPackedTilings(w, caps, search, {.splits = LeastSplits(w.shape, caps), .matrix = matrix}, tilings);
  // A tiling that is not packed would need the weight a second time.
  const auto is_plain = [](const KernelConfig& config) { return !std::get<Tiling>(config).IsPacked(); };
  if (w.shape.has_one_order && !std::ranges::all_of(tilings, is_plain)) std::erase_if(tilings, is_plain);
  if (tilings.empty() && matrix.m != 0) tilings = Tilings(w, caps, search, {});
  if (!tilings.empty()) return tilings;
  if (search == Search::kQuick) return CandidatesOf(w, caps);
  // A kernel that spills is better than none.
  if (caps.max_registers >= DeviceCaps().max_registers) return {};
  DeviceCaps roomier = caps;
  roomier.max_registers += CeilDiv(caps.max_registers, 8U);
  roomier.unit_registers += CeilDiv(caps.unit_registers, 8U);
  return CandidatesOf(w, roomier);
}

}  // namespace tosavk::compiler
