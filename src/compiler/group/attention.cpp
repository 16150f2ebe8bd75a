#include "compiler/group/attention.h"

#include <algorithm>
#include <set>

namespace tosavk::compiler {
namespace {

using Family = Group::Family;

// Whether the row group asks for each element of `value` only at that same element.
bool ReadsInPlace(const Program& program, const Group& row, NodeId value) {
  std::set<NodeId> derived = {value};
  for (const NodeId id : row.nodes) {
    const Node& node = program[id];
    if (std::ranges::none_of(node.operands, [&](NodeId operand) { return derived.contains(operand); }))
      continue;
    if (node.Is<ir::Map>()) derived.insert(id);
    if (!node.Is<ir::Map, ir::Reduce>()) return false;
  }
  return true;
}

bool Chains(const Program& program, const Group& scores, const Group& row, const Group& context) {
  const Contraction &first = program[scores.first].As<Contraction>(),
                    &second = program[context.first].As<Contraction>();
  const NodeId weights = row.outputs[0];
  const auto uses = [&](NodeId id) { return std::ranges::count(program[id].operands, weights); };
  const bool shapes = row.domain == Domain{first.batch * first.m, first.n, 1} &&
                      second.batch == first.batch && second.m == first.m && second.k == first.n &&
                      !second.a_transposed && first.splits == 1 && second.splits == 1;
  return shapes && program[context.first].operands[0] == weights && uses(context.first) == 1 &&
         std::ranges::count_if(context.nodes, uses) == 1 &&
         program[scores.first].gate == program[context.first].gate &&
         program[scores.first].phase == program[context.first].phase &&
         ReadsInPlace(program, row, scores.outputs[0]);
}

Group Join(const Group& scores, const Group& row, const Group& context) {
  std::set<NodeId> nodes, inputs;
  for (const Group* part : {&scores, &row, &context}) {
    nodes.insert(part->nodes.begin(), part->nodes.end());
    inputs.insert(part->inputs.begin(), part->inputs.end());
  }
  inputs.erase(scores.outputs[0]);
  inputs.erase(row.outputs[0]);
  return {.family = Family::kAttention,
          .domain = row.domain,
          .first = scores.first,
          .second = context.first,
          .nodes = {nodes.begin(), nodes.end()},
          .inputs = {inputs.begin(), inputs.end()},
          .outputs = context.outputs};
}

}  // namespace

void MergeAttention(const Program& program, const FusionContext& context, std::vector<Group>& groups) {
  std::vector<std::vector<size_t>> readers(program.nodes.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const NodeId input : groups[i].inputs) readers[input].push_back(i);
  }
  const auto only_reader = [&](const Group& group, Family family) -> Group* {
    if (group.outputs.size() != 1 || readers[group.outputs[0]].size() != 1) return nullptr;
    Group& reader = groups[readers[group.outputs[0]][0]];
    return reader.family == family ? &reader : nullptr;
  };
  for (Group& scores : groups) {
    Group* row = scores.family == Family::kProduct ? only_reader(scores, Family::kRow) : nullptr;
    Group* result = row ? only_reader(*row, Family::kProduct) : nullptr;
    if (!result || !Chains(program, scores, *row, *result)) continue;
    Group joined = Join(scores, *row, *result);
    const auto cycles = [&](const Group& group) { return context.Cycles(program, group); };
    if (joined.inputs.size() + joined.outputs.size() > context.max_tensors ||
        cycles(joined) > cycles(scores) + cycles(*row) + cycles(*result))
      continue;
    *result = std::move(joined);
    scores.nodes.clear();
    row->nodes.clear();
  }
  std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); });
}

}  // namespace tosavk::compiler
