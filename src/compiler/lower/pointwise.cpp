// Operators that map each element on its own.
#include "compiler/lower/operators.h"

namespace tosavk::compiler {
namespace {

int32_t BitsOf(DType type) { return static_cast<int32_t>(StorageBits(type)); }

ir::Map CastOf(DType from, DType to) {
  if (to == DType::kBool) return {ScalarOp::kToBool};
  if (to == DType::kBf16 && from == DType::kInt32) return {ScalarOp::kToFloatOdd};
  if (IsFloat(to)) return {ScalarOp::kToFloat};
  if (IsFloat(from)) return {ScalarOp::kRoundToInt, {BitsOf(to)}};
  if (StorageBits(to) < StorageBits(from)) return {ScalarOp::kTruncate, {BitsOf(to)}};
  return {ScalarOp::kToInt};
}

}  // namespace

NodeId LowerPointwise(Builder& b, const Call& call, ScalarOp op) {
  const tosa::Attributes& attributes = call.attributes;
  const DType type = call.in[0].type;
  std::vector<NodeId> operands;
  for (const Operand& in : call.in) {
    operands.push_back(Same(Product(in.shape), 1) ? in.node : b.Broadcast(in.node, in.shape, call.shape));
  }
  if (op == ScalarOp::kMulShift && (IsFloat(type) || b.IsZero(operands[2])))
    return b.Map(ScalarOp::kMul, call.type, {operands[0], operands[1]});
  if (op == ScalarOp::kClamp) {
    for (const uint64_t bits : {attributes.min_bits, attributes.max_bits})
      operands.push_back(b.Literal(type, bits));
  }
  const bool flag =
      op == ScalarOp::kShiftRight ? attributes.round : attributes.nan_mode == tosa::NanMode::kIgnore;
  return b.Map({op, {BitsOf(type), flag}}, call.type, std::move(operands));
}

NodeId LowerCast(Builder& b, const Call& call) {
  const DType from = call.in[0].type, to = call.type;
  // Every 8-bit value fits each wider float.
  return b.Map(CastOf(from, to), to, {call.in[0].node}, IsNarrowFloat(to) && StorageBits(from) > 8);
}

NodeId LowerRescale(Builder& b, const Call& call) {
  const tosa::Attributes& attributes = call.attributes;
  const auto per_channel = [&](const Operand& in) {
    return b.Broadcast(in.node, {1, in.shape[0]}, {Product(call.shape) / in.shape[0], in.shape[0]});
  };
  return b.Map(
      {ScalarOp::kRescale,
       {attributes.input_unsigned ? BitsOf(call.in[0].type) : 0, BitsOf(call.type),
        attributes.output_unsigned, attributes.rounding_mode == tosa::RoundingMode::kDouble}},
      call.type,
      {call.in[0].node, per_channel(call.in[1]), per_channel(call.in[2]), call.in[3].node, call.in[4].node});
}

NodeId LowerTable(Builder& b, const Call& call) {
  // In the order that the operand is stored in, as a Map would be.
  const StoredOrder order(b, call.in[0], 0);
  const NodeId x = order.Enter(b, call.in[0]);
  const auto entry = [&](int32_t shift, int32_t middle) {
    const NodeId index = b.Map({ScalarOp::kTableIndex, {shift, middle}}, DType::kInt32, {x});
    return b.Gather(call.in[1].node, index, {1, call.in[1].shape[0], 1});
  };
  if (call.in[0].type == DType::kInt8) return order.Leave(b, entry(0, 128), call.shape);
  const NodeId base = entry(7, 256), next = entry(7, 257);
  return order.Leave(b, b.Map(ScalarOp::kInterpolate, call.type, {base, next, x}), call.shape);
}

}  // namespace tosavk::compiler
