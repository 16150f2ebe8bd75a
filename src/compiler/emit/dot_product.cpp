#include "compiler/emit/dot_product.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/result.h"
#include "compiler/emit/bytes.h"

namespace tosavk::compiler {
namespace {

using Terms = std::span<const Scalar>;

// Fewer terms do not repay a scale of their own.
constexpr size_t kShortestBlock = 8;

bool IsCode(const Program& program, const Node& node) {
  return node.Applies(ScalarOp::kToFloat) && program[node.operands[0]].type == DType::kInt8;
}

class Multiplier {
 public:
  Multiplier(Hook& hook, const Program& program) : hook_(hook), code_(hook.code), program_(program) {}

  bool IsScaledCode(NodeId id) const {
    const Node& node = program_[id];
    if (!hook_.Computes(id)) return false;
    if (node.Is<View, ir::Gather>()) return IsScaledCode(node.operands[0]);
    // A model that was converted to FP16 never asked for its weights to be rounded.
    if (!node.rematerialized || (node.rounded && !program_.overflow_fails)) return false;
    using enum ScalarOp;
    const auto applies = [&](ScalarOp op) { return node.Applies(op); };
    return IsCode(program_, node) || (std::ranges::any_of(std::array{kToFloat, kMul, kAdd, kSub}, applies) &&
                                      IsScaledCode(node.operands[0]));
  }

  std::string Factored(Terms vector, NodeId id, const Elements& elements) {
    const Node& node = program_[id];
    const NodeId inner = node.operands[0];
    if (node.Is<View, ir::Gather>()) return Factored(vector, inner, hook_.SourcesOf(id, elements));
    if (IsCode(program_, node)) return WithCodes(vector, id, elements);
    if (node.Applies(ScalarOp::kToFloat)) return Factored(vector, inner, elements);
    const Scalars others = hook_.Evaluate(node.operands[1], elements);
    const auto is_same = [&](const Scalar& x) {
      return x.code == others[0].code && x.shift == others[0].shift;
    };
    if (!std::ranges::all_of(others, is_same)) return InHalves(vector, id, elements);
    const std::string sum = Factored(vector, inner, elements), other = ValueOf(code_, others[0]);
    if (node.Applies(ScalarOp::kMul)) return code_.Let("float", Format("op_mul({}, {})", sum, other));
    return WithOffset(sum, node.Applies(ScalarOp::kSub) ? "-" + other : other, vector);
  }

  std::string Plain(Terms vector, const Scalars& weights) {
    std::string sum;
    for (size_t i = 0; i < weights.size(); ++i) {
      const std::string x = ValueOf(code_, vector[i]), w = ValueOf(code_, weights[i]);
      sum = code_.Let("float",
                      i == 0 ? Format("op_mul({}, {})", x, w) : Format("add_product({}, {}, {})", sum, x, w));
    }
    return sum;
  }

 private:
  std::string WithOffset(const std::string& sum, const std::string& offset, Terms vector) {
    return code_.Let("float", Format("add_product({}, {}, {})", sum, offset, SumOf(code_, vector)));
  }

  std::string InHalves(Terms vector, NodeId id, const Elements& elements) {
    const auto half = std::ssize(elements) / 2;
    if (elements.size() < 2 * kShortestBlock) return Plain(vector, hook_.Evaluate(id, elements));
    const std::string first = Factored(vector.first(half), id, {elements.begin(), elements.begin() + half});
    const std::string second = Factored(vector.subspan(half), id, {elements.begin() + half, elements.end()});
    return code_.Let("float", Format("op_add({}, {})", first, second));
  }

  // The bias is at most nine times the greatest code. That costs a few of the 13 bits that FP32 can spare.
  std::string WithCodes(Terms vector, NodeId id, const Elements& elements) {
    const NodeId source = program_[id].operands[0];
    Scalars codes = hook_.Evaluate(source, elements);
    const auto is_alike = [&](const Scalar& x) {
      return x.form == Scalar::Form::kWord && x.may_be_set == codes[0].may_be_set;
    };
    if (!std::ranges::all_of(codes, is_alike)) return Plain(vector, hook_.Evaluate(id, elements));
    int bias = 0;
    for (Scalar& code : codes) {
      BiasedByte biased = ToBiasedFloat(code_, code);
      bias = biased.bias;
      code = {DType::kFp32, std::move(biased.code)};
    }
    return WithOffset(Plain(vector, codes), Format("-{}.0", bias), vector);
  }

  Hook& hook_;
  Code& code_;
  const Program& program_;
};

}  // namespace

std::string SumOf(Code& code, std::span<const Scalar> terms) {
  if (terms.size() == 1) return ValueOf(code, terms[0]);
  const std::string first = SumOf(code, terms.first(terms.size() / 2));
  return code.Let("float", Format("op_add({}, {})", first, SumOf(code, terms.subspan(terms.size() / 2))));
}

// Codes times FP16 numbers neither overflow nor vanish in FP32.
bool FactorsScales(Hook& hook, const Program& program, NodeId product) {
  const NodeId matrix = program[product].operands[1];
  return program[matrix].type == DType::kFp16 && Multiplier(hook, program).IsScaledCode(matrix);
}

std::string DotProduct(Hook& hook, const Program& program, NodeId product, const Elements& elements) {
  const Scalars vector = hook.Evaluate(program[product].operands[0], elements);
  const NodeId matrix = program[product].operands[1];
  Multiplier multiplier(hook, program);
  return FactorsScales(hook, program, product) ? multiplier.Factored(vector, matrix, elements)
                                               : multiplier.Plain(vector, hook.Evaluate(matrix, elements));
}

}  // namespace tosavk::compiler
