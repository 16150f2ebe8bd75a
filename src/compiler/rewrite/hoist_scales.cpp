#include "compiler/ir/builder.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

// Normal fp16 numbers up to one. A larger scale might lift its operand out of the subnormals, which matrix
// units may flush, or make it overflow. Sums of fp16 products, times two of these, stay normal in fp32.
constexpr uint64_t kLeastScale = 0x0400, kLargestScale = 0x3c00, kMagnitude = 0x7fff;

// Takes the scale off `operand` and returns it. Another reader of the scaled tensor would see it rounded,
// where the product does not.
std::optional<NodeId> TakeScale(Rewriter& b, NodeId& operand) {
  const Node outer = b[operand];
  const NodeId scaled = outer.Is<View>() ? outer.operands[0] : operand;
  const Node map = b[scaled];
  if (!map.Applies(ScalarOp::kMul) || map.IsStatic() || b.Uses(scaled) != 1 || b.Uses(operand) != 1)
    return std::nullopt;
  for (const size_t side : {1, 0}) {
    const std::optional<NodeId> scale = b.LiteralOf(map.operands[side]);
    const uint64_t size = scale ? b[*scale].As<ir::Literal>().bits & kMagnitude : 0;
    if (size < kLeastScale || size > kLargestScale) continue;
    const NodeId plain = map.operands[1 - side];
    operand = outer.Is<View>() ? b.Through(plain, outer.As<View>()) : plain;
    return scale;
  }
  return std::nullopt;
}

NodeId Hoist(Rewriter& b, Node node) {
  const auto* c = node.If<Contraction>();
  if (!c || c->operand != DType::kFp16 || c->result != DType::kFp32) return b.Add(std::move(node));
  std::vector<NodeId> scales;
  for (NodeId& operand : node.operands) {
    if (const std::optional<NodeId> scale = TakeScale(b, operand)) scales.push_back(*scale);
  }
  const NodeId product = b.Add(std::move(node));
  if (scales.empty()) return product;
  // The product of two fp16 numbers is exact in fp32.
  const NodeId scale = scales.size() == 1 ? scales[0] : b.Map(ScalarOp::kMul, DType::kFp32, scales);
  return b.Map(ScalarOp::kMul, DType::kFp32, {product, scale});
}

}  // namespace

Result<Program> HoistScales(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits, Hoist);
}

}  // namespace tosavk::compiler
