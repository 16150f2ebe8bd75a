#include <algorithm>

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx {
namespace {

using enum DType;

DType SumType(DType operand) { return operand == kInt8 ? kInt32 : IsHalf(operand) ? kFp32 : operand; }

void Agree(Value& a, Value& b) {
  if (a.type() == b.type()) return;
  a = Widen(a);
  b = Widen(b);
  if (a.type() != b.type()) Invalid("{} and {} differ in type", a.Describe(), b.Describe());
}

Value ZeroPoint(Value operand, Number zero) {
  return Reshape(operand.builder().Scalar(operand.type(), zero), {1});
}

// [N, M, K] by [N, K, W].
Value BatchedMatMul(Value a, Value b, ZeroPoints zero) {
  const DType type = a.type(), sum = SumType(type);
  const bool folds = a.known() && b.known() && a.builder().IsSmall(sum, a.count() * b.dim(2));
  // Float64 stores its terms. Where the results outnumber a sum's, they take one term each at a time.
  if (!folds && type == kFp64 && (a.dim(0) * a.dim(1) * b.dim(2)).Typical() >= a.dim(2).Typical()) {
    // Float64 would be filled on the host, which fixes a dynamic size.
    const Value zeros = Cast(Fill(a.builder(), kInt32, {a.dim(0), a.dim(1), b.dim(2)}, 0), type);
    return For(a.dim(2), zeros, [&](Value k, Value sums) {
      return sums + Unsqueeze(Take(a, 2, k), 2) * Unsqueeze(Take(b, 1, k), 1);
    });
  }
  if (folds || type == kFp64 || AlwaysAtMost(a.dim(2), 1) || a.count() == 0 || b.count() == 0 ||
      !(IsFloat(type) || type == kInt8)) {
    const Value terms = Unsqueeze(Cast(a, sum) - zero.left, 3) * Unsqueeze(Cast(b, sum) - zero.right, 1);
    return Squeeze(Sum(terms, {2}), 2);
  }
  return a.builder().Emit(Op::kMatMul, sum, {a, b, ZeroPoint(a, zero.left), ZeroPoint(b, zero.right)});
}

std::vector<int32_t> Int32s(const Integers& numbers) {
  if (std::ranges::any_of(numbers, [](int64_t number) { return number != static_cast<int32_t>(number); }))
    Unsupported("a window of {} is too large", tosa::ShapeText(SizesOf(numbers)));
  return {numbers.begin(), numbers.end()};
}

tosa::Attributes AttributesOf(const Window& window, DType operand) {
  Integers pad;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis)
    pad.insert(pad.end(), {Guarded(window.before[axis]), Guarded(window.after[axis])});
  return {.stride = Int32s(window.stride),
          .dilation = Int32s(window.dilation),
          .pad = Int32s(pad),
          .acc_type = SumType(operand)};
}

// A window over one axis, as one over an image of a single row.
Window AsImage(const Window& w) {
  return {{1, w.kernel[0]}, {1, w.stride[0]}, {1, w.dilation[0]}, {0, w.before[0]}, {0, w.after[0]}};
}

// `x` has its channels last, and the weights are in the operator's own layout.
Value EmitConvolution(Op op, Value x, Value weights, Value bias, const Window& window, ZeroPoints zero) {
  Builder& b = x.builder();
  const DType result = x.type() == kInt8 ? kInt32 : x.type();
  return b.Emit(op, result,
                {x, weights, bias ? Cast(bias, result) : b.List({0}, result), ZeroPoint(x, zero.left),
                 ZeroPoint(weights, zero.right)},
                AttributesOf(window, x.type()));
}

void CheckOperands(Value& x, Value& weights, Value bias, int64_t groups, const Size& inputs,
                   const Size& outputs) {
  Agree(x, weights);
  if (x.rank() < 3 || x.rank() > 5) Unsupported("it has {} spatial axes, and TOSA has up to 3", x.rank() - 2);
  if (weights.rank() != x.rank() || groups < 1 || inputs != x.dim(1) || weights.dim(0) % groups != 0)
    Invalid("the weights {} in {} group(s) do not fit the input {}", weights.Describe(), groups,
            x.Describe());
  if (bias && bias.shape() != Shape{outputs})
    Invalid("the bias {} does not fit {} channels", bias.Describe(), outputs);
}

// The same product as a plain convolution: of the input with gaps, and the kernel turned round.
Value ConvolveSpread(Value x, Value weights, Value bias, Window window, int64_t groups, ZeroPoints zero) {
  const Shape kernel = Part(weights.shape(), 2);
  weights =
      MoveAxis(Reshape(weights, Join({{groups, weights.dim(0) / groups, weights.dim(1)}, kernel})), 1, 2);
  weights = Reshape(weights, Join({{groups * weights.dim(1), weights.dim(2)}, kernel}));
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t axis = static_cast<int64_t>(i) + 2, gap = window.stride[i] - 1, reach = window.Span(i) - 1;
    x = Reshape(Pad(Unsqueeze(x, axis + 1), axis + 1, 0, gap, zero.left),
                With(x.shape(), axis, x.dim(axis) * (gap + 1)));
    x = Pad(x, axis, reach - window.before[i], reach - window.after[i] - gap, zero.left);
    weights = Reverse(weights, axis);
    window.stride[i] = 1;
    window.before[i] = window.after[i] = 0;
  }
  return Convolve(x, weights, bias, window, groups, zero);
}

}  // namespace

