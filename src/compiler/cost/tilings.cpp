// The tilings of a product that fit a device.
#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "compiler/cost/families.h"

namespace tosavk::compiler {
namespace {

// Dispatches can be cut only between workgroups, so one workgroup must stay far short of a watchdog.
constexpr uint32_t kLongestWorkgroupSum = 1 << 17;
// Should a driver unroll nothing, the loops inside a step turn about so often for each term.
constexpr uint32_t kTurnsPerTerm = 16;

constexpr uint32_t kSmallestMatrix = 8, kLargestMatrix = 32;
constexpr uint32_t kMostInvocations = 512, kMostSubgroups = 16, kFewestPlainWorkers = 64;
constexpr uint32_t kMostSlices = 8, kMostUnitsOfDepth = 8, kDeepestStep = 512;
constexpr uint32_t kMostPrefetchedPacks = 16;  // By one invocation.
// Sums are split only while the device has fewer workgroups than this for each unit.
constexpr int64_t kWorkgroupsToFillUnit = 8, kPackedWorkgroupsToFillUnit = 3;
// What a driver with a slow compiler is given: shared loads in a step, and results staged by an invocation.
constexpr uint32_t kFewAccesses = 8;

// The operand type in which matrix units could take the product exactly. E5M2 has none: TOSA wants its
// subnormals kept, and as FP16 they are subnormals still, which a driver may flush.
DType MatrixOperand(const Contraction& c) { return c.operand == DType::kFp8E4M3 ? DType::kFp16 : c.operand; }

uint32_t LeastSplits(const Contraction& c, const DeviceCaps& caps) {
  const uint32_t longest =
      std::min((caps.max_loop_turns - kSpareLoopTurns) / kTurnsPerTerm, kLongestWorkgroupSum);
  return static_cast<uint32_t>(CeilDiv<int64_t>(c.k, longest));
}

bool IsSmall(const Tiling& t, const TileLayout& layout) {
  const uint32_t accesses = t.UsesMatrix()
                                ? (t.worker_m / t.matrix.m + t.worker_n / t.matrix.n) * t.k / t.matrix.k
                                : (t.worker_m + t.worker_n) * t.k / layout.pack / 2;
  return t.slices == 1 && accesses <= kFewAccesses &&
         std::max(t.m, t.n) * t.k / layout.pack <= layout.invocations &&
         layout.staged_rows * t.n <= kFewAccesses * layout.invocations;
}

// Workers must spread evenly over a unit's queues, and those of ordinary arithmetic come in pairs of rows.
bool SpreadsEvenly(const Tiling& t) {
  const uint32_t workers = t.m / t.worker_m * (t.n / t.worker_n) * t.slices;
  if (!t.UsesMatrix())
    return workers >= kFewestPlainWorkers && workers % (kFewestPlainWorkers / 2) == 0 &&
           t.m / t.worker_m % 2 == 0;
  return workers >= 2 && workers <= kMostSubgroups && (workers <= kMostSubgroups / 2 || workers % 2 == 0);
}

bool Fits(const Contraction& c, const Tiling& t, const DeviceCaps& caps) {
  if (!SpreadsEvenly(t)) return false;
  const TileLayout layout = LayOut(c, t, caps);
  if (caps.small_kernels && !IsSmall(t, layout)) return false;
  const uint32_t issued = RoundUp(layout.invocations, static_cast<uint32_t>(caps.costs->issue_width));
  return layout.invocations <= std::min(caps.max_invocations, kMostInvocations) &&
         layout.SharedBytes() <= caps.max_shared_bytes && layout.least_registers <= caps.max_registers &&
         layout.least_registers * issued <= caps.unit_registers &&
         (t.m + t.n) * t.k / layout.pack <= kMostPrefetchedPacks * layout.invocations;
}

void AddDepths(const ProductWorkload& w, const DeviceCaps& caps, Search search, Tiling t, Configs& tilings) {
  const Contraction& c = w.shape;
  const uint32_t unit = t.UsesMatrix() ? t.matrix.k : MatrixOperand(c) == DType::kInt8 ? 16 : 4;
  t.splits = LeastSplits(c, caps);
  for (t.slices = 1; t.slices <= (search == Search::kFull ? kMostSlices : 1); t.slices *= 2) {
    const uint32_t deepest = std::min(unit * t.slices * kMostUnitsOfDepth, kDeepestStep);
    for (t.k = unit * t.slices; t.k <= deepest && (t.k == unit || t.k / 2 < c.k); t.k *= 2) {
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
  // A worker has up to four matrices each way, or this many rows and columns.
  const uint32_t most = w.shape.result == DType::kInt48 ? 4 : 8;
  Configs tilings;
  for (const uint32_t m : sizes(w.shape.m)) {
    for (const uint32_t n : sizes(w.shape.n)) {
      if (search == Search::kQuick && (m != n || !std::has_single_bit(m))) continue;
      for (uint32_t worker_m = std::max(matrix.m, 2U); worker_m <= std::max(4 * matrix.m, most);
           worker_m *= 2) {
        for (uint32_t worker_n = std::max(matrix.n, 4U); worker_n <= std::max(4 * matrix.n, most);
             worker_n *= 2) {
          if (m % worker_m != 0 || n % worker_n != 0 || worker_m > 2 * worker_n || worker_n > 2 * worker_m)
            continue;
          AddDepths(w, caps, search,
                    {.m = m, .n = n, .worker_m = worker_m, .worker_n = worker_n, .matrix = matrix}, tilings);
        }
      }
    }
  }
  return tilings;
}

}  // namespace

void AddWithSplits(const ProductWorkload& w, const DeviceCaps& caps, Tiling t, Configs& tilings) {
  const Contraction& c = w.shape;
  const int64_t workgroups = Product({c.batch, CeilDiv<int64_t>(c.m, t.m), CeilDiv<int64_t>(c.n, t.n)});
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

MatrixShape FindMatrix(const Contraction& c, const DeviceCaps& caps) {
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
  if (search == Search::kFull && w.shape.packable && matrix.lanes.parts != 0 &&
      matrix.operand == w.shape.operand)
    AddPackedTilings(w, caps, {.splits = LeastSplits(w.shape, caps), .matrix = matrix}, tilings);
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
