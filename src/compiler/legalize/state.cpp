// A write to a variable is skipped if a check has failed, which is enough if all checks come before it. So
// checks move above the first write, with the nodes that they need. In a language model all of them can.
//
// A write that still comes before a check is undone at the end of a run that failed. For scatters in place,
// only their rows are kept for that; for any other write, a copy of the whole variable.
//
// An overflow can happen in any kernel, so it counts as a check at the very end, except for scatters in
// place: keeping their rows would slow each step of decoding. They only refuse to store what comes of an
// overflow.
#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/ir/builder.h"
#include "compiler/legalize/legalize.h"

namespace tosavk::compiler {
namespace {

bool WritesVariable(const Program& program, const Node& node) {
  return node.phase == Phase::kRun && node.WritesBuffer() &&
         program.mutable_buffers[node.buffer()].role == MutableBuffer::Role::kVariable;
}

// From `start` on: the checks that depend on no mutable buffer that is written from there on, and all that
// they need.
std::vector<bool> FindHoisted(const Program& program, NodeId start) {
  std::vector<bool> written(program.mutable_buffers.size()), may_move(program.nodes.size(), true);
  for (NodeId id = start; id < program.nodes.size(); ++id) {
    const Node& node = program[id];
    may_move[id] = node.predicate == kNoBuffer && !(node.Is<ir::Load>() && written[node.buffer()]) &&
                   std::ranges::all_of(node.operands, [&](NodeId operand) { return may_move[operand]; });
    if (node.WritesBuffer()) written[node.buffer()] = true;
  }
  std::vector<bool> hoisted(program.nodes.size());
  for (size_t id = hoisted.size(); id-- > start;) {
    if (program.nodes[id].Is<ir::Check>()) hoisted[id] = may_move[id];
    if (!hoisted[id]) continue;
    for (const NodeId operand : program.nodes[id].operands) hoisted[operand] = true;
  }
  return hoisted;
}

void HoistChecks(Program& program) {
  const auto write = std::ranges::find_if(program.nodes, [&](const Node& node) {
    return WritesVariable(program, node) && node.predicate == kNoBuffer;
  });
  const auto start = static_cast<NodeId>(write - program.nodes.begin());
  const std::vector<bool> hoisted = FindHoisted(program, start);
  std::vector<NodeId> order(program.nodes.size()), renamed(order.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin() + start, order.end(), [&](NodeId id) { return hoisted[id]; });
  std::vector<Node> nodes = std::exchange(program.nodes, {});
  for (const NodeId id : order) {
    renamed[id] = static_cast<NodeId>(program.nodes.size());
    for (NodeId& operand : nodes[id].operands) operand = renamed[operand];
    program.nodes.push_back(std::move(nodes[id]));
  }
}

class Protector {
 public:
  explicit Protector(const Program& program) : variables_(program.mutable_buffers.size()) {
    for (NodeId id = 0; id < program.nodes.size(); ++id) {
      if (program[id].Is<ir::Check>()) last_check_ = id;
    }
    for (NodeId id = 0; id < program.nodes.size(); ++id) {
      const Node& node = program[id];
      if (!WritesVariable(program, node)) continue;
      // A predicated write may be in a loop, before the checks of its next iteration.
      variables_[node.buffer()].is_copied |=
          node.predicate != kNoBuffer ||
          (node.Is<ir::Store>() && (id < last_check_ || program.overflow_fails));
    }
    last_ = static_cast<NodeId>(program.nodes.size() - 1);
  }

  NodeId Rewrite(Rewriter& b, Node node) {
    if (node.phase == Phase::kRun && !std::exchange(has_started_, true)) CopyVariables(b);
    const bool is_snapshot = node.Is<ir::Copy>() && node.alone && b[node.operands[0]].Is<ir::Load>();
    NodeId result = 0;
    if (const Variable* read = is_snapshot ? &variables_[b[node.operands[0]].buffer()] : nullptr;
        read && read->is_copied && !read->is_written && node.predicate == kNoBuffer) {
      result = read->copy;
    } else {
      if (WritesVariable(b.program(), node)) Protect(b, node);
      result = b.Add(std::move(node));
    }
    if (b.old_id() == last_) Undo(b);
    return result;
  }

 private:
  struct Variable {
    bool is_copied = false, is_written = false;
    NodeId copy = 0;
  };

  void CopyVariables(Builder& b) {
    for (MutableBufferId buffer = 0; buffer < variables_.size(); ++buffer) {
      if (!variables_[buffer].is_copied) continue;
      const NodeId copy = variables_[buffer].copy = b.Load(buffer);
      undo_.push_back({ir::Store{buffer}, b[copy].type, b[copy].count, {copy}});
    }
  }

  void Protect(Rewriter& b, Node& write) {
    Variable& variable = variables_[write.buffer()];
    variable.is_written = true;
    if (variable.is_copied) return;
    write.when = When::kUnlessFailed;
    if (b.old_id() > last_check_) return;
    // The indices may lie in a variable, which could be restored first.
    Node undo = write;
    undo.operands[1] = b.Copy(write.operands[1], /*alone=*/true);
    undo.operands[2] =
        b.Copy(b.Gather(write.operands[0], undo.operands[1], write.As<ir::Scatter>().domain), /*alone=*/true);
    undo_.push_back(std::move(undo));
  }

  void Undo(Builder& b) {
    b.scope = {};
    for (Node& node : std::views::reverse(undo_)) {
      node.when = When::kIfFailed;
      node.alone = true;
      b.Add(std::move(node));
    }
  }

  std::vector<Variable> variables_;  // By mutable buffer.
  std::vector<Node> undo_;           // In the order of the writes.
  NodeId last_check_ = 0, last_ = 0;
  bool has_started_ = false;
};

}  // namespace

Result<Program> ProtectState(Program program, const PassContext& context) {
  const auto writes = [&](const Node& node) { return WritesVariable(program, node); };
  if (program.status == kNoBuffer || std::ranges::none_of(program.nodes, writes)) return program;
  HoistChecks(program);
  Protector protector(program);
  return Rewriter::Run(std::move(program), context.limits,
                       [&](Rewriter& b, Node node) { return protector.Rewrite(b, std::move(node)); });
}

}  // namespace tosavk::compiler
