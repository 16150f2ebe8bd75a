// Normalizations.
#include "onnx/operators/norms.h"

#include <numeric>

#include "onnx/guards.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

struct Moments {
  Value mean, centred, variance;
};

// In two passes: the mean of squares less the squared mean would cancel.
Moments MomentsOver(Value x, const Integers& axes) {
  const Value mean = Mean(x, axes), centred = x - mean;
  return {mean, centred, Mean(centred * centred, axes)};
}

Value PlusEpsilon(Value x, double epsilon) {
  const Value added = x.builder().Scalar(x.type(), epsilon);
  return x + (x.known() ? added : Unflushed(added));
}

Value InverseDeviation(const Call& c, Value variance, float epsilon = 1e-5) {
  return Rsqrt(PlusEpsilon(variance, c.Real("epsilon", epsilon)));
}

Value Affine(Value x, Value scale, Value bias) { return bias ? x * scale + bias : x * scale; }

Value PerChannel(const Call& c, size_t input) { return Along(c[input], 1, c[0].rank()); }

Integers AxesFrom(const Call& c) { return Between(c[0].Axis(c.Int("axis", -1)), c[0].rank()); }

Values LayerNorm(const Call& c) {
  const Moments moments = MomentsOver(c[0], AxesFrom(c));
  const Value inverse = InverseDeviation(c, moments.variance);
  return {Affine(moments.centred * inverse, c[1], c.Optional(2)), moments.mean, inverse};
}

Values RmsNorm(const Call& c) {
  const Value inverse = InverseRms(c[0], AxesFrom(c), c.Real("epsilon", 1e-5));
  return {c[0] * inverse * c[1], inverse};
}

Values SkipLayerNorm(const Call& c) {
  const Value sum = c.Has(4) ? c[0] + c[1] + c[4] : c[0] + c[1];
  const Moments moments = MomentsOver(sum, {-1});
  const Value inverse = InverseDeviation(c, moments.variance, 1e-12);
  return {Affine(moments.centred * inverse, c[2], c.Optional(3)), moments.mean, inverse, sum};
}

Values SkipRmsNorm(const Call& c) {
  const Value sum = c.Has(3) ? c[0] + c[1] + c[3] : c[0] + c[1];
  const Value inverse = InverseRms(sum, {-1}, c.Real("epsilon", 1e-12));
  return {sum * inverse * c[2], Fill(c.b, inverse.type(), inverse.shape(), 0), inverse, sum};
}

Values BatchNorm(const Call& c) {
  if (c.opset < 14 && c.Wants(1)) Unsupported("training before opset 14 is not supported");
  if (c[0].rank() == 1)
    return {Reshape(BatchNorm(c.With({Unsqueeze(c[0], 1), c[1], c[2], c[3], c[4]}))[0], c[0].shape())};
  // Before opset 9, each element of an image could have parameters of its own.
  const auto parameter = [&](size_t input) {
    const bool is_per_channel = c.Flag("spatial", true) || c[input].count() == c[0].dim(1);
    return is_per_channel ? PerChannel(c, input) : Reshape(c[input], Part(c[0].shape(), 1));
  };
  const Value scale = parameter(1), bias = parameter(2);
  if (!c.Flag("training_mode"))
    return {(c[0] - parameter(3)) * (scale * InverseDeviation(c, parameter(4))) + bias};
  const Moments moments = MomentsOver(c[0], Join({{0}, Between(2, c[0].rank())}));
  const double momentum = c.Real("momentum", 0.9);
  const auto running = [&](Value old, Value now) {
    return old * momentum + Reshape(now, old.shape()) * (1 - momentum);
  };
  return {Affine(moments.centred * InverseDeviation(c, moments.variance), scale, bias),
          running(c[3], moments.mean), running(c[4], moments.variance)};
}

// The width of the image that `x` is, or was until an exporter flattened it to spell a group norm. Else 1.
Size WidthOf(Value x) {
  Builder& b = x.builder();
  while (x.rank() <= 3) {
    if (const Shape& emitted = b.EmittedShape(x); emitted.size() > 3) return emitted.back();
    const tosa::Operator* op = b.Producer(x);
    if (!op || (op->op != Op::kCast && op->op != Op::kReshape)) return 1;
    x = b.Operand(*op, 0);
  }
  return x.dim(-1);
}

// The length of equal pieces of the rows of `x`, which are all its axes from the third on. A power of two is
// likeliest to divide an image's rows too.
Size PieceOf(Value x) {
  constexpr int64_t kShortest = 16, kUsual = 64, kLongest = 128, kLongRow = 1 << 16;
  const Size size = Product(x.shape(), 2);
  if (AlwaysAtMost(size, kLongest)) return size;
  int64_t piece = std::gcd(size.Alignment(), size.Typical() < kLongRow ? kUsual : kLongest);
  if (piece >= kShortest) return piece;
  if (!size.IsFixed()) {
    const Size width = WidthOf(x);
    return width.Typical() > 1 && Divides(width, size) ? width : size;
  }
  for (piece = kLongest; size % piece != 0;) --piece;
  return piece >= kShortest ? piece : size;
}

