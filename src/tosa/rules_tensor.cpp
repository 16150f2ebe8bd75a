// The rules of the operators that slide a window or contract an axis.
#include <algorithm>
#include <bit>

#include "tosa/check.h"

namespace tosavk::tosa::rules {
namespace {

bool CheckList(OpCheck& c, std::string_view name, const std::vector<int32_t>& list, size_t count,
               int32_t least, LevelLimit limit) {
  if (list.size() != count) {
    c.Invalid("{} must have {} elements, not {}", name, count, list.size());
    return false;
  }
  const auto [min, max] = std::ranges::minmax(list);
  c.Limit(max, limit, name);
  if (min < least) c.Invalid("{} holds {}, but must be at least {}", name, min, least);
  return min >= least;
}

// The number of windows of `span` elements along one spatial axis, which they must tile exactly. With
// symbolic sizes they may stop short of the end, or each remainder of each stride would need a graph of its
// own.
std::optional<Size> Windows(OpCheck& c, size_t axis, const Size& span) {
  const Attributes& a = c.attributes;
  const Size padded = c.Dims(0)[axis + 1] + a.pad[2 * axis] + a.pad[2 * axis + 1];
  if (padded < span || (!c.IsSymbolic() && (padded - span) % a.stride[axis] != 0)) {
    return c.Invalid("a window of {} at stride {} does not tile axis {} of {}, which is {} with its padding",
                     span, a.stride[axis], axis + 1, c.Input(0), padded);
  }
  return (padded - span) / a.stride[axis] + 1;
}

void CheckChannels(OpCheck& c, const Size& weight_channels, const Size& output_channels) {
  if (weight_channels != c.Dims(0).back()) {
    c.Invalid("{} must have as many input channels as {}", c.Input(1), c.Input(0));
  }
  if (const Size& biases = c.Dims(2)[0]; !Same(biases, 1) && biases != output_channels && biases != 1) {
    c.Invalid("{} must have 1 element or {}, one for each output channel", c.Input(2), output_channels);
  }
}

}  // namespace

std::optional<Shape> ArgMax(OpCheck& c) {
  if (!CheckAxis(c)) return std::nullopt;
  Shape shape = c.Dims(0);
  shape.erase(shape.begin() + c.attributes.axis);
  return shape;
}

std::optional<Shape> Pool(OpCheck& c) {
  const Attributes& a = c.attributes;
  bool ok = CheckList(c, "kernel", a.kernel, 2, 1, kMaxKernel);
  ok &= CheckList(c, "stride", a.stride, 2, 1, kMaxStride);
  ok &= CheckList(c, "pad", a.pad, 4, 0, kMaxKernel);
  if (!ok) return std::nullopt;
  Shape shape = c.Dims(0);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int32_t pad = std::max(a.pad[2 * axis], a.pad[2 * axis + 1]);
    if (pad >= a.kernel[axis]) c.Invalid("pad {} must be less than kernel {}", pad, a.kernel[axis]);
    const auto size = Windows(c, axis, a.kernel[axis]);
    if (!size) return std::nullopt;
    shape[axis + 1] = *size;
  }
  return shape;
}

std::optional<Shape> Convolution(OpCheck& c) {
  const Attributes& a = c.attributes;
  const Shape& weight = c.Dims(1);
  const bool depthwise = c.op() == Op::kDepthwiseConv2d;
  const size_t axes = weight.size() - 2;
  Shape shape = c.Dims(0);
  shape.back() = depthwise ? weight[2] * weight[3] : weight[0];
  CheckChannels(c, depthwise ? weight[2] : weight.back(), shape.back());
  bool ok = CheckList(c, "pad", a.pad, 2 * axes, 0, kMaxKernel);
  ok &= CheckList(c, "stride", a.stride, axes, 1, kMaxStride);
  ok &= CheckList(c, "dilation", a.dilation, axes, 1, {INT32_MAX, INT32_MAX});
  if (!ok) return std::nullopt;
  for (size_t axis = 0; axis < axes; ++axis) {
    const Size kernel = weight[depthwise ? axis : axis + 1];
    c.Limit(kernel * a.dilation[axis], kMaxKernel, "kernel times dilation");
    const auto size = Windows(c, axis, (kernel - 1) * a.dilation[axis] + 1);
    if (!size) return std::nullopt;
    shape[axis + 1] = *size;
  }
  return shape;
}

