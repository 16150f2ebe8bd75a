// RESIZE: gathers at computed positions.
#include "base/result.h"
#include "compiler/lower/operators.h"

namespace tosavk::compiler {
namespace {

// Where each result falls along one axis of the input, as tensors over [n, y, x].
struct Sampling {
  NodeId low, high, nearest;
  NodeId fraction;  // Of the way from `low` to `high`, in units of 1 / `unit`. Over the whole result.
  int64_t unit;
};

Sampling Sample(Builder& b, const Call& call, size_t axis) {
  const int64_t unit = call.in[1].values[2 * axis], step = call.in[1].values[2 * axis + 1];
  const int64_t size = call.shape[axis + 1], last = call.in[0].shape[axis + 1] - 1;
  // One unit is added so that the position is never negative, which GLSL could not divide.
  const std::string position = Format("($0 * {} + {})", step, call.in[2].values[axis] + unit);
  const auto along = [&](const std::string& expression, int64_t channels) {
    const NodeId values = b.Map(expression, DType::kInt32, {b.Iota(size)});
    return b.Broadcast(values, {1, axis == 0 ? size : 1, axis == 1 ? size : 1, 1},
                       {call.shape[0], call.shape[1], call.shape[2], channels});
  };
  const auto index = [&](const std::string& above) {
    return along(Format("clamp({} / {} - 1 + {}, 0, {})", position, unit, above, last), 1);
  };
  return {index("0"), index("1"), index(Format("int({0} % {1} * 2 >= {1})", position, unit)),
          along(Format("{} % {}", position, unit), call.shape[3]), unit};
}

}  // namespace

NodeId LowerResize(Builder& b, const Call& call) {
  const Operand& in = call.in[0];
  const Sampling y = Sample(b, call, 0), x = Sample(b, call, 1);
  const auto at = [&](NodeId row, NodeId column) {
    const NodeId pixel = b.Map(Format("$0 * {} + $1", in.shape[2]), DType::kInt32, {row, column});
    return b.Gather(in.node, pixel, {in.shape[0], in.shape[1] * in.shape[2], in.shape[3]});
  };
  if (call.attributes.resize_mode == tosa::ResizeMode::kNearest) return at(y.nearest, x.nearest);
  return b.Map(
      Format("bilinear{}($0, $1, $2, $3, $4, $5, {}, {})", call.type == DType::kInt48 ? "64" : "", y.unit,
             x.unit),
      call.type,
      {at(y.low, x.low), at(y.low, x.high), at(y.high, x.low), at(y.high, x.high), y.fraction, x.fraction});
}

}  // namespace tosavk::compiler
