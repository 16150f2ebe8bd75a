// RESIZE: gathers at computed positions.
#include "compiler/lower/operators.h"

namespace tosavk::compiler {
namespace {

// Where each result falls along one axis of the input, as tensors over [n, y, x].
struct Sampling {
  NodeId low, high, nearest;
  NodeId fraction;  // Of the way from `low` to `high`, in units of 1 / `unit`. Over the whole result.
  int32_t unit;
};

Sampling Sample(Builder& b, const Call& call, size_t axis) {
  const auto unit = static_cast<int32_t>(call.in[1].values[2 * axis].Pin()),
             step = static_cast<int32_t>(call.in[1].values[2 * axis + 1].Pin());
  const Size size = call.shape[axis + 1];
  // One unit is added so that the position is never negative, which GLSL could not divide.
  const auto start = static_cast<int32_t>(call.in[2].values[axis].Pin() + unit);
  const auto along = [&](const ir::Map& map, std::vector<NodeId> operands, const Size& channels) {
    const NodeId values = b.Map(map, DType::kInt32, std::move(operands));
    return b.Broadcast(values, {1, axis == 0 ? size : 1, axis == 1 ? size : 1, 1},
                       {call.shape[0], call.shape[1], call.shape[2], channels});
  };
  const auto index = [&](int32_t ahead) {
    return along({ScalarOp::kSample, {step, start + ahead, unit}},
                 {b.Iota(size), b.Int(call.in[0].shape[axis + 1] - 1)}, 1);
  };
  return {index(0), index(unit), index(unit / 2),
          along({ScalarOp::kFraction, {step, start, unit}}, {b.Iota(size)}, call.shape[3]), unit};
}

}  // namespace

NodeId LowerResize(Builder& b, const Call& call) {
  const Operand& in = call.in[0];
  const Sampling y = Sample(b, call, 0), x = Sample(b, call, 1);
  const auto at = [&](NodeId row, NodeId column) {
    const NodeId pixel = b.Map(ScalarOp::kPixel, DType::kInt32, {row, column, b.Int(in.shape[2])});
    return b.Gather(in.node, pixel, {in.shape[0], in.shape[1] * in.shape[2], in.shape[3]});
  };
  if (call.attributes.resize_mode == tosa::ResizeMode::kNearest) return at(y.nearest, x.nearest);
  return b.Map(
      {call.type == DType::kInt48 ? ScalarOp::kBilinear64 : ScalarOp::kBilinear, {y.unit, x.unit}}, call.type,
      {at(y.low, x.low), at(y.low, x.high), at(y.high, x.low), at(y.high, x.high), y.fraction, x.fraction});
}

}  // namespace tosavk::compiler