std::optional<Shape> TransposeConv(OpCheck& c) {
  const Attributes& a = c.attributes;
  const Shape& weight = c.Dims(1);
  CheckChannels(c, weight[3], weight[0]);
  bool ok = CheckList(c, "out_pad", a.pad, 4, INT32_MIN, kMaxKernel);
  ok &= CheckList(c, "stride", a.stride, 2, 1, kMaxStride);
  if (!ok) return std::nullopt;
  Shape shape = c.Dims(0);
  shape[3] = weight[0];
  for (size_t axis = 0; axis < 2; ++axis) {
    const Size kernel = weight[axis + 1];
    const int64_t before = a.pad[2 * axis], after = a.pad[2 * axis + 1];
    c.Limit(kernel, kMaxKernel, "kernel");
    if (std::min(before, after) <= -kernel) {
      c.Invalid("out_pad {} must be above {} for {}", std::min(before, after), -kernel, c.Input(1));
    }
    shape[axis + 1] = (shape[axis + 1] - 1) * a.stride[axis] + before + after + kernel;
  }
  return shape;
}

std::optional<Shape> Fft(OpCheck& c) {
  Shape shape = c.Dims(0);
  const int64_t height = shape[1].Pin(), width = shape[2].Pin();
  if (!std::has_single_bit<uint64_t>(height) || !std::has_single_bit<uint64_t>(width)) {
    c.Invalid("the height and width of {} must be powers of two", c.Input(0));
  }
  c.Limit(std::max(height, width), kMaxKernel, "the length of the transform");
  if (c.op() == Op::kRfft2d) {
    shape[2] = width / 2 + 1;
  } else if (c.Dims(1) != shape) {
    c.Invalid("{} must have the shape of {}", c.Input(1), c.Input(0));
  }
  return shape;
}

std::optional<Shape> MatMul(OpCheck& c) {
  const Shape &a = c.Dims(0), &b = c.Dims(1);
  if (a[0] != b[0] || a[2] != b[1]) {
    return c.Invalid("{} and {} must have shapes [N, H, C] and [N, C, W]", c.Input(0), c.Input(1));
  }
  return Shape{a[0], a[1], b[2]};
}

std::optional<Shape> Resize(OpCheck& c) {
  constexpr int64_t kMaxSide = 16383, kMaxNumerator = 2048;
  const ResizeMode mode = c.attributes.resize_mode;
  const bool widens = c.In(0).type != c.Out().type;
  if (mode != ResizeMode::kNearest && mode != ResizeMode::kBilinear) {
    c.Invalid("mode must be NEAREST or BILINEAR");
  } else if (!IsFloat(c.In(0).type) && widens != (mode == ResizeMode::kBilinear)) {
    c.Invalid("NEAREST keeps the type of {} and BILINEAR widens it", c.Input(0));
  }
  const auto scale = c.Sizes(1, 4), offset = c.Sizes(2, 2), border = c.Sizes(3, 2);
  if (!scale || !offset || !border) return std::nullopt;
  Shape shape = c.Dims(0);
  for (size_t axis = 0; axis < 2; ++axis) {
    const Size n = (*scale)[2 * axis], d = (*scale)[2 * axis + 1];
    const Size start = (*offset)[axis], end = (*border)[axis], size = shape[axis + 1];
    if (n <= 0 || d <= 0 || n > kMaxNumerator || d >= 16 * n) {
      return c.Invalid("{} holds {}/{}, but needs a numerator from 1 to {} and a ratio above 1/16",
                       c.Input(1), n, d, kMaxNumerator);
    }
    c.Limit(n / d, kMaxScale, "scale");
    if (start < -n || start >= 16 * n) {
      c.Invalid("{} holds {}, outside {} to {}", c.Input(2), start, -n, 16 * n - 1);
    }
    if (end < -16 * n || end >= n)
      c.Invalid("{} holds {}, outside {} to {}", c.Input(3), end, -16 * n, n - 1);
    const Size span = (size - 1) * n - start + end;
    if (span % d != 0) {
      return c.Invalid("axis {} of {} spans {}, which the scale's denominator {} does not divide", axis + 1,
                       c.Input(0), span, d);
    }
    shape[axis + 1] = span / d + 1;
    if (size > kMaxSide || shape[axis + 1] > kMaxSide) {
      c.Invalid("axis {} of {} and of the output must be at most {}", axis + 1, c.Input(0), kMaxSide);
    }
  }
  return shape;
}

}  // namespace tosavk::tosa::rules
