#include <algorithm>

#include "compiler/ir/builder.h"
#include "compiler/ir/group.h"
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

// A vector as a product of fp16 vectors and one fp32 number that is computed in each run.
class Factors {
 public:
  Factors(const Rewriter& b, NodeId vector) : b_(b), pending_{vector} {
    while (!pending_.empty()) TakeNext();
  }

  // So few fp16 numbers times a weight can neither overflow nor vanish in fp32.
  bool MayHoist() const {
    const auto is_half = [&](NodeId id) { return b_[id].type == DType::kFp16 || b_[id].IsStatic(); };
    return numbers.size() == 1 && !vectors.empty() && vectors.size() <= 2 &&
           std::ranges::all_of(vectors, is_half);
  }

  std::vector<NodeId> vectors, numbers;

 private:
  void TakeNext() {
    const NodeId id = pending_.back();
    pending_.pop_back();
    const Node& node = b_[id];
    const bool is_own = b_.Uses(id) == 1 && !node.IsStatic();
    const NodeId source = node.operands.empty() ? id : node.operands[0];
    if (node.Is<View>() && !node.IsStatic() && node.type == DType::kFp32 && Same(b_[source].count, 1)) {
      numbers.push_back(source);
    } else if (node.Applies(ScalarOp::kToFloat) && b_[source].type == DType::kFp16) {
      // Another reader may share this cast, which is exact.
      (is_own ? pending_ : vectors).push_back(source);
    } else if (is_own && (node.Applies(ScalarOp::kMul) ||
                          (node.Applies(ScalarOp::kToFloat) && b_[source].type == DType::kFp32))) {
      pending_.insert(pending_.end(), node.operands.rbegin(), node.operands.rend());
    } else {
      vectors.push_back(id);
    }
  }

  const Rewriter& b_;
  std::vector<NodeId> pending_;
};

NodeId HoistFromVector(Rewriter& b, Node product) {
  if (!IsMatVec(b.program(), product) || product.type != DType::kFp32 || b.Uses(product.operands[0]) != 1 ||
      b[product.operands[1]].type != DType::kFp16)
    return b.Add(std::move(product));
  const Node spread = b[product.operands[0]];
  const Factors factors(b, spread.operands[0]);
  if (!factors.MayHoist()) return b.Add(std::move(product));
  std::vector<NodeId> wide;
  for (const NodeId id : factors.vectors)
    wide.push_back(b[id].type == DType::kFp32 ? id : b.Map(ScalarOp::kToFloat, DType::kFp32, {id}));
  const NodeId vector = wide.size() == 1 ? wide[0] : b.Map(ScalarOp::kMul, DType::kFp32, wide);
  product.operands[0] = b.Through(vector, spread.As<View>());
  return b.Map(ScalarOp::kMul, DType::kFp32, {b.Add(std::move(product)), factors.numbers[0]});
}

}  // namespace

Result<Program> HoistVectorScales(Program program, const PassContext& context) {
  // A cast in any other model was asked for, and must round.
  if (!program.overflow_fails ||
      std::ranges::none_of(program.nodes, [&](const Node& node) { return IsMatVec(program, node); }))
    return program;
  return Rewriter::Run(std::move(program), context.limits, HoistFromVector);
}

Result<Program> HoistScales(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits, Hoist);
}

}  // namespace tosavk::compiler
