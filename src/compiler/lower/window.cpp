// Sliding windows, and the pools that reduce over them.
#include "compiler/lower/window.h"

#include <algorithm>

namespace tosavk::compiler {
namespace {

Sizes Widen(const std::vector<int32_t>& values) { return {values.begin(), values.end()}; }

NodeId ReduceWindows(Builder& b, const Call& call, Combiner combiner, DType type, NodeId fill) {
  const WindowShape window = WindowOf(call, Widen(call.attributes.kernel));
  const Operand& x = call.in[0];
  const Windows windows = SlideOver(b, x.node, x.shape, window, call.shape, fill);
  return b.SerialReduce(combiner, type, {windows.ByTap(b)}, {1, Product(window.kernel), Product(call.shape)});
}

// How many taps of each window along one spatial axis fall inside the input.
NodeId CountTaps(Builder& b, const Call& call, size_t axis) {
  const tosa::Attributes& attributes = call.attributes;
  const int32_t kernel = attributes.kernel[axis], before = attributes.pad[2 * axis];
  if (before == 0 && attributes.pad[2 * axis + 1] == 0) return b.Int(kernel);
  Sizes along = {1, 1, 1, 1};
  along[axis + 1] = call.shape[axis + 1];

  const NodeId counts = b.Map({ScalarOp::kTapsInside, {attributes.stride[axis], before, kernel}},
                              DType::kInt32, {b.Iota(along[axis + 1]), b.Int(call.in[0].shape[axis + 1])});
  return b.Broadcast(counts, along, call.shape);
}

}  // namespace

NodeId Windows::ByPosition(Builder& b) const {
  View view{positions, offset};
  view.axes.insert(view.axes.end(), taps.begin(), taps.end());
  view.axes.push_back(channels);
  return b.Through(padded, view);
}

NodeId Windows::ByTap(Builder& b, const Size& repeats) const {
  View view{taps, offset};
  view.axes.insert(view.axes.end(), positions.begin(), positions.end());
  view.axes.insert(view.axes.end(), {channels, {repeats, 0}});
  return b.Through(padded, view);
}

WindowShape WindowOf(const Call& call, Sizes kernel) {
  const tosa::Op op = call.op;
  const bool dilates = op == tosa::Op::kConv2d || op == tosa::Op::kConv3d || op == tosa::Op::kDepthwiseConv2d;
  const Sizes dilation = dilates ? Widen(call.attributes.dilation) : Sizes(kernel.size(), 1);
  return {std::move(kernel), Widen(call.attributes.stride), dilation, Widen(call.attributes.pad)};
}

Windows SlideOver(Builder& b, NodeId x, const Sizes& shape, const WindowShape& window, const Sizes& result,
                  NodeId fill) {
  std::vector<PadAxis> padding = {{shape.front()}};
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    padding.push_back(
        {shape[i + 1], std::max<Size>(window.pad[2 * i], 0), std::max<Size>(window.pad[2 * i + 1], 0)});
  }
  padding.push_back({shape.back()});
  Sizes padded;
  for (const PadAxis& axis : padding) padded.push_back(axis.Padded());
  const Sizes strides = DenseStrides(padded);

  Windows windows{.padded = b.Pad(x, padding, fill),
                  .positions = {{shape.front(), strides.front()}},
                  .channels = {shape.back(), 1}};
  if (b[windows.padded].count > int64_t{1} << 56) return windows;  // Refused once lowered.
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    const Size stride = strides[i + 1];
    windows.positions.push_back({result[i + 1], Same(result[i + 1], 1) ? 0 : stride * window.stride[i]});
    windows.taps.push_back({window.kernel[i], Same(window.kernel[i], 1) ? 0 : stride * window.dilation[i]});
    windows.offset += stride * std::max<Size>(-window.pad[2 * i], 0);
  }
  return windows;
}

NodeId LowerMaxPool(Builder& b, const Call& call) {
  const Combiner combiner = WithNanMode(Combiner::kMax, call);
  return ReduceWindows(b, call, combiner, call.type, b.Literal(call.type, IdentityOf(combiner, call.type)));
}

NodeId LowerAveragePool(Builder& b, const Call& call) {
  const NodeId input_zero = call.in[1].node, output_zero = call.in[2].node;
  const NodeId sum = ReduceWindows(b, call, Combiner::kSum, AccumulatorOf(call.type), input_zero);
  const NodeId rows = CountTaps(b, call, 0), columns = CountTaps(b, call, 1);
  if (IsFloat(call.type)) return b.Map(ScalarOp::kMean, call.type, {sum, rows, columns});
  const NodeId taps = b.Int(Product(Widen(call.attributes.kernel)));
  return b.Map({ScalarOp::kIntMean, {static_cast<int32_t>(StorageBits(call.type))}}, call.type,
               {sum, taps, input_zero, rows, columns, output_zero});
}

}  // namespace tosavk::compiler
