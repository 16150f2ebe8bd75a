#include "backend/known_products.h"

#include <algorithm>
#include <set>

#include "base/result.h"
#include "compiler/compile.h"
#include "compiler/cost/model.h"
#include "tosa/builder.h"

namespace tosavk::backend {
namespace {

using compiler::DeviceCaps;
using compiler::KernelConfig;
using vulkan::FastPath;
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

Result<KnownProduct> ProductIn(DType type, const DeviceCaps& caps, bool packed) {
  const DType result = type == DType::kInt8 ? DType::kInt32 : type == DType::kFp16 ? type : DType::kFp32;
  const Numbers left = Operand(kRows * kTerms, 1), right = Operand(kTerms * kColumns, kRows * kTerms);
  tosa::Builder b, encoder;
  const tosa::ValueId x = b.Input(type, {1, kRows, kTerms});
  const tosa::ValueId weights = b.Constant(type, {1, kTerms, kColumns}, right);
  const tosa::Graph graph = b.Finish({b(tosa::Op::kMatMul, {x, weights}, {}, result)});
  const tosa::ValueId input = encoder.Constant(type, {kRows, kTerms}, left);
  const tosa::ValueId answer = encoder.Constant(result, {kRows, kColumns}, Multiply(left, right));

  compiler::Plan plan = TRY(Compile(graph, caps, {.choose = Choosing(packed)}));
  TRY(CheckPlan(plan, caps));
  const auto bytes = [&](tosa::ValueId id) {
    return std::vector(encoder[id].data.begin(), encoder[id].data.end());
  };
  return KnownProduct{std::move(plan), bytes(input), bytes(answer)};
}

}  // namespace

Result<std::vector<KnownProduct>> KnownProducts(DeviceCaps caps, FastPath path) {
  // Each path alone, so that it is not blamed for another's fault.
  caps = ApplyMask(caps, {.matrix = path == FastPath::kInt8Dot || path == FastPath::kSubgroups});
  if (path == FastPath::kMatrix) caps = WithoutLaneOrders(caps);
  std::set<DType> types;
  for (const compiler::MatrixShape& shape : caps.matrices) types.insert(shape.operand);
  if (path == FastPath::kInt8Dot) types = {DType::kInt8};
  std::vector<KnownProduct> products;
  for (const DType type : types)
    products.push_back(TRY(ProductIn(type, caps, /*packed=*/path == FastPath::kLaneOrder)));
  return products;
}

Result<bool> MultipliesRightly(vulkan::Device& device, FastPath path, const vulkan::Seams& seams) {
  std::vector<KnownProduct> products = TRY(KnownProducts(device.Caps(), path));
  for (auto& [plan, input, answer] : products) {
    if (!TRY(Answers(device, std::move(plan), input, answer, seams))) return false;
  }
  return true;
}

}  // namespace tosavk::backend
