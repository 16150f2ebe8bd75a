#include "compiler/emit/signature.h"

#include <algorithm>

#include "compiler/ir/key.h"

namespace tosavk::compiler {
namespace {

int64_t PlaceOf(const auto& items, const auto& item, auto... projection) {
  return std::ranges::find(items, item, projection...) - items.begin();
}

}  // namespace

std::vector<TensorId> TensorsOf(const Program& program, const Group& group) {
  std::vector<TensorId> tensors;
  for (const NodeId id : group.inputs) tensors.push_back(TensorOf(program, id));
  for (const NodeId id : group.outputs) tensors.push_back(TensorOf(program, id));
  if (const CellId gate = program[group.first].gate; gate != kNoCell)
    tensors.push_back(TensorOfCell(program, gate));
  return tensors;
}

std::string SignatureOf(const EmitContext& context, const Group& group) {
  const Program& program = context.program;
  // Nodes are named by their order alone.
  const auto name = [&](NodeId id) -> int64_t {
    const auto input = std::ranges::lower_bound(group.inputs, id);
    if (input != group.inputs.end() && *input == id) return group.inputs.begin() - input - 1;
    return std::ranges::lower_bound(group.nodes, id) - group.nodes.begin();
  };
  const std::vector<TensorId> tensors = TensorsOf(program, group);
  const bool has_second = group.family == Group::Family::kAttention;

  Key key;
  key.Add(group.family, group.domain.outer, group.domain.length, group.domain.inner, name(group.first),
          has_second ? name(group.second) : 0, group.nodes.size(), group.inputs.size(), group.outputs.size());
  for (const NodeId id : group.inputs)
    key.Add(program[id].type, program[id].count, program[id].kind == Kind::kContract);
  for (const NodeId id : group.nodes) {
    key.AddWork(program[id]);
    for (const NodeId operand : program[id].operands) key.Add(name(operand));
  }
  for (const NodeId id : group.outputs) key.Add(name(id));
  const auto buffer = [&](TensorId tensor) { return context.ranges[tensor].buffer; };
  for (const TensorId tensor : tensors) {
    key.Add(PlaceOf(tensors, tensor),
            context.caps.addresses ? context.IsSlot(tensor) : PlaceOf(tensors, buffer(tensor), buffer));
  }
  return std::move(key.bytes);
}

}  // namespace tosavk::compiler
