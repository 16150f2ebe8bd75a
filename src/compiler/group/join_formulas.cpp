#include "compiler/group/join_formulas.h"

#include <algorithm>
#include <set>

namespace tosavk::compiler {
namespace {

// NVIDIA's compile time grows with the square of a kernel's instructions, and is about a second at this many.
constexpr int64_t kMostInstructions = 3072;
constexpr size_t kMostNodes = 1024;

bool IsTooLong(const Program& program, const Group& first, const Group& second) {
  int64_t instructions = 0;
  for (const Group* group : {&first, &second}) {
    for (const NodeId id : group->nodes) {
      if (program[id].Is<ir::Map>()) instructions += Info(program[id].As<ir::Map>().op).instructions;
    }
  }
  return instructions > kMostInstructions || first.nodes.size() + second.nodes.size() > kMostNodes;
}

// Its work may move past that of a neighbour.
bool IsFormula(const Program& program, const Group& group) {
  return group.family == Group::Family::kPointwise && std::ranges::none_of(group.nodes, [&](NodeId id) {
           const Node& node = program[id];
           return node.alone || node.Is<ir::SerialReduce, ir::Copy>() ||
                  (node.Is<ir::Store>() &&
                   program.mutable_buffers[node.buffer()].role != MutableBuffer::Role::kOutput);
         });
}

bool Continues(const Program& program, const Group& first, const Group& second) {
  const Node &a = program[first.outputs[0]], &b = program[second.outputs[0]];
  if (!Same(a.count, b.count) || a.phase != b.phase || a.predicate != b.predicate) return false;
  std::set<NodeId> derived(first.outputs.begin(), first.outputs.end());
  for (const NodeId id : second.nodes) {
    if (std::ranges::none_of(program[id].operands, [&](NodeId operand) { return derived.contains(operand); }))
      continue;
    if (!program[id].Is<ir::Map, ir::Store, ir::Check>()) return false;
    derived.insert(id);
  }
  return derived.size() > first.outputs.size();
}

}  // namespace

void JoinFormulas(const Program& program, size_t max_tensors, std::vector<Group>& groups) {
  std::vector<size_t> last_reader(program.nodes.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const NodeId input : groups[i].inputs) last_reader[input] = i;
  }
  for (size_t first = 0; first < groups.size(); ++first) {
    if (!IsFormula(program, groups[first])) continue;
    // A longer run may need fewer tensors than a shorter one.
    Group run = groups[first];
    for (size_t i = first + 1; i < groups.size(); ++i) {
      if (!IsFormula(program, groups[i]) || !Continues(program, run, groups[i]) ||
          IsTooLong(program, run, groups[i]))
        break;
      run = United(std::move(run), groups[i]);

      std::erase_if(run.outputs,
                    [&](NodeId id) { return last_reader[id] <= i && !program[id].WritesBuffer(); });
      if (run.inputs.size() + run.outputs.size() > max_tensors) continue;
      for (; first < i; ++first) groups[first].nodes.clear();
      groups[i] = run;
    }
  }
  std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); });
}

}  // namespace tosavk::compiler
