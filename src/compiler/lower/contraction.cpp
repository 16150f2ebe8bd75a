// MATMUL and the convolutions: sums of products, less their zero points, plus a bias.
#include "base/arithmetic.h"
#include "compiler/lower/window.h"

namespace tosavk::compiler {
namespace {

// Fewer channels than this at each tap cannot be loaded as a vector.
constexpr int64_t kChannelMultiple = 4;

struct Factor {
  NodeId values, zero_point;
};

// Beside int16, whose own zero point is zero, products are taken one by one, so the subtraction can
// stay inside the sum. int4 is widened to meet its int8 partner.
Factor Normalize(Builder& b, const Factor& factor, DType result) {
  if (result == DType::kInt48 && !b.IsZero(factor.zero_point)) {
    return {b.Map(ScalarOp::kSub, DType::kInt16, {factor.values, factor.zero_point}), b.Int(0)};
  }
  if (b[factor.values].type == DType::kInt4)
    return {b.Map(ScalarOp::kToInt, DType::kInt8, {factor.values}), b.Int(0)};
  return factor;
}

// sum((a - za) * (b - zb)) is sum(a * b) - zb * sum(a) - za * (sum(b) - k * zb), exactly, since
// integers wrap. That leaves plain int8 operands for matrix units and packed dot products, and the
// terms that depend on weights alone are folded at load.
NodeId SumProducts(Builder& b, const Factor& left, const Factor& right, const Contraction& shape) {
  NodeId sum = b.Contract(left.values, right.values, shape);
  if (IsFloat(shape.result)) return sum;
  const Sizes all = {shape.batch, shape.m, shape.n};
  const auto total = [&](NodeId values, const Size& rows) {
    return b.Reduce(Combiner::kSum, DType::kInt32, {values}, {shape.batch * rows, shape.k, 1});
  };
  if (!b.IsZero(right.zero_point)) {
    const NodeId term = b.Map(ScalarOp::kMul, DType::kInt32, {total(left.values, shape.m), right.zero_point});
    sum = b.Map(ScalarOp::kSub, shape.result, {sum, b.Broadcast(term, {shape.batch, shape.m, 1}, all)});
  }
  if (!b.IsZero(left.zero_point) && shape.result == DType::kInt32) {
    NodeId term = total(right.values, shape.n);
    if (!b.IsZero(right.zero_point)) {
      const NodeId zeros = b.Map(ScalarOp::kMul, DType::kInt32, {b.Int(shape.k), right.zero_point});
      term = b.Map(ScalarOp::kSub, DType::kInt32, {term, zeros});
    }
    term = b.Map(ScalarOp::kMul, DType::kInt32, {left.zero_point, term});
    sum = b.Map(ScalarOp::kSub, shape.result, {sum, b.Broadcast(term, {shape.batch, 1, shape.n}, all)});
  }
  return sum;
}

NodeId AddBias(Builder& b, NodeId sum, const Call& call) {
  const Operand& bias = call.in[2];
  const Size channels = call.shape.back();
  const NodeId spread = b.Broadcast(bias.node, {1, bias.shape[0]}, {b[sum].count / channels, channels});
  return b.Map(ScalarOp::kAdd, call.type, {sum, spread});
}

// `weights` has a row for each column of the result, whose other axes are `positions`.
NodeId Convolve(Builder& b, const Call& call, const Operand& x, NodeId weights, const WindowShape& window,
                const Sizes& positions) {
  const NodeId x_zero = call.in[3].node;
  const Size k = Product(window.kernel) * x.shape.back();
  const Contraction shape{
      .m = Product(positions), .n = b[weights].count / k, .k = k, .operand = x.type, .result = call.type};
  const NodeId rows = SlideOver(b, x.node, x.shape, window, positions, x_zero).ByPosition(b);
  return AddBias(
      b, SumProducts(b, {rows, x_zero}, Normalize(b, {weights, call.in[4].node}, call.type), shape), call);
}

// One axis of a transposed convolution. Position `cell * stride + phase` of its whole result sums the taps
// `phase + t * stride` times the inputs `cell - t`. So each phase is a plain convolution over the cells.
struct Phases {
  struct Run {
    int64_t first, count, taps;
  };
  int64_t stride, first_cell, skipped;
  Size cells;
  std::vector<Run>
      runs;  // Of phases with as many taps: one, or two if the stride does not divide the kernel.

