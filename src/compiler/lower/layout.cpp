// Operators that move elements.
#include <algorithm>
#include <numeric>

#include "compiler/lower/operators.h"

namespace tosavk::compiler {

namespace {

// Where an element lies in the tensor behind its views, at the typical sizes.
int64_t StoredOffset(const Builder& b, NodeId id, int64_t element) {
  constexpr int kMaxDepth = 4;
  for (int depth = 0; depth < kMaxDepth && b[id].Is<View>(); ++depth, id = b[id].operands[0])
    element = b[id].As<View>().TypicalOffsetOf(element);
  return element;
}

}  // namespace

StoredOrder::StoredOrder(const Builder& b, const Operand& operand, int axis)
    : order_(operand.shape.size()), axis_(axis) {
  if (order_.empty()) return;
  std::iota(order_.begin(), order_.end(), 0);
  std::vector<int64_t> steps;
  for (const Size& step : DenseStrides(operand.shape)) steps.push_back(step.Typical());
  const int64_t start = StoredOffset(b, operand.node, 0);
  // An axis that repeats or has size 1 has no stride of its own. It goes with the next, so that it stays a
  // neighbour.
  std::vector<int64_t> strides(order_.size() + 1);
  for (size_t i = order_.size(); i-- > 0;) {
    if (operand.shape[i].Typical() > 1)
      strides[i] = std::abs(StoredOffset(b, operand.node, steps[i]) - start);
    if (strides[i] == 0) strides[i] = strides[i + 1];
  }
  // An axis that is cut up in storage has no place in that order.
  const int64_t length = operand.shape[axis].Typical(),
                last = StoredOffset(b, operand.node, (length - 1) * steps[axis]);
  if (std::abs(last - start) != (length - 1) * strides[axis]) return;
  std::ranges::stable_sort(order_, std::greater(), [&](int i) { return strides[i]; });
}

Domain StoredOrder::DomainOf(const Sizes& shape) const {
  Domain domain{.length = shape[axis_]};
  Size* side = &domain.outer;
  for (const int axis : order_) {
    if (axis == axis_) {
      side = &domain.inner;
    } else {
      *side *= shape[axis];
    }
  }
  return domain;
}

NodeId StoredOrder::Enter(Builder& b, const Operand& operand) const {
  return b.Transpose(operand.node, operand.shape, order_);
}

NodeId StoredOrder::Leave(Builder& b, NodeId result, const Sizes& shape) const {
  Sizes stored;
  std::vector<int> inverse(order_.size());
  for (const int axis : order_) {
    inverse[axis] = static_cast<int>(stored.size());
    stored.push_back(shape[axis]);
  }
  return b.Transpose(result, stored, inverse);
}

NodeId LowerConcat(Builder& b, const Call& call) {
  const StoredOrder order(b, call.in[0], call.attributes.axis);
  std::vector<NodeId> operands;
  for (const Operand& operand : call.in) operands.push_back(order.Enter(b, operand));
  return order.Leave(b, b.Concat(std::move(operands), order.DomainOf(call.shape).outer), call.shape);
}

NodeId LowerPad(Builder& b, const Call& call) {
  const Sizes& amounts = call.in[1].values;
  std::vector<PadAxis> padding;
  for (size_t i = 0; i < call.shape.size(); ++i) {
    padding.push_back({call.in[0].shape[i], amounts[2 * i], amounts[2 * i + 1]});
  }
  return b.Pad(call.in[0].node, padding, call.in[2].node);
}

NodeId LowerView(Builder& b, const Call& call) {
  const Operand& x = call.in[0];
  if (call.op == tosa::Op::kTranspose) return b.Transpose(x.node, x.shape, call.attributes.perms);
  View view = View::Dense(x.shape);
  if (call.op == tosa::Op::kReverse) view.axes[call.attributes.axis].reversed = true;
  for (size_t i = x.shape.size(); i-- > 0;) {
    if (call.op == tosa::Op::kSlice) {
      view.axes[i].size = call.shape[i];
      view.offset += call.in[1].values[i] * view.axes[i].stride;
    } else if (call.op == tosa::Op::kTile) {
      view.axes.insert(view.axes.begin() + static_cast<ptrdiff_t>(i), {call.in[1].values[i], 0});
    }
  }
  return b.Through(x.node, view);
}

NodeId LowerGather(Builder& b, const Call& call) {
  const Sizes& shape = call.in[0].shape;
  return b.Gather(call.in[0].node, call.in[1].node, {shape[0], shape[1], shape[2]});
}

NodeId LowerScatter(Builder& b, const Call& call) {
  return b.Add({.op = ir::Scatter{{call.shape[0], call.shape[1], call.shape[2]}},
                .type = call.type,
                .count = Product(call.shape),
                .operands = {call.in[0].node, call.in[1].node, call.in[2].node},
                .alone = true});
}

}  // namespace tosavk::compiler
