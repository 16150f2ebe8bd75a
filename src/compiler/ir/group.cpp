#include "compiler/ir/group.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace tosavk::compiler {

int64_t TermsPerIteration(int64_t length) {
  if (length <= kLongestUnrolledSerial) return length;
  // An iteration should take one row of a square window, whose loads the windows beside it share.
  const auto side = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
  if (side * side == length && side <= 2 * kLongestUnrolledSerial) return side;
  int64_t terms = kLongestUnrolledSerial / 2;
  while (length % terms != 0) --terms;
  return terms;
}

bool Group::Computes(NodeId id) const { return std::ranges::binary_search(nodes, id); }

bool Group::Reads(NodeId id) const { return std::ranges::binary_search(inputs, id); }

bool IsMatVec(const Program& program, const Node& node) {
  constexpr int64_t kLongestRow = 1 << 15;  // A longer one is better split between workgroups.
  if (!node.Is<ir::Reduce>() || node.operands.size() != 2 || node.IsStatic() || !IsFloat(node.type))
    return false;
  const auto& [outer, length, inner] = node.reduction()->domain;
  const View* spread = program[node.operands[0]].If<View>();
  return outer.IsFixed() && length.IsFixed() && length <= kLongestRow && Same(inner, 1) && spread &&
         std::ranges::any_of(spread->axes, &View::Axis::Repeats);
}

Group United(Group host, const Group& guest) {
  for (const auto list : {&Group::nodes, &Group::inputs, &Group::outputs}) {
    std::vector<NodeId> both;
    std::ranges::set_union(host.*list, guest.*list, std::back_inserter(both));
    host.*list = std::move(both);
  }
  std::erase_if(host.inputs, [&](NodeId id) { return host.Computes(id); });
  return host;
}

When WhenOf(const Program& program, const Group& group) {
  When when = When::kAlways;
  for (const NodeId id : group.outputs) when = std::max(when, program[id].when);
  return when;
}

NodeId ScoresOf(const Program& program, const Group& group) {
  return *std::ranges::find_if(group.nodes, [&](NodeId id) { return program[id].Is<ir::Scores>(); });
}

std::vector<std::vector<NodeId>> ReductionRounds(const Program& program, const Group& group) {
  std::vector<std::vector<NodeId>> rounds;
  std::vector<size_t> waits;  // For each of the group's nodes so far.
  for (const NodeId id : group.nodes) {
    size_t round = 0;
    for (const NodeId operand : program[id].operands) {
      const auto place = std::ranges::lower_bound(group.nodes, operand);
      if (*place == operand) round = std::max(round, waits[place - group.nodes.begin()]);
    }
    const bool reduces = program[id].Is<ir::Reduce>();
    waits.push_back(round + (reduces ? 1 : 0));
    if (!reduces) continue;
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round].push_back(id);
  }
  return rounds;
}

}  // namespace tosavk::compiler