  Phases(const Size& size, int64_t kernel, int64_t given_stride, int64_t before, const Size& wanted)
      : stride(Same(size, 1) ? std::min(given_stride, kernel) : given_stride),
        first_cell(before > 0 ? -CeilDiv(before, stride) : -before / stride),
        skipped(-before - first_cell * stride) {
    cells = CeilDiv(skipped + wanted, stride);
    const int64_t longer = kernel % stride;
    if (longer != 0) runs.push_back({0, longer, kernel / stride + 1});
    runs.push_back({longer, stride - longer, kernel / stride});
  }
};

// Runs of phases are columns of one product, and a view interleaves them.
NodeId ConvolveTransposed(Builder& b, const Call& call, const Operand& x, const Operand& weights,
                          const WindowShape& window) {
  const auto phases = [&](size_t i) {
    return Phases(x.shape[i + 1], window.kernel[i].Pin(), window.stride[i].Pin(), window.pad[2 * i].Pin(),
                  call.shape[i + 1]);
  };
  const Phases down = phases(0), across = phases(1);
  const Sizes cells = {x.shape[0], down.cells, across.cells}, steps = DenseStrides(weights.shape);
  const Size channels = call.shape[3];
  const auto convolve = [&](const Phases::Run& y, const Phases::Run& z) {
    if (y.taps == 0 || z.taps == 0)
      return AddBias(
          b, b.Repeat(b.Literal(call.type, 0), Product({Product(cells), y.count, z.count, channels})), call);
    const View flipped{{{y.count, steps[1]},
                        {z.count, steps[2]},
                        {channels, steps[0]},
                        {y.taps, down.stride * steps[1], /*reversed=*/true},
                        {z.taps, across.stride * steps[2], /*reversed=*/true},
                        {x.shape[3], 1}},
                       y.first * steps[1] + z.first * steps[2]};
    const Sizes pad = {y.taps - 1 - down.first_cell, down.first_cell + down.cells - x.shape[1],
                       z.taps - 1 - across.first_cell, across.first_cell + across.cells - x.shape[2]};
    return Convolve(b, call, x, b.Through(weights.node, flipped), {{y.taps, z.taps}, {1, 1}, {1, 1}, pad},
                    cells);
  };
  std::vector<NodeId> bands;
  for (const Phases::Run& y : down.runs) {
    std::vector<NodeId> operands;
    for (const Phases::Run& z : across.runs) operands.push_back(convolve(y, z));
    bands.push_back(b.Concat(std::move(operands), Product({Product(cells), y.count})));
  }
  const NodeId whole =
      b.Transpose(b.Concat(std::move(bands), Product(cells)),
                  {cells[0] * cells[1], cells[2], down.stride, across.stride * channels}, {0, 2, 1, 3});
  View wanted = View::Dense({cells[0], cells[1] * down.stride, cells[2] * across.stride, channels});
  wanted.offset = down.skipped * wanted.axes[1].stride + across.skipped * channels;
  for (size_t i = 1; i < 3; ++i) wanted.axes[i].size = call.shape[i];
  return b.Through(whole, wanted);
}

void PadChannels(Builder& b, Operand& tensor, NodeId fill) {
  const Size channels = tensor.shape.back(), padded = RoundUp(channels, kChannelMultiple);
  tensor.node =
      b.Pad(tensor.node, {{Product(tensor.shape) / channels}, {channels, 0, padded - channels}}, fill);
  tensor.shape.back() = padded;
}

// A window reads each element many times, so a strided operand is worth storing in order first.
bool IsStrided(const Builder& b, NodeId id) {
  const View* view = b[id].If<View>();
  return view && !view->axes.empty() && view->axes.back().IsStrided();
}

}  // namespace

NodeId LowerMatMul(Builder& b, const Call& call) {
  const Operand &left = call.in[0], &right = call.in[1];
  const Contraction shape{.batch = left.shape[0],
                          .m = left.shape[1],
                          .n = right.shape[2],
                          .k = left.shape[2],
                          .operand = left.type,
                          .result = call.type};
  // Only int8 may have zero points.
  const auto zero_point = [&](size_t i) { return left.type == DType::kInt8 ? call.in[i].node : b.Int(0); };
  return SumProducts(b, {left.node, zero_point(2)},
                     {b.Transpose(right.node, right.shape, {0, 2, 1}), zero_point(3)}, shape);
}

NodeId LowerConvolution(Builder& b, const Call& call) {
  Operand x = call.in[0], weights = call.in[1];
  const NodeId x_zero = call.in[3].node, weight_zero = call.in[4].node;
  const WindowShape window = WindowOf(call, {weights.shape.begin() + 1, weights.shape.end() - 1});
  if (!Same(Product(window.kernel), 1) &&
      (!Divides(kChannelMultiple, x.shape.back()) || IsStrided(b, x.node))) {
    PadChannels(b, x, x_zero);
    PadChannels(b, weights, weight_zero);
    x.node = b.Copy(x.node);
  }
  if (call.op == tosa::Op::kTransposeConv2d) return ConvolveTransposed(b, call, x, weights, window);
  return Convolve(b, call, x, weights.node, window, {call.shape.begin(), call.shape.end() - 1});
}

NodeId LowerDepthwise(Builder& b, const Call& call) {
  const Operand &x = call.in[0], &filter = call.in[1];
  const NodeId x_zero = call.in[3].node;
  const WindowShape window = WindowOf(call, {filter.shape[0], filter.shape[1]});
  const Size taps = Product(window.kernel), channels = call.shape.back(), count = Product(call.shape);
  NodeId weights = filter.node;
  if (!IsFloat(call.type) && !b.IsZero(call.in[4].node))
    weights = b.Map(ScalarOp::kSub, DType::kInt16, {weights, call.in[4].node});
  // The weights stage orders a constant filter.
  if (!b[weights].IsStatic() && IsStrided(b, weights)) weights = b.Copy(weights);

  const NodeId values = SlideOver(b, x.node, x.shape, window, call.shape, x_zero).ByTap(b, filter.shape[3]);
  const NodeId spread = b.Broadcast(weights, {taps, 1, channels}, {taps, count / channels, channels});
  NodeId sum = b.SerialReduce(Combiner::kSum, call.type, {values, spread}, {1, taps, count});
  if (call.type == DType::kInt32 && !b.IsZero(x_zero)) {
    const NodeId total = b.Reduce(Combiner::kSum, DType::kInt32, {weights}, {1, taps, channels});
    const NodeId term = b.Map(ScalarOp::kMul, DType::kInt32, {total, x_zero});
    sum = b.Map(ScalarOp::kSub, call.type,
                {sum, b.Broadcast(term, {1, channels}, {count / channels, channels})});
  }
  return AddBias(b, sum, call);
}

}  // namespace tosavk::compiler
