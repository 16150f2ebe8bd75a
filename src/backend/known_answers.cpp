#include "backend/known_answers.h"

#include <algorithm>
#include <set>

#include "base/result.h"
#include "compiler/compile.h"
#include "compiler/cost/model.h"
#include "tosa/builder.h"
#include "tosa/elements.h"

namespace tosavk::backend {
namespace {

using compiler::DeviceCaps;
using compiler::KernelConfig;
using vulkan::FastPath;
using vulkan::KnownAnswer;
using Numbers = std::vector<double>;

// Ragged against every tile, and of several steps.
constexpr int64_t kRows = 37, kColumns = 40, kTerms = 72;

// Whole numbers so small that every sum is exact in FP16.
Numbers Operand(int64_t count, uint32_t seed) {
  Numbers numbers;
  for (uint32_t i = 0; i < count; ++i) numbers.push_back(((i + seed) * 2654435761U >> 8) % 7 - 3.0);
  return numbers;
}

Numbers Multiply(const Numbers& left, const Numbers& right) {
  Numbers sums(kRows * kColumns);
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    for (int64_t k = 0; k < kTerms; ++k)
      sums[i] += left[i / kColumns * kTerms + k] * right[k * kColumns + i % kColumns];
  }
  return sums;
}

// The model's choice for so small a product need not lie on the path.
compiler::ConfigChooser Choosing(bool packed) {
  return [packed](const compiler::Workload& workload, const DeviceCaps& caps, const KernelConfig& chosen) {
    const auto suits = [&](const KernelConfig& config) {
      const auto* tiling = std::get_if<compiler::Tiling>(&config);
      return !tiling || tiling->IsPacked() == packed;
    };
    if (suits(chosen)) return chosen;
    const std::vector<KernelConfig> candidates = Candidates(workload, caps);
    const auto found = std::ranges::find_if(candidates, suits);
    return found == candidates.end() ? chosen : *found;
  };
}

Result<KnownAnswer> Pose(FastPath path, const tosa::Graph& graph, const Numbers& input, const Numbers& answer,
                         const DeviceCaps& caps, const compiler::Options& options) {
  compiler::Plan plan = TRY(Compile(graph, caps, options));
  TRY(CheckPlan(plan, caps));
  const tosa::Block& main = graph.blocks[0];
  return KnownAnswer{path, std::move(plan), tosa::Pack(graph.values[main.inputs[0]].type, input),
                     tosa::Pack(graph.values[main.outputs[0]].type, answer)};
}

Result<KnownAnswer> ProductIn(DType type, const DeviceCaps& caps, FastPath path) {
  const DType result = type == DType::kInt8 ? DType::kInt32 : type == DType::kFp16 ? type : DType::kFp32;
  const Numbers left = Operand(kRows * kTerms, 1), right = Operand(kTerms * kColumns, kRows * kTerms);
  tosa::Builder b;
  const tosa::ValueId x = b.Input(type, {1, kRows, kTerms});
  const tosa::ValueId weights = b.Constant(type, {1, kTerms, kColumns}, right);
  const tosa::Graph graph = b.Finish({b(tosa::Op::kMatMul, {x, weights}, {}, result)});
  return Pose(path, graph, left, Multiply(left, right), caps,
              {.choose = Choosing(/*packed=*/path == FastPath::kLaneOrder)});
}

// A key spells its number, and a query is a copy of one key. That one's score is 128 or more above the rest,
// so its weight is one, and the result is its value exactly.
Result<KnownAnswer> AttentionIn(DType type, const DeviceCaps& caps) {
  using enum tosa::Op;
  constexpr int64_t kKeys = kTerms, kKeyBits = 7, kDepth = 4 * kKeyBits;
  Numbers keys, values = Operand(kKeys * kColumns, 1), queries, answer;
  for (int64_t i = 0; i < kKeys * kDepth; ++i) keys.push_back(i / kDepth >> i % kKeyBits & 1 ? 4 : -4);
  for (double& value : values) value += 4;  // A zero could come out with either sign.
  for (int64_t row = 0; row < kRows; ++row) {
    const int64_t key = row * kRows % kKeys;
    std::copy_n(&keys[key * kDepth], kDepth, std::back_inserter(queries));
    std::copy_n(&values[key * kColumns], kColumns, std::back_inserter(answer));
  }
  tosa::Builder b;
  const auto multiply = [&](tosa::ValueId x, tosa::ValueId y) {
    return b(kMatMul, {x, y}, {}, DType::kFp32);
  };
  const tosa::ValueId x = b.Input(type, {1, kRows, kDepth});
  const tosa::ValueId scores =
      multiply(x, b.Transpose(b.Constant(type, {1, kKeys, kDepth}, keys), {0, 2, 1}));
  const tosa::ValueId powers = b(kExp, {b(kSub, {scores, b(kReduceMax, {scores}, {.axis = 2})})});
  const tosa::ValueId weights = b(kMul, {powers, b(kReciprocal, {b(kReduceSum, {powers}, {.axis = 2})})});
  const tosa::ValueId sums = multiply(b.Cast(weights, type), b.Constant(type, {1, kKeys, kColumns}, values));
  return Pose(FastPath::kAttention, b.Finish({b.Cast(sums, type)}), queries, answer, caps, {});
}

}  // namespace

Result<std::vector<KnownAnswer>> KnownAnswers(DeviceCaps caps, FastPath path) {
  // Each path alone, so that it is not blamed for another's fault.
  caps = ApplyMask(caps, {.matrix = path == FastPath::kInt8Dot || path == FastPath::kSubgroups});
  if (path == FastPath::kMatrix) caps = WithoutLaneOrders(caps);
  // Its head must reach the matrix units, even if it spills there.
  if (path == FastPath::kAttention) caps.max_registers = DeviceCaps().max_registers;
  std::set<DType> types;
  for (const compiler::MatrixShape& shape : caps.matrices) types.insert(shape.operand);
  if (path == FastPath::kInt8Dot) types = {DType::kInt8};
  std::vector<KnownAnswer> known;
  for (const DType type : types) {
    if (path != FastPath::kAttention) {
      known.push_back(TRY(ProductIn(type, caps, path)));
    } else if (IsFloat(type)) {
      known.push_back(TRY(AttentionIn(type, caps)));
    }
  }
  return known;
}

}  // namespace tosavk::backend
