// A norm of one vector is a kernel of one workgroup, which the whole device waits for. If only a product with
// a matrix reads it, each row of that product can compute the norm for itself, in the same kernel. All rows
// do so with the same operators in the same order, so the vector still has one value.
#include <map>
#include <set>

#include "compiler/cost/model.h"
#include "compiler/ir/builder.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

// Enough for a layer norm, and few enough that the product's kernel has room for them. The steps of
// an exact mean and root come on top, but are taken once for the whole vector.
constexpr size_t kMostLongNodes = 24, kMostNodes = 64, kMostTensors = 4;

// What a vector is made of, back to the terms of its reductions.
class Norm {
 public:
  Norm(const Rewriter& b, NodeId vector) : b_(b), length_(b[vector].count) {
    // Later nodes first, so that each is met after all its readers.
    for (std::map<NodeId, uint32_t, std::greater<>> reads = {{vector, 1}}; !reads.empty();) {
      const auto [id, count] = *reads.begin();
      reads.erase(reads.begin());
      if (count != b.Uses(id) || !IsPart(b[id]) || nodes_.size() == kMostNodes ||
          long_nodes_ == kMostLongNodes) {
        tensors_ += b.LiteralOf(id) ? 0 : 1;
        continue;
      }
      nodes_.insert(id);
      long_nodes_ += Same(b[id].count, 1) ? 0 : 1;
      for (const NodeId operand : b[id].operands) ++reads[operand];
    }
  }

  bool IsOne() const {
    return tensors_ <= kMostTensors &&
           std::ranges::any_of(nodes_, [&](NodeId id) { return b_[id].Is<ir::Reduce>(); });
  }
  const std::set<NodeId>& nodes() const { return nodes_; }

 private:
  bool IsPart(const Node& node) const {
    if (node.IsStatic() || node.predicate != b_.scope.predicate) return false;
    if (node.Is<ir::Reduce>())
      return node.reduction()->domain == Domain{1, length_, 1} && node.operands.size() == 1;
    if (node.Is<View>()) return Same(b_[node.operands[0]].count, 1) && Same(node.count, length_);
    return node.Is<ir::Map>();
  }

  const Rewriter& b_;
  const Size length_;
  std::set<NodeId> nodes_;
  size_t tensors_ = 0, long_nodes_ = 0;
};

// Gives the new nodes, of which the last is the vector once for each row.
std::set<NodeId> RepeatForRows(Builder& b, const std::set<NodeId>& nodes, const Domain& domain,
                               NodeId& last) {
  const Size rows = domain.outer;
  std::map<NodeId, NodeId> repeated;
  std::set<NodeId> made;
  const std::string_view origin = b.scope.origin;
  for (const NodeId id : nodes) {
    Node node = b[id];
    b.scope.origin = node.origin;
    for (NodeId& operand : node.operands) {
      const Size count = b[operand].count;
      operand =
          repeated.contains(operand) ? repeated[operand] : b.Broadcast(operand, {1, count}, {rows, count});
    }
    if (auto* reduce = std::get_if<ir::Reduce>(&node.op)) reduce->domain = domain;
    if (node.Is<View>()) node.op = View::Broadcast({rows, 1}, {rows, domain.length}).Canonical();
    node.count *= rows;
    made.insert(last = repeated[id] = b.Add(std::move(node)));
  }
  b.scope.origin = origin;
  return made;
}

// Of a row kernel that computes `members`, the last of which it stores, with the views and weights behind
// them.
double Cycles(const Program& program, std::set<NodeId> members, const Domain& domain, CostModel& costs) {
  std::set<NodeId> inputs;
  const NodeId result = *members.rbegin();
  for (std::vector<NodeId> pending(members.begin(), members.end()); !pending.empty();) {
    const Node& node = program[pending.back()];
    pending.pop_back();
    for (const NodeId operand : node.operands) {
      if (members.contains(operand)) continue;
      const Node& source = program[operand];
      const bool is_inline =
          source.rematerialized || source.Is<View, ir::Pad, ir::Literal, ir::Iota, ir::SymbolicSize>();
      (is_inline ? members : inputs).insert(operand);
      if (is_inline) pending.push_back(operand);
    }
  }
  const Group group{.family = Group::Family::kRow,
                    .domain = domain,
                    .first = result,
                    .nodes = {members.begin(), members.end()},
                    .inputs = {inputs.begin(), inputs.end()},
                    .outputs = {result}};
  return costs.Choose(WorkloadOf(program, group, /*may_split=*/true)).cycles;
}

bool IsProduct(const Node& node) {
  return node.Is<ir::Reduce>() && node.operands.size() == 2 && !node.IsStatic();
}

NodeId Absorb(Rewriter& b, Node product, CostModel& costs) {
  if (!IsProduct(product)) return b.Add(std::move(product));
  const NodeId apart = b.Add(product);
  const Domain domain = product.reduction()->domain;
  const Node spread = b[product.operands[0]];
  const View each_row = View::Broadcast({1, domain.length}, {domain.outer, domain.length}).Canonical();
  if (!Same(domain.inner, 1) || Same(domain.outer, 1) || !spread.Is<View>() ||
      spread.As<View>() != each_row || b.Uses(product.operands[0]) != 1 ||
      !Same(b[spread.operands[0]].count, domain.length))
    return apart;
  const Norm norm(b, spread.operands[0]);
  if (!norm.IsOne()) return apart;

  std::set<NodeId> members = RepeatForRows(b, norm.nodes(), domain, product.operands[0]);
  const NodeId joined = *members.insert(b.Add(std::move(product))).first;
  const double before = Cycles(b.program(), norm.nodes(), {1, domain.length, 1}, costs) +
                        Cycles(b.program(), {apart}, domain, costs);
  return Cycles(b.program(), std::move(members), domain, costs) < before ? joined : apart;
}

}  // namespace

Result<Program> AbsorbNorms(Program program, const PassContext& context) {
  if (std::ranges::none_of(program.nodes, IsProduct)) return program;
  return Rewriter::Run(std::move(program), context.limits,
                       [&](Rewriter& b, Node node) { return Absorb(b, std::move(node), context.costs); });
}

}  // namespace tosavk::compiler
