#include "compiler/lower/checks.h"

#include "base/result.h"
#include "tosa/checks.h"
#include "tosa/operators.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;

// Control characters are escaped as Quote does it, but quotation marks are the sentence's own.
std::string AsSentence(std::string_view text) {
  const std::string quoted = Format("{:?}", text);
  std::string sentence;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] == '\\' && quoted[++i] != '"') sentence += '\\';
    sentence += quoted[i];
  }
  return sentence;
}

}  // namespace

void Checks::Add(const tosa::Operator& op, const Call& call) {
  if (op.op == Op::kIntDiv) {
    if (bounds_.Of(call.in[1].node).Contains(0))
      Require(call.in[1].node, 1, UINT32_MAX, op, "integer division by zero");
  } else if (op.op == Op::kGather || op.op == Op::kScatter) {
    const Size rows = call.in[0].shape[1];
    if (bounds_.AreBelow(call.in[1].node, rows)) return;
    Require(call.in[1].node, 0, rows, op, "an index is out of range");
  }
}

bool Checks::OnlyChecks(const Call& call) {
  return call.op == Op::kIntDiv && bounds_.Of(call.in[1].node).Within(0, 1);
}

void Checks::Require(NodeId value, int32_t first, const Size& count, const tosa::Operator& op,
                     std::string_view cause) {
  // Each element is tested once, in the order in which it is computed, so that the test joins that kernel.
  if (const View* view = b_[value].If<View>()) value = b_.Through(b_[value].operands[0], view->Distinct());
  NodeId fails = b_.Map({ScalarOp::kOutside, {first}}, DType::kBool, {value, b_.Int(count)});
  if (b_[fails].Is<View>()) fails = b_[fails].operands[0];
  // Constants are tested at load. The verdict counts only in a run that reaches the operator.
  if (b_[fails].IsStatic()) fails = b_.Reduce(Combiner::kAny, DType::kBool, {fails}, {1, b_[fails].count, 1});
  if (!checked_.emplace(fails, b_.scope.predicate).second) return;
  const uint32_t number = b_.AddFailure(Message(op, cause));
  b_.Add({ir::Check{b_.program().status, number}, DType::kInt32, b_[fails].count, {fails}});
}

std::string Checks::Message(const tosa::Operator& op, std::string_view cause) const {
  if (op.location.starts_with(tosa::kCauseMark))
    return AsSentence(std::string_view(op.location).substr(tosa::kCauseMark.size()));
  const std::string_view name = tosa::Info(op.op).name;
  return op.location.empty() ? Format("{} {}: {}", name, Quote(graph_.values[op.outputs[0]].name), cause)
                             : Format("{} at {}: {}", name, Quote(op.location), cause);
}

}  // namespace tosavk::compiler
