#include "compiler/group/join_checks.h"

#include <algorithm>
#include <map>

namespace tosavk::compiler {
namespace {

// It can run at any time before the writes to variables.
bool OnlyChecksInputs(const Program& program, const Group& group) {
  const auto is_given = [&](NodeId id) {
    const Node& node = program[id];
    return node.IsStatic() || (node.Is<ir::Load>() &&
                               program.mutable_buffers[node.buffer()].role == MutableBuffer::Role::kInput);
  };
  return std::ranges::all_of(group.outputs, [&](NodeId id) { return program[id].Is<ir::Check>(); }) &&
         std::ranges::all_of(group.inputs, is_given);
}

bool MayShare(const Program& program, const Group& group) {
  const Node& first = program[group.first];
  const auto is_special = [&](NodeId id) { return program[id].alone || program[id].Is<ir::SerialReduce>(); };
  return group.family == Group::Family::kPointwise && first.phase == Phase::kRun &&
         first.predicate == kNoBuffer && std::ranges::none_of(group.nodes, is_special);
}

}  // namespace

void JoinChecks(const Program& program, size_t max_tensors, std::vector<Group>& groups) {
  const auto count = [&](const Group& group) { return program[group.outputs[0]].count.id(); };
  const auto early =
      std::ranges::subrange(groups.begin(), std::ranges::find_if(groups, [&](const Group& group) {
                              return WhenOf(program, group) != When::kAlways;
                            }));
  // For each count, the first group that runs in any case; or else the first that only checks.
  std::map<Size::Id, Group*> hosts;
  for (const bool only_checks : {false, true}) {
    for (Group& group : early) {
      if (!MayShare(program, group) || OnlyChecksInputs(program, group) != only_checks) continue;
      const auto [entry, is_first] = hosts.try_emplace(count(group), &group);
      if (is_first || !only_checks) continue;
      Group joined = United(*entry->second, group);
      if (joined.inputs.size() + joined.outputs.size() > max_tensors) {
        entry->second = &group;
      } else {
        *entry->second = std::move(joined);
        group.nodes.clear();
      }
    }
  }
  if (std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); }) == 0) return;
  // A check may have moved above the group that makes its constant.
  std::ranges::stable_partition(groups, [&](const Group& group) { return program[group.first].IsStatic(); });
}

}  // namespace tosavk::compiler
