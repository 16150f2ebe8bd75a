#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"

namespace tosavk::compiler {
namespace {

constexpr uint64_t kFp16Exponent = 0x7c00;

// The normal fp16 number that fills a tensor, if one does.
std::optional<NodeId> ScaleOf(const Builder& b, NodeId id) {
  if (b[id].kind == Kind::kView) id = b[id].operands[0];
  const uint64_t exponent = b[id].bits & kFp16Exponent;
  return b[id].kind == Kind::kLiteral && exponent != 0 && exponent != kFp16Exponent ? std::optional(id)
                                                                                    : std::nullopt;
}

}  // namespace

Result<Program> HoistScales(Program program, const DeviceCaps&, const Options& options) {
  return Rewrite(std::move(program), options.limits, [&](Builder& b, Node node, uint32_t) {
    // Sums of fp16 products, and their scales, all stay far inside the range of fp32.
    if (node.kind != Kind::kContract || node.contraction.operand != DType::kFp16 || node.type != DType::kFp32)
      return b.Add(std::move(node));
    std::vector<NodeId> scales;
    for (NodeId& operand : node.operands) {
      const Node outer = b[operand], map = b[outer.kind == Kind::kView ? outer.operands[0] : operand];
      if (map.kind != Kind::kMap || map.IsStatic() || map.expression != kMultiply) continue;
      const std::optional<NodeId> scale = ScaleOf(b, map.operands[1]);
      if (!scale) continue;
      scales.push_back(*scale);
      operand = outer.kind == Kind::kView ? b.Through(map.operands[0], outer.view) : map.operands[0];
    }
    const NodeId product = b.Add(std::move(node));
    if (scales.empty()) return product;
    scales.insert(scales.begin(), product);
    return b.Map(scales.size() == 2 ? "op_mul($0, $1)" : "op_mul($0, op_mul($1, $2))", DType::kFp32, scales);
  });
}

}  // namespace tosavk::compiler
