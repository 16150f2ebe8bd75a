// TOSA divides floats only by way of RECIPROCAL, and takes roots only by way of RSQRT, so 41 / 41 would come
// out just under 1. Each function starts from that estimate, and mends it as far as `Accuracy` asks. None
// depends on whether a backend fuses a multiplication and an addition, or flushes subnormals.
#include "onnx/algebra/division.h"

#include <cmath>

#include "onnx/algebra/soft_float.h"

namespace tosavk::onnx {
namespace {

using enum DType;
using enum Accuracy;

// The upper 12 of the 24 bits, rounded (Veltkamp). NaN past 2^115. The product is exact, so fusing it changes
// nothing.
Value HighHalf(Value x) {
  const Value shifted = x * 4096 + x;
  return shifted - (shifted - x);
}

// A fraction whose divisor was scaled to between 2^-64 and 2^64, where a reciprocal is far from being
// flushed. The dividend then leaves the range only if the quotient does. A size is that far already.
struct Fraction {
  Fraction(Value a, Value b) {
    const Value size = Abs(b), one = b.builder().Scalar(kFp32, 1);
    const Value scale = b.symbolic() && b.count() == 1
                            ? one
                            : Select(size > 0x1p64, 0x1p-64, Select(size < 0x1p-64, 0x1p64, one));
    dividend = scale.IsAll(1) ? a : a * scale;
    divisor = scale.IsAll(1) ? b : b * scale;
    inverse = Reciprocal(divisor);
  }

  Value Estimate() const { return dividend * inverse; }
  Value Correction() const { return Residual(dividend, Estimate(), divisor) * inverse; }

  // Whether a known inverse is relatively within `error` of the true one.
  bool InverseIsWithin(double error) const {
    bool is_within = inverse.known();
    for (int64_t i = 0; is_within && i < inverse.count(); ++i)
      is_within = !(std::abs(inverse.At(i).Real() * divisor.At(i).Real() - 1) > error);
    return is_within;
  }

  // Half an ULP is at least 2^-25 of a float, so with an inverse that close, the product rounds to an exact
  // quotient. An inverse that is further below is raised by an ULP. The product is then the exact quotient
  // or the float after it, and multiplying back tells which. That is cheaper than `Correction`, and takes no
  // small difference that could be flushed.
  Value Exact() const {
    if (InverseIsWithin(0x1p-25)) return Estimate();
    const Value quotient = dividend * Select(inverse * divisor < 1, inverse + inverse * 0x1.8p-24, inverse);
    return Select(Abs(quotient * divisor) > Abs(dividend), quotient * (1 - 0x1p-24), quotient);
  }

  Value dividend, divisor, inverse;
};

// The correction is NaN at infinities and near the top of the range.
Value Corrected(Value estimate, Value correction, Value otherwise) {
  return Select(Abs(correction) < kInfinity, estimate + correction, otherwise);
}

Value SqrtOnDevice(Value x) {
  // The bounds touch only zero and infinity, which would give NaN.
  const Value inverse = Clamp(Rsqrt(x), 0x1p-65, 0x1p64), estimate = x * inverse;
  const Accuracy accuracy = x.builder().accuracy();
  if (accuracy == kEstimate) return estimate;
  const Value exact = ExactRoot(x, 2, estimate);
  if (accuracy == kExact) return exact;
  // Below that, terms of the residual could be flushed.
  return Select(x > 0x1p-72, Corrected(exact, Residual(x, exact, exact) * (inverse * 0.5), exact), exact);
}

}  // namespace

// Each factor is split into halves of 12 bits, whose products are exact.
Value Residual(Value a, Value b, Value c) {
  const Value b_high = HighHalf(b), c_high = HighHalf(c), b_low = b - b_high, c_low = c - c_high;
  return a - b_high * c_high - b_high * c_low - b_low * c_high - b_low * c_low;
}

Value DivideFloats(Value a, Value b) {
  const Fraction fraction(a, b);
  const Accuracy accuracy = a.builder().accuracy();
  if (accuracy == kEstimate || fraction.InverseIsWithin(0)) return fraction.Estimate();
  const Value exact = fraction.Exact();
  if (accuracy == kExact) return exact;
  // Below that, terms of the residual could be flushed.
  return Select(Abs(exact) > 0x1p-24, Corrected(fraction.Estimate(), fraction.Correction(), exact), exact);
}

Value NearestQuotient(Value a, Value b) {
  const Accuracy outer = a.builder().SetAccuracy(kNearest);
  const Value quotient = a / b;
  a.builder().SetAccuracy(outer);
  return quotient;
}

Value CountSteps(Value x, Value step) {
  if (const auto folded =
          Fold(x.type(), {x, step}, [](const Number* v) { return v[0].Real() / v[1].Real(); }))
    return *folded;
  const Fraction fraction(x, step);
  const Value estimate = fraction.Estimate();
  return fraction.InverseIsWithin(0) ? estimate : Corrected(estimate, fraction.Correction(), estimate);
}

Value WholePower(Value base, int exponent) {
  if (exponent == 0) return Fill(base.builder(), base.type(), base.shape(), 1);
  if (exponent == 1) return base;
  const Value root = WholePower(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

// An exact root has at most half the bits of its power, so rounding to those finds it.
Value ExactRoot(Value x, int degree, Value estimate) {
  const Value candidate = HighHalf(estimate);
  return Select(Equal(WholePower(candidate, degree), x), candidate, estimate);
}

Value Sqrt(Value x) {
  if (!IsFloat(x.type())) Invalid("it needs floats, not {}", x.Describe());
  if (const auto folded = Fold(x.type(), {x}, [](const Number* v) { return std::sqrt(v[0].Real()); }))
    return *folded;
  if (x.type() == kFp64) return SqrtOfDouble(x);
  Value::State root = SqrtOnDevice(x).state();
  root.radicand = x;
  return x.builder().Add(std::move(root));
}

// Norms take the inverse of a root in every layer, where mending the root first slows decoding. Only a power
// of four has an exact one.
Value Inverse(Value x) {
  if (x.builder().accuracy() == kNearest) return 1 / x;
  if (!x.state().radicand) return Reciprocal(x);
  const Value radicand = Reshape(x.state().radicand, x.shape()), estimate = Rsqrt(radicand);
  const Value candidate = HighHalf(estimate);
  return Select(Equal(candidate * radicand * candidate, 1), candidate, estimate);
}

}  // namespace tosavk::onnx
