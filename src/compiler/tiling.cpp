#include "compiler/tiling.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/result.h"
#include "compiler/ir/view.h"

namespace tosavk::compiler {
namespace {

// Matrix units truncate as they add, so the error of a sum grows with its length, while TOSA's bound for
// fp32 results grows with the root. A sum in p parts can therefore be p * p times this long.
constexpr int64_t kLongestPlainSum = 1024;

// Dispatches can be cut only between workgroups, so one workgroup must stay far short of a watchdog.
constexpr uint32_t kLongestWorkgroupSum = 1 << 17;

// The operand type in which matrix units could take the product exactly.
DType MatrixOperand(const Contraction& c) {
  if (c.operand == DType::kFp8E4M3 || c.operand == DType::kFp8E5M2) return DType::kFp16;
  return c.operand;
}

MatrixShape FindMatrix(const Contraction& c, const DeviceCaps& caps) {
  MatrixShape best;
  for (const MatrixShape& shape : caps.matrices) {
    const auto usable = [](uint32_t size) { return std::has_single_bit(size) && size >= 8 && size <= 32; };
    if (shape.operand != MatrixOperand(c) || !usable(shape.m) || !usable(shape.n) || !usable(shape.k))
      continue;
    if (shape.m * shape.n * shape.k > best.m * best.n * best.k) best = shape;
  }
  return best;
}

uint32_t LeastSplits(const Contraction& c, const DeviceCaps& caps) {
  // Should a driver unroll nothing, the loops inside a step turn some 16 times for each term.
  const uint32_t longest = std::min((caps.max_loop_turns - kSpareLoopTurns) / 16, kLongestWorkgroupSum);
  return static_cast<uint32_t>(CeilDiv<int64_t>(c.k, longest));
}

bool IsSmall(const Tiling& t, const TileLayout& layout) {
  const uint32_t accesses = t.UsesMatrix()
                                ? (t.worker_m / t.matrix.m + t.worker_n / t.matrix.n) * t.k / t.matrix.k
                                : (t.worker_m + t.worker_n) * t.k / layout.pack / 2;
  return t.slices == 1 && accesses <= 8 && std::max(t.m, t.n) * t.k / layout.pack <= layout.invocations &&
         layout.staged_rows * t.n <= 8 * layout.invocations;
}

bool Fits(const Contraction& c, const Tiling& t, const DeviceCaps& caps) {
  const TileLayout layout = LayOut(c, t, caps);
  const uint32_t workers = t.UsesMatrix() ? layout.invocations / caps.subgroup_size : layout.invocations;
  if (t.UsesMatrix() ? workers < 2 || workers > 16 || (workers > 8 && workers % 2 != 0)
                     : workers < 64 || workers % 32 != 0 || t.m / t.worker_m % 2 != 0)
    return false;
  if (caps.small_kernels && !IsSmall(t, layout)) return false;
  const double registers = EstimateRegisters(c, t, layout).least;
  return layout.invocations <= std::min(caps.max_invocations, 512U) &&
         layout.SharedBytes() <= caps.max_shared_bytes && registers <= kMostRegisters &&
         registers * RoundUp(layout.invocations, 128) <= kUnitRegisters &&
         (t.m + t.n) * t.k / layout.pack <= 16 * layout.invocations;
}

void AddDepths(const Contraction& c, const DeviceCaps& caps, Search search, Tiling t,
               std::vector<Tiling>& tilings) {
  const uint32_t unit = t.UsesMatrix() ? t.matrix.k : MatrixOperand(c) == DType::kInt8 ? 16 : 4;
  const uint32_t least_splits = LeastSplits(c, caps);
  const int64_t workgroups = Product({c.batch, CeilDiv<int64_t>(c.m, t.m), CeilDiv<int64_t>(c.n, t.n)});
  for (t.slices = 1; t.slices <= (search == Search::kFull ? 8 : 1); t.slices *= 2) {
    for (t.k = unit * t.slices; t.k <= std::min(unit * t.slices * 8, 512U) && (t.k == unit || t.k / 2 < c.k);
         t.k *= 2) {
      t.splits = least_splits;
      if (!Fits(c, t, caps)) continue;
      for (const uint32_t more : {1, 2, 3, 4, 6, 8, 12, 16, 32}) {
        t.splits = least_splits * more;
        if (more > 1 && (c.k < int64_t{t.splits} * t.k || workgroups > 8 * caps.compute_units / more)) break;
        tilings.push_back(t);
      }
    }
  }
}

void AddTilings(const Contraction& c, const DeviceCaps& caps, Search search, const MatrixShape& matrix,
                std::vector<Tiling>& tilings) {
  const uint32_t most = c.result == DType::kInt48 ? 4 : 8;
  const auto sizes = [](int64_t whole) {
    std::vector<uint32_t> result = {16, 32};
    for (const uint32_t size : {48, 64, 96, 128, 192, 256}) {
      if (result.back() < whole || (size == 64 && whole > 32)) result.push_back(size);
    }
    return result;
  };
  for (const uint32_t m : sizes(c.m)) {
    for (const uint32_t n : sizes(c.n)) {
      if (search == Search::kQuick && (m != n || !std::has_single_bit(m))) continue;
      for (uint32_t worker_m = std::max(matrix.m, 2U); worker_m <= std::max(4 * matrix.m, most);
           worker_m *= 2) {
        for (uint32_t worker_n = std::max(matrix.n, 4U); worker_n <= std::max(4 * matrix.n, most);
             worker_n *= 2) {
          if (m % worker_m != 0 || n % worker_n != 0 || worker_m > 2 * worker_n || worker_n > 2 * worker_m)
            continue;
          AddDepths(c, caps, search,
                    {.m = m, .n = n, .worker_m = worker_m, .worker_n = worker_n, .matrix = matrix}, tilings);
        }
      }
    }
  }
}

}  // namespace

std::string Print(const Tiling& t) {
  return Format("tile {}x{}x{} worker {}x{} slices {} splits {}{}", t.m, t.n, t.k, t.worker_m, t.worker_n,
                t.slices, t.splits,
                t.UsesMatrix() ? Format(" matrix {}x{}x{}", t.matrix.m, t.matrix.n, t.matrix.k) : "");
}

uint32_t MatrixTilePacks(uint32_t rows, uint32_t depth, bool transposed, uint32_t pack, uint32_t pack_words) {
  // Lines are padded so that those read together lie in different banks.
  const uint32_t padding = 4 / pack_words;
  return transposed ? depth * (rows / pack + padding) : rows * (depth / pack + padding);
}

TileLayout LayOut(const Contraction& c, const Tiling& t, const DeviceCaps& caps) {
  TileLayout layout{};
  const uint32_t workers = t.m / t.worker_m * (t.n / t.worker_n) * t.slices;
  if (t.UsesMatrix()) {
    layout.invocations = workers * caps.subgroup_size;
    layout.shared_type = t.matrix.operand;
    const uint32_t shortest =
        std::min({t.matrix.k, c.a_transposed ? t.matrix.m : 16, c.b_transposed ? t.matrix.n : 16});
    layout.pack_words = std::min(4U, shortest * StorageBits(layout.shared_type) / 32);
    const int64_t parts = int64_t{t.slices} * t.splits;
    layout.flushes = c.result == DType::kFp32 && c.k > kLongestPlainSum * parts * parts;
  } else {
    layout.invocations = workers;
    layout.shared_type = IsFloat(c.operand)          ? DType::kFp32
                         : c.result == DType::kInt48 ? DType::kInt32
                                                     : DType::kInt8;
    layout.pack_words = 4;
  }
  layout.pack = layout.pack_words * 32 / StorageBits(layout.shared_type);

  const auto packs = [&](uint32_t rows, bool transposed) {
    if (t.UsesMatrix()) return MatrixTilePacks(rows, t.k, transposed, layout.pack, layout.pack_words);
    return rows * t.k / layout.pack + rows / 4;
  };
  layout.a_packs = packs(t.m, c.a_transposed);
  layout.b_packs = packs(t.n, c.b_transposed);
  layout.staged_rows = t.m / t.worker_m * (t.UsesMatrix() ? t.matrix.m : 1);
  const uint32_t words = t.n * (c.result == DType::kInt48 ? 2 : 1);
  // Rows that start eight words apart suit the way that matrix units spread a store over lanes.
  layout.staged_stride = (RoundUp(words + (words - 1) / 32 * 4 + 8, 16) - 8) / layout.pack_words;
  // Ordinary arithmetic can stage any number of a worker's rows, and more at a time take fewer barriers.
  const uint32_t room = std::min((layout.a_packs + layout.b_packs) * 5 / 4, caps.max_shared_bytes / 16);
  for (uint32_t rows = 2; !t.UsesMatrix() && !caps.small_kernels && rows <= std::min(t.worker_m, 4U);
       rows *= 2) {
    if (t.slices * 2 * layout.staged_rows * layout.staged_stride <= room) layout.staged_rows *= 2;
  }
  layout.shared_packs =
      std::max(layout.a_packs + layout.b_packs, t.slices * layout.staged_rows * layout.staged_stride);
  return layout;
}

std::vector<Tiling> CandidateTilings(const Contraction& c, const DeviceCaps& caps, Search search) {
  std::vector<Tiling> tilings;
  if (const MatrixShape matrix = FindMatrix(c, caps); matrix.m != 0)
    AddTilings(c, caps, search, matrix, tilings);
  if (tilings.empty()) AddTilings(c, caps, search, {}, tilings);
  return tilings.empty() && search == Search::kQuick ? CandidateTilings(c, caps) : tilings;
}

}  // namespace tosavk::compiler
