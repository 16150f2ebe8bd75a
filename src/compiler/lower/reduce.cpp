// Reductions along one axis.
#include "compiler/lower/operators.h"

namespace tosavk::compiler {
namespace {

Combiner CombinerOf(const Call& call) {
  switch (call.op) {
    case tosa::Op::kReduceAll: return Combiner::kAll;
    case tosa::Op::kReduceAny: return Combiner::kAny;
    case tosa::Op::kReduceMax: return WithNanMode(Combiner::kMax, call);
    case tosa::Op::kReduceMin: return WithNanMode(Combiner::kMin, call);
    case tosa::Op::kReduceProduct: return Combiner::kProduct;
    default: return Combiner::kSum;
  }
}

// Cuts the other axes of a reordered tensor where its storage does, so that it can be reduced as it lies.
void CutAsStored(const Builder& b, Operand& x, int& axis) {
  const View* stored = b[x.node].If<View>();
  const std::optional<View> view = stored ? Compose(View::Dense(x.shape), *stored) : std::nullopt;
  if (!view || view->axes.size() == x.shape.size()) return;
  const Size inner = DenseStrides(x.shape)[axis];
  Sizes shape;
  for (const View::Axis& cut : view->axes) shape.push_back(cut.size);
  const Sizes strides = DenseStrides(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (!Same(strides[i], inner) || !Same(shape[i], x.shape[axis])) continue;
    axis = static_cast<int>(i);
    x.shape = std::move(shape);
    return;
  }
}

}  // namespace

Combiner WithNanMode(Combiner combiner, const Call& call) {
  if (!IsFloat(call.in[0].type) || call.attributes.nan_mode != tosa::NanMode::kIgnore) return combiner;
  return combiner == Combiner::kMax ? Combiner::kMaxNumber : Combiner::kMinNumber;
}

NodeId LowerReduce(Builder& b, const Call& call) {
  Operand x = call.in[0];
  int axis = call.attributes.axis;
  CutAsStored(b, x, axis);
  const StoredOrder order(b, x, axis);
  const NodeId result = b.Reduce(CombinerOf(call), call.type, {order.Enter(b, x)}, order.DomainOf(x.shape));
  x.shape[axis] = 1;
  return order.Leave(b, result, x.shape);
}

// The least position that holds the maximum. Both reductions land in one row kernel.
NodeId LowerArgMax(Builder& b, const Call& call) {
  const Operand& in = call.in[0];
  const StoredOrder order(b, in, call.attributes.axis);
  const Domain domain = order.DomainOf(in.shape);
  const Sizes all = {domain.outer, domain.length, domain.inner};
  const NodeId x = order.Enter(b, in);
  const NodeId best = b.Reduce(WithNanMode(Combiner::kMax, call), in.type, {x}, domain);
  const NodeId is_best =
      b.Map(ScalarOp::kSame, DType::kBool, {x, b.Broadcast(best, {domain.outer, 1, domain.inner}, all)});
  const NodeId position = b.Broadcast(b.Iota(domain.length), {1, domain.length, 1}, all);
  const NodeId positions =
      b.Map(ScalarOp::kSelect, DType::kInt32, {is_best, position, b.Int(domain.length - 1)});
  Sizes kept = in.shape;
  kept[call.attributes.axis] = 1;
  return order.Leave(b, b.Reduce(Combiner::kMin, DType::kInt32, {positions}, domain), kept);
}

}  // namespace tosavk::compiler