Value MatMul(Value a, Value b, ZeroPoints zero) {
  Agree(a, b);
  Require(a.rank() > 0 && b.rank() > 0, "a scalar has no matrix product");
  if (a.rank() == 1) {
    const Value product = MatMul(Unsqueeze(a, 0), b, zero);
    return Squeeze(product, b.rank() == 1 ? -1 : -2);
  }
  if (b.rank() == 1) return Squeeze(MatMul(a, Unsqueeze(b, 1), zero), -1);
  const Size m = a.dim(-2), k = a.dim(-1), n = b.dim(-1);
  if (b.dim(-2) != k) Invalid("{} and {} have no matrix product", a.Describe(), b.Describe());
  const Shape shared = Part(b.shape(), 0, b.rank() - 2),
              batch = Broadcast(Part(a.shape(), 0, a.rank() - 2), shared);
  const Shape shape = Join({batch, {m, n}});
  CheckedCount(shape);
  // Trailing batch axes over which `b` does not vary are further rows of `a`.
  b = Lift(b, std::ssize(shape));
  int64_t varying = std::ssize(batch);
  while (varying > 0 && Same(b.dim(varying - 1), 1)) --varying;
  const Shape outer = Part(batch, 0, varying);
  b = Expand(Reshape(b, Join({Part(b.shape(), 0, varying), {k, n}})), Join({outer, {k, n}}));
  a = Reshape(Expand(a, Join({batch, {m, k}})), {Product(outer), Product(batch, varying) * m, k});
  return Reshape(BatchedMatMul(a, Reshape(b, {Product(outer), k, n}), zero), shape);
}

Size Window::Count(size_t axis, const Size& size) const {
  const Size room = size + before[axis] + after[axis] - Span(axis);
  if (room < 0) Invalid("a window of {} is larger than an axis of {} with its padding", Span(axis), size);
  return room / stride[axis] + 1;
}

void TrimToWindows(Value& x, Window& window, size_t axis, int64_t tensor_axis) {
  const Size size = x.dim(tensor_axis);
  const Size after =
      (window.Count(axis, size) - 1) * window.stride[axis] + window.Span(axis) - window.before[axis] - size;
  if (!after.IsFixed()) return;
  window.after[axis] = AtLeast(after, 0);
  if (after < 0) x = Slice(x, tensor_axis, 0, size + after);
}

Value Convolve(Value x, Value weights, Value bias, const Window& given, int64_t groups, ZeroPoints zero) {
  const Size outputs = weights.dim(0), per_group = weights.dim(1);
  CheckOperands(x, weights, bias, groups, per_group * groups, outputs);
  if (x.rank() == 3)
    return Squeeze(Convolve(Unsqueeze(x, 2), Unsqueeze(weights, 2), bias, AsImage(given), groups, zero), 2);
  Window window = given;
  if (x.dim(0) == 0) {
    Shape shape = {0, outputs};
    for (size_t i = 0; i < window.kernel.size(); ++i) shape.push_back(window.Count(i, x.shape()[i + 2]));
    return x.builder().Empty(x.type() == kInt8 ? kInt32 : x.type(), shape);
  }
  x = MoveAxis(x, 1, -1);
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    const auto axis = static_cast<int64_t>(i) + 1;
    // An attribute cannot vary within the class.
    if (!window.before[i].IsFixed() || !window.after[i].IsFixed())
      x = Pad(x, axis, std::exchange(window.before[i], 0), std::exchange(window.after[i], 0), zero.left);
    // Trimming must leave something, even where no window reaches past the padding.
    if (window.before[i] >= window.Span(i))
      x = Pad(x, axis, std::exchange(window.before[i], 0), 0, zero.left);
    TrimToWindows(x, window, i, axis);
  }
  if (per_group == 1 && groups > 1 && x.rank() == 4) {
    const Value filters =
        Reshape(Transpose(weights, {2, 3, 0, 1}), Join({SizesOf(window.kernel), {groups, outputs / groups}}));
    return MoveAxis(EmitConvolution(Op::kDepthwiseConv2d, x, filters, bias, window, zero), -1, 1);
  }
  weights = MoveAxis(weights, 1, -1);
  Values results;
  const Size width = outputs / groups;
  for (int64_t group = 0; group < groups; ++group) {
    results.push_back(EmitConvolution(x.rank() == 4 ? Op::kConv2d : Op::kConv3d,
                                      Slice(x, -1, group * per_group, per_group),
                                      Slice(weights, 0, group * width, width),
                                      bias ? Slice(bias, 0, group * width, width) : bias, window, zero));
  }
  return MoveAxis(Concat(results, -1), -1, 1);
}

Value ConvolveTransposed(Value x, Value weights, Value bias, const Window& window, int64_t groups,
                         ZeroPoints zero) {
  CheckOperands(x, weights, bias, groups, weights.dim(0), weights.dim(1) * groups);
  if (x.rank() == 3)
    return Squeeze(
        ConvolveTransposed(Unsqueeze(x, 2), Unsqueeze(weights, 2), bias, AsImage(window), groups, zero), 2);
  bool is_tosa = x.rank() == 4 && groups == 1 && x.count() > 0;
  Window grown = window;
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    is_tosa &=
        window.dilation[i] == 1 && window.before[i] < window.kernel[i] && window.after[i] < window.kernel[i];
    grown.before[i] = -window.before[i];
    grown.after[i] = -window.after[i];
  }
  if (!is_tosa) return ConvolveSpread(x, weights, bias, window, groups, zero);
  const Value filters = MoveAxis(weights, 0, -1);
  return MoveAxis(EmitConvolution(Op::kTransposeConv2d, MoveAxis(x, 1, -1), filters, bias, grown, zero), -1,
                  1);
}

}  // namespace tosavk::onnx
