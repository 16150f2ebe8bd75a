// Reductions along one axis.
#include "base/result.h"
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

}  // namespace

Combiner WithNanMode(Combiner combiner, const Call& call) {
  if (!IsFloat(call.in[0].type) || call.attributes.nan_mode != tosa::NanMode::kIgnore) return combiner;
  return combiner == Combiner::kMax ? Combiner::kMaxNumber : Combiner::kMinNumber;
}

NodeId LowerReduce(Builder& b, const Call& call) {
  const Operand& x = call.in[0];
  const StoredOrder order(b, x, call.attributes.axis);
  const NodeId result =
      b.Reduce(Kind::kReduce, CombinerOf(call), call.type, {order.Enter(b, x)}, order.DomainOf(x.shape));
  return order.Leave(b, result, call.shape);
}

// The least position that holds the maximum. Both reductions land in one row kernel.
NodeId LowerArgMax(Builder& b, const Call& call) {
  const Operand& in = call.in[0];
  const StoredOrder order(b, in, call.attributes.axis);
  const Domain domain = order.DomainOf(in.shape);
  const Sizes all = {domain.outer, domain.length, domain.inner};
  NodeId x = order.Enter(b, in);
  // Else two kernels might each compute it, and only one of them round it.
  if (b[x].IsStatic()) x = b.Copy(x);
  const NodeId best = b.Reduce(Kind::kReduce, WithNanMode(Combiner::kMax, call), in.type, {x}, domain);
  const NodeId positions = b.Map(Format("same($0, $1) ? $2 : {}", domain.length - 1), DType::kInt32,
                                 {x, b.Broadcast(best, {domain.outer, 1, domain.inner}, all),
                                  b.Broadcast(b.Iota(domain.length), {1, domain.length, 1}, all)});
  Sizes kept = in.shape;
  kept[call.attributes.axis] = 1;
  return order.Leave(b, b.Reduce(Kind::kReduce, Combiner::kMin, DType::kInt32, {positions}, domain), kept);
}

}  // namespace tosavk::compiler
