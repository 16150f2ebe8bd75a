#include "compiler/emit/signature.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "compiler/ir/key.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {
namespace {

// Slices may take one in so many of the free offsets, where symbolic sizes need them too.
constexpr size_t kShareOfSlices = 4;

int64_t PlaceOf(const auto& items, const auto& item, auto... projection) {
  return std::ranges::find(items, item, projection...) - items.begin();
}

// As far as it decides which loads are whole vectors.
int64_t AlignmentOf(const Node& slice) {
  return std::gcd<int64_t>(slice.As<View>().offset.Pin(), 8 * kTensorAlignment / StorageBits(slice.type));
}

// The group's nodes and inputs, as a walk from its outputs meets them. Their ids would tell apart groups that
// differ only in which of their constants another has used first.
std::vector<NodeId> Walk(const Program& program, const Group& group) {
  std::vector<NodeId> order, pending(group.outputs.rbegin(), group.outputs.rend());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (std::ranges::contains(order, id)) continue;
    order.push_back(id);
    if (group.Reads(id)) continue;
    for (const NodeId operand : std::views::reverse(program[id].operands)) pending.push_back(operand);
  }
  return order;
}

}  // namespace

Parameters ParametersOf(const Program& program, const Group& group) {
  Parameters parameters;
  auto& [tensors, slices, checks, iterates] = parameters;
  for (const NodeId id : Walk(program, group)) {
    if (group.Reads(id)) {
      tensors.push_back(TensorOf(program, id));
    } else if (program[id].Is<ir::Iteration>()) {
      iterates = true;
    } else if (const View* view = program[id].If<View>()) {
      const Size& count = program[program[id].operands[0]].count;
      if (view->offset.IsFixed() && AlwaysBelow(view->Span(), count) && AlwaysAtMost(count, UINT32_MAX))
        slices.push_back(id);
    }
  }
  for (const NodeId id : group.outputs) {
    if (program[id].Is<ir::Check>()) {
      checks.push_back(id);
    } else {
      tensors.push_back(TensorOf(program, id));
    }
  }
  const auto tests_overflow = [&](NodeId id) { return program[id].tests_overflow; };
  if (!checks.empty() || WhenOf(program, group) != When::kAlways ||
      std::ranges::any_of(group.nodes, tests_overflow))
    tensors.push_back(TensorOfBuffer(program, program.status));
  if (const MutableBufferId predicate = program.FlagOf(program[group.first].predicate);
      predicate != kNoBuffer)
    tensors.push_back(TensorOfBuffer(program, predicate));
  const bool is_symbolic =
      std::ranges::any_of(group.nodes, [&](NodeId id) { return !program[id].count.IsFixed(); });
  slices.resize(std::min(slices.size(), parameters.FreeOffsets() / (is_symbolic ? kShareOfSlices : 1)));
  return parameters;
}

std::string SignatureOf(const EmitContext& context, const Group& group, const Parameters& parameters) {
  const Program& program = context.program;
  const auto& [tensors, slices, checks, iterates] = parameters;
  const std::vector<NodeId> order = Walk(program, group);

  Key key;
  key.Add(group.family, group.domain.outer, group.domain.length, group.domain.inner,
          PlaceOf(order, group.first), order.size(), group.outputs.size(), group.patch.rows,
          group.patch.stride);
  for (const auto& [first, patches, elements] : group.patch.outputs) key.Add(first, patches, elements);
  for (const NodeId id : order) {
    const Node& node = program[id];
    key.Add(group.Reads(id));
    if (group.Reads(id)) {
      key.Add(node.type, node.count, node.Is<Contraction>());
      continue;
    }
    if (std::ranges::find(slices, id) != slices.end()) {
      Node slice = node;
      std::get<View>(slice.op).offset = AlignmentOf(node);
      key.AddWork(slice);
    } else {
      key.AddWork(node);
    }
    for (const NodeId operand : node.operands) key.Add(PlaceOf(order, operand));
  }
  for (const NodeId id : group.outputs) key.Add(PlaceOf(order, id));
  const auto buffer = [&](TensorId tensor) { return context.ranges[tensor].buffer; };
  for (const TensorId tensor : tensors) {
    key.Add(PlaceOf(tensors, tensor),
            context.caps.addresses ? context.IsSlot(tensor) : PlaceOf(tensors, buffer(tensor), buffer));
  }
  return key.bytes + Print(group.config);
}

}  // namespace tosavk::compiler
