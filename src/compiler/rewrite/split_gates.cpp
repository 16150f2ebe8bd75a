// A recurrent step multiplies one matrix by its state, cuts the result into gates, and combines those element
// by element. The cut would end the kernel, since each gate's rows lie with other invocations. Here each gate
// becomes a reduction of its own rows instead, so that one kernel has all gates of an element, and finishes
// the step.
#include <algorithm>
#include <set>

#include "compiler/ir/builder.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

constexpr size_t kMostGates = 4, kLongestChain = 8;

bool IsProductInLoop(const Program& program, const Node& node) {
  return node.Is<ir::Reduce>() && node.operands.size() == 2 && Same(node.reduction()->domain.inner, 1) &&
         program.IsCountedLoop(node.predicate);
}

// Whether they are like views that share out the tensor, so that no sum is computed twice.
bool AreGates(const Program& program, const std::vector<NodeId>& readers, const Size& count) {
  if (readers.size() < 2 || readers.size() > kMostGates || !program[readers[0]].Is<View>()) return false;
  const std::vector<View::Axis>& axes = program[readers[0]].As<View>().axes;
  if (axes.empty() || axes.size() > 2 || !Same(axes.back().stride, 1) ||
      !Same(program[readers[0]].count * readers.size(), count))
    return false;
  const Size width = axes.back().size;
  if (axes.size() == 2 && !Same(axes[0].stride, width * readers.size())) return false;
  for (size_t gate = 0; gate < readers.size(); ++gate) {
    const auto takes_gate = [&](NodeId id) {
      return program[id].Is<View>() && program[id].As<View>() == View{axes, width * gate};
    };
    if (std::ranges::none_of(readers, takes_gate)) return false;
  }
  return true;
}

// The products whose results are cut into gates, and the maps between.
std::set<NodeId> FindGates(const Program& program) {
  const std::vector<std::vector<NodeId>> readers = program.Readers();
  std::set<NodeId> chains;
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    if (!IsProductInLoop(program, program[id])) continue;
    std::vector<NodeId> chain = {id};
    while (readers[chain.back()].size() == 1 && program[readers[chain.back()][0]].Is<ir::Map>() &&
           chain.size() < kLongestChain)
      chain.push_back(readers[chain.back()][0]);
    if (!AreGates(program, readers[chain.back()], program[id].count)) continue;
    chains.insert(chain.begin(), chain.end());
  }
  return chains;
}

// `id` through the view, with the nodes of `chains` computed only for those elements.
NodeId Take(Builder& b, NodeId id, const View& gate, const std::set<NodeId>& chains) {
  if (!chains.contains(id)) return b.Through(id, gate);
  Node node = b[id];
  node.count = gate.Count();
  if (auto* reduce = std::get_if<ir::Reduce>(&node.op)) {
    const Size length = reduce->domain.length;
    reduce->domain.outer = node.count;
    View rows{.offset = gate.offset * length};
    for (const View::Axis& axis : gate.axes) rows.axes.push_back({axis.size, axis.stride * length});
    rows.axes.push_back({length, 1});
    for (NodeId& operand : node.operands) operand = b.Through(operand, rows);
  } else {
    for (NodeId& operand : node.operands) operand = Take(b, operand, gate, chains);
  }
  b.scope.origin = node.origin;
  return b.Add(std::move(node));
}

}  // namespace

Result<Program> SplitGates(Program program, const PassContext& context) {
  if (std::ranges::none_of(program.nodes, [&](const Node& node) { return IsProductInLoop(program, node); }))
    return program;
  const std::set<NodeId> found = FindGates(program);
  if (found.empty()) return program;
  std::set<NodeId> chains;  // Those, in the new program.
  return Rewriter::Run(std::move(program), context.limits, [&](Rewriter& b, Node node) {
    if (node.Is<View>() && chains.contains(node.operands[0]))
      return Take(b, node.operands[0], node.As<View>(), chains);
    const NodeId id = b.Add(std::move(node));
    if (found.contains(b.old_id())) chains.insert(id);
    return id;
  });
}

}  // namespace tosavk::compiler
