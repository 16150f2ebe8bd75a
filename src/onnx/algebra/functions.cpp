#include "onnx/algebra/functions.h"

#include <cmath>
#include <numbers>

#include "onnx/algebra/integers.h"
#include "onnx/algebra/soft_float.h"

namespace tosavk::onnx {
namespace {

using enum DType;
using std::numbers::pi;

// A constant whole exponent up to this is multiplied out.
constexpr int kMaxWholeExponent = 64;

// The result, unless it is left to a series below. Those would not be exact enough for FP64.
std::optional<Value> Exactly(Value x, double (*on_host)(double), Value (*of_double)(Value) = nullptr) {
  if (!IsFloat(x.type())) Invalid("it needs floats, not {}", x.Describe());
  const std::optional<Value> folded =
      Fold(x.type(), {x}, [&](const Number* v) { return on_host(v[0].Real()); });
  if (folded || x.type() != kFp64) return folded;
  if (!of_double) Unsupported("it is not computed in float64 on the device");
  return of_double(x);
}

// The sum of coefficient(i) x^i, for i below `terms`.
Value Series(Value x, int terms, double (*coefficient)(int)) {
  Value sum = x.builder().Scalar(x.type(), coefficient(terms - 1));
  for (int i = terms - 2; i >= 0; --i) sum = sum * x + coefficient(i);
  return sum;
}

Value WithSignOf(Value size, Value x) { return Select(x < 0, -size, size); }

Value IsOdd(Value whole) { return whole * 0.5 > Floor(whole * 0.5); }

// Long division, by digits of 20 bits.
Value FloatRemainder(Value a, Value b) {
  constexpr int kDigitBits = 20, kDigits = 3;
  // Splitting a factor overflows near the top of the range.
  const Value scale = Select(Abs(a) > 0x1p100, a.builder().Scalar(kFp32, 0x1p-24), 1);
  const Value divisor = Abs(b) * scale;
  Value rest = Abs(a) * scale;
  const Value fits = rest * std::ldexp(1.0, -kDigitBits * kDigits) < divisor;
  for (int digit = kDigits - 1; digit >= 0; --digit) {
    const Value unit = divisor * std::ldexp(1.0, kDigitBits * digit);
    // The nearest digit leaves less than a unit either way, which a float holds exactly.
    const Value left = Residual(rest, Floor(rest * Reciprocal(unit) + 0.5), unit);
    rest = Select(rest >= unit, Select(left < 0, left + unit, left), rest);
  }
  const Value has_remainder = (Abs(a) < kInfinity) & (Abs(b) > 0);
  const Value is_number = Checked(Cast(has_remainder, kInt32), fits | ~has_remainder,
                                  "the quotient is over 2^60, too large to take a remainder") > 0;
  return Select(is_number, Select(Abs(a) < Abs(b), a, WithSignOf(rest * Reciprocal(scale), a)), kNan);
}

// TOSA's POW is defined for positive, finite bases and finite exponents only, and is never exact.
Value EstimatedPower(Value base, Value exponent) {
  const Value size = Abs(base), is_whole = Equal(exponent, Floor(exponent));
  const Value is_plain = (size > 0) & (size < kInfinity) & (Abs(exponent) < kInfinity);
  const Value plain = Apply(Op::kPow, Select(is_plain, size, 1), Select(is_plain, exponent, 1));
  const Value limit = Select((size > 1) ^ (exponent < 0), base.builder().Scalar(base.type(), kInfinity), 0);
  const Value magnitude = Select(is_plain, plain, Select(Equal(size, 1), size, limit));
  const Value is_nan = IsNan(base) | IsNan(exponent) | ((base < 0) & (size < kInfinity) & ~is_whole);
  const Value result = Select((base < 0) & is_whole & IsOdd(exponent), -magnitude, magnitude);
  return Select(Equal(exponent, 0) | Equal(base, 1), 1, Select(is_nan, kNan, result));
}

// For an exponent that is a whole number of quarters: a factor for each of its bits, which is exact if the
// power is. Only zeros and ones have exact powers past 127.
constexpr int kQuartersLimit = 4 * 128;
Value PowerByQuarters(Value base, Value is_negative, Value quarters) {
  const auto factor = [&](int bit, Value power) { return Select(Equal(quarters & bit, 0), 1, power); };
  const Value root = Sqrt(base), roots = factor(2, root) * factor(1, Sqrt(root));
  Value result = Select(is_negative, Inverse(roots), roots);
  Value square = Select(is_negative, Reciprocal(base), base);
  for (int bit = 4; bit < kQuartersLimit && !(quarters < bit).IsAll(1); bit *= 2) {
    result = result * factor(bit, square);
    square = square * square;
  }
  return Expand(result, Broadcast(base.shape(), quarters.shape()));
}

// The degree of the root that a constant such as 1 / 3 stands for, if it is one that could be exact.
std::optional<int> DegreeOf(Value exponent) {
  for (int degree = 3; degree < kQuartersLimit / 4 && exponent.known() && exponent.count() == 1; ++degree) {
    if (exponent.At(0) == 1 / static_cast<float>(degree)) return degree;
  }
  return std::nullopt;
}

Value FloatPower(Value base, Value exponent) {
  const Value quarters = Abs(exponent) * 4;
  const Value is_short = Equal(quarters, Floor(quarters)) & (quarters < kQuartersLimit);
  const Value product = PowerByQuarters(base, exponent < 0, Cast(Select(is_short, quarters, 0), kInt32));
  if (is_short.IsAll(1)) return product;
  const Value estimate = EstimatedPower(base, exponent);
  if (const std::optional<int> degree = DegreeOf(exponent)) return ExactRoot(base, *degree, estimate);
  return Select(is_short, Select(base > -kInfinity, product, estimate), estimate);
}

Value PowerOfIntegers(Value base, Value exponent) {
  if (!IsFloat(exponent.type())) return IntegerPower(base, exponent);
  const Value real = Cast(exponent, kFp32), is_whole = Equal(real, Floor(real));
  const Value whole = IntegerPower(base, Cast(Select(is_whole, real, 0), kInt64));
  if (is_whole.IsAll(1)) return whole;
  const Value is_root = Equal(real, 0.5) & (base >= 0);
  // A root that is a whole number may come out just below it.
  const Value estimate =
      Select(is_whole | is_root, 0, EstimatedPower(Cast(base, kFp32), real) * (1 + 0x1p-20));
  const Value other = Checked(Cast(Cast(estimate, kInt32), base.type()), estimate < 0x1p16,
                              "a fractional power of an integer is NaN, or too large for FP32 to get right");
  return Select(is_whole, whole, Select(is_root, IntegerSqrt(base), other));
}

}  // namespace

Value IsNan(Value x) { return ~Equal(x, x); }

Value Round(Value x) {
  const Value below = Floor(x), fraction = x - below;
  return Select((fraction > 0.5) | (Equal(fraction, 0.5) & IsOdd(below)), Apply(Op::kCeil, x), below);
}

Value Remainder(Value a, Value b) {
  if (!IsFloat(a.type())) return IntegerRemainder(a, b);
  if (const auto folded =
          Fold(a.type(), {a, b}, [](const Number* v) { return std::fmod(v[0].Real(), v[1].Real()); }))
    return *folded;
  return FloatRemainder(a, b);
}

Value Modulo(Value a, Value b) {
  const Value rest = Remainder(a, b);
  return IsUnsigned(a.type()) ? rest
                              : Select(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest);
}

Value Pow(Value base, Value exponent) {
  const DType type = base.type();
  if (!IsFloat(type)) return PowerOfIntegers(base, exponent);
  if (const auto folded =
          Fold(type, {base, exponent}, [](const Number* v) { return std::pow(v[0].Real(), v[1].Real()); }))
    return *folded;
  if (exponent.known() && exponent.count() == 1) {
    const double power = exponent.At(0).Real();
    base = Lift(base, exponent.rank());
    if (power == std::floor(power) && power >= 0 && power <= kMaxWholeExponent)
      return WholePower(base, static_cast<int>(power));
  }
  return FloatPower(base, Cast(exponent, type));
}

// Near zero, 2 atanh(x / (2 + x)) by its series.
Value Log1p(Value x) {
  if (const auto exact = Exactly(x, std::log1p, Log1pOfDouble)) return *exact;
  const Value twice = x * Reciprocal(x * 0.5 + 1);
  const Value near = twice * Series(twice * twice * 0.25, 5, [](int i) { return 1.0 / (2 * i + 1); });
  return Select(Abs(x) < 0.25, near, Log(x + 1));
}

Value Expm1(Value x) {
  if (const auto exact = Exactly(x, std::expm1, Expm1OfDouble)) return *exact;
  const Value near = x * Series(x, 8, [](int i) { return 1 / std::tgamma(i + 2.0); });
  return Select(Abs(x) < 0.5, near, Exp(x) - 1);
}

Value Softplus(Value x) { return Max(x, 0) + Log1p(Exp(-Abs(x))); }

Value Gelu(Value x, bool by_tanh) {
  const Value gate =
      by_tanh ? Tanh((x + x * x * x * 0.044715) * std::sqrt(2 / pi)) : Apply(Op::kErf, x * std::sqrt(0.5));
  return (gate + 1) * 0.5 * x;
}

Value Sinh(Value x) {
  if (const auto exact = Exactly(x, std::sinh)) return *exact;
  const Value near = x * Series(x * x, 6, [](int i) { return 1 / std::tgamma(2 * i + 2.0); });
  // By halves, since exp(x) overflows before sinh(x) does.
  const Value root = Exp(Abs(x) * 0.5), inverse = Reciprocal(root);
  return Select(Abs(x) < 1, near, WithSignOf(root * 0.5 * root - inverse * 0.5 * inverse, x));
}

Value Cosh(Value x) {
  const Value root = Exp(Abs(x) * 0.5), inverse = Reciprocal(root);
  return root * 0.5 * root + inverse * 0.5 * inverse;
}

// Two identities bring the argument under tan(pi / 8), where the series is short.
Value Atan(Value x) {
  if (const auto exact = Exactly(x, std::atan)) return *exact;
  const Value size = Abs(x), is_steep = size > 1, slope = Select(is_steep, Reciprocal(size), size);
  const Value is_far = slope > std::tan(pi / 8),
              t = Select(is_far, (slope - 1) * Reciprocal(slope + 1), slope);
  const Value rest = t * Series(t * t, 10, [](int i) { return (i % 2 == 0 ? 1.0 : -1.0) / (2 * i + 1); });
  const Value angle = Select(is_far, rest + pi / 4, rest);
  return WithSignOf(Select(is_steep, pi / 2 - angle, angle), x);
}

Value Asinh(Value x) {
  if (const auto exact = Exactly(x, std::asinh)) return *exact;
  const Value size = Abs(x), near = Log1p(size + size * size * Reciprocal(Sqrt(size * size + 1) + 1));
  return WithSignOf(Select(size > 0x1p12, Log(size) + std::numbers::ln2, near), x);
}

Value Atanh(Value x) { return WithSignOf(Log1p(Abs(x) * 2 * Reciprocal(1 - Abs(x))) * 0.5, x); }

Value Softmax(Value x, int64_t axis) {
  const Value weights = Exp(x - Reduce(Op::kMaximum, x, {axis}));
  return weights * Reciprocal(Sum(weights, {axis}));
}

Value LogSoftmax(Value x, int64_t axis) {
  const Value shifted = x - Reduce(Op::kMaximum, x, {axis});
  // The greatest term is 1, and a sum with it would lose all that tells a probability from 1.
  const Value is_greatest = Equal(shifted, 0);
  const Value ties = Sum(Cast(is_greatest, x.type()), {axis}) - 1;
  return shifted - Log1p(Sum(Select(is_greatest, 0, Exp(shifted)), {axis}) + ties);
}

}  // namespace tosavk::onnx
