// The builder does maps in the order in which their operands are stored. Where a row is spread over that
// order, as a group of channels is, the result of one reduction would then have to be stored before the next
// could start.
#include "compiler/ir/builder.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

constexpr int kMaxDepth = 4;

class Raiser {
 public:
  Raiser(Builder& b, View view, const Domain& d)
      : b_(b),
        view_(std::move(view)),
        spread_(View::Broadcast({d.outer, 1, d.inner}, {d.outer, d.length, d.inner}).Canonical()) {}

  // `id` through the view, if it is made by maps from something that has one value for each row.
  std::optional<NodeId> Raise(NodeId id, int depth = 0) {
    Node node = b_[id];
    if (node.IsStatic() || node.predicate != b_.scope.predicate) return std::nullopt;
    if (node.Is<View>()) {
      const NodeId raised = b_.Through(id, view_);
      return b_[raised].Is<View>() && b_[raised].As<View>() == spread_ ? std::optional(raised) : std::nullopt;
    }
    if (!node.Is<ir::Map>() || depth == kMaxDepth) return std::nullopt;
    bool found = false;
    for (NodeId& operand : node.operands) {
      const std::optional<NodeId> raised = Raise(operand, depth + 1);
      found |= raised.has_value();
      operand = raised ? *raised : b_.Through(operand, view_);
    }
    return found ? std::optional(b_.Add(std::move(node))) : std::nullopt;
  }

 private:
  Builder& b_;
  const View view_, spread_;
};

NodeId RaiseView(Rewriter& b, Node node) {
  if (!node.Is<ir::Reduce>() || node.operands.size() != 1) return b.Add(std::move(node));
  const Node terms = b[node.operands[0]];
  if (terms.Is<View>() && terms.As<View>().Inverse(b[terms.operands[0]].count) &&
      b.Uses(terms.operands[0]) == 1) {
    node.operands[0] = Raiser(b, terms.As<View>(), node.reduction()->domain)
                           .Raise(terms.operands[0])
                           .value_or(node.operands[0]);
  }
  return b.Add(std::move(node));
}

}  // namespace

Result<Program> RaiseViews(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits, RaiseView);
}

}  // namespace tosavk::compiler