Value InstanceNorm(const Call& c) {
  return Affine(Standardized(c, c[0], AtLeast(c[0].dim(1), 1)), PerChannel(c, 1), PerChannel(c, 2));
}

Value GroupNorm(const Call& c) {
  const Value x = c[0];
  const int64_t groups = c.Int("num_groups");
  Require(groups > 0 && x.dim(1) % groups == 0, "the groups do not divide the channels");
  const Size width = x.dim(1) / groups;
  // Before opset 21 there is one scale and bias for each group.
  const auto spread = [&](Value v) {
    return Along(v.count() == groups ? Repeat(v, 0, width) : v, 1, x.rank());
  };
  return Affine(Standardized(c, x, groups), spread(c[1]), spread(c[2]));
}

Value MeanVarianceNorm(const Call& c) {
  const Integers axes = Axes(c[0], c.Ints("axes", Integers{0, 2, 3}));
  const Moments moments = MomentsOver(c[0], axes.empty() ? Between(0, c[0].rank()) : axes);
  return moments.centred / PlusEpsilon(Sqrt(moments.variance), c.Real("epsilon", 1e-9));
}

Value LpNorm(const Call& c) {
  const int64_t axis = c.Int("axis", -1), p = c.Int("p", 2);
  Require(p == 1 || p == 2, "p must be 1 or 2");
  const Value norm = p == 1 ? Sum(Abs(c[0]), {axis}) : Sqrt(Sum(c[0] * c[0], {axis}));
  return Select(Equal(norm, 0), 0, c[0] / norm);
}

Value LocalResponseNorm(const Call& c) {
  const int64_t size = c.Int("size");
  Require(size > 0, "its size must be positive");
  const Value squares = Pad(c[0] * c[0], 1, (size - 1) / 2, size / 2, 0);
  Value sum = Slice(squares, 1, 0, c[0].dim(1));
  for (int64_t tap = 1; tap < size; ++tap) sum = sum + Slice(squares, 1, tap, c[0].dim(1));
  const Value base = sum * (c.Real("alpha", 1e-4) / static_cast<double>(size)) + c.Real("bias", 1);
  return c[0] * Pow(base, c.b.Scalar(base.type(), -c.Real("beta", 0.75)));
}

// An experiment of the first opsets, which detectors of that time still hold.
Value ImageScaler(const Call& c) {
  const Value scaled = c[0] * c.Real("scale", 1);
  const Attribute* bias = c.Find("bias");
  if (!bias) return scaled;
  const auto element = [&](int64_t i) { return bias->reals[i]; };
  return scaled + Along(c.b.Generate(scaled.type(), {std::ssize(bias->reals)}, element), 1, c[0].rank());
}

// clang-format off
constexpr Operator kRows[] = {
    {"BatchNormalization", BatchNorm, kBounded},
    {"GroupNormalization", GroupNorm, kBounded},
    {"ImageScaler", ImageScaler, kRounded},
    {"InstanceNormalization", InstanceNorm, kBounded},
    {"LRN", LocalResponseNorm, kRounded},
    {"LayerNormalization", LayerNorm, kBounded},
    {"LpNormalization", LpNorm, kBounded},
    {"MeanVarianceNormalization", MeanVarianceNorm, kBounded},
    {"RMSNormalization", RmsNorm, kBounded},
    {"SimplifiedLayerNormalization", RmsNorm, kBounded, kOther, "ONNX Runtime's name for RMSNormalization"},
    {"com.microsoft.SkipLayerNormalization", SkipLayerNorm, kBounded},
    {"com.microsoft.SkipSimplifiedLayerNormalization", SkipRmsNorm, kBounded},
};
// clang-format on

}  // namespace

Value InverseRms(Value x, const Integers& axes, double epsilon) {
  return Rsqrt(PlusEpsilon(Mean(x * x, axes), epsilon));
}

Value LayerNormalized(const Call& c, Value x, float default_epsilon) {
  const Moments moments = MomentsOver(x, {-1});
  return moments.centred * InverseDeviation(c, moments.variance, default_epsilon);
}

// A device needs more rows than an image has groups, so
// the moments are taken in pieces, and those are combined: the variance is that within pieces plus that
// between them.
Value Standardized(const Call& c, Value x, const Size& groups) {
  const Size length = x.dim(1) / groups * Product(x.shape(), 2);
  if (x.count() == 0) return x;
  const Size piece = PieceOf(x);
  const Value pieces = Reshape(x, {x.dim(0), groups, length / piece, piece});
  const Moments within = MomentsOver(pieces, {3});
  const Value mean = Mean(within.mean, {2}), apart = within.mean - mean;
  const Value variance = Same(length, piece) ? within.variance : Mean(within.variance + apart * apart, {2});
  return Reshape((pieces - mean) * InverseDeviation(c, variance), x.shape());
}

Rows Norms() { return kRows; }

}  // namespace tosavk::onnx::operators
