#include "onnx/algebra/integers.h"

#include "onnx/algebra/words.h"

namespace tosavk::onnx {
namespace {

using enum DType;

// A scalar if the interval settles it.
Value IsNegative(Value x) { return IntervalOf(x).low < 0 ? x < 0 : x.builder().Scalar(kBool, 0); }

Value Negated(Value x, Value negates) { return negates.IsAll(0) ? x : Select(negates, -x, x); }

Value Magnitude(Value x) {
  const Interval bounds = IntervalOf(x);
  return Within(Cast(Negated(x, IsNegative(x)), kUint64), {std::max<Number>(bounds.low, 0), bounds.Peak()});
}

// Short division, by digits of 16 bits. The divisor is at most 2^15, so a remainder and a digit fit int32.
Division DivideByDigits(Value a, Value b) {
  const Value divisor = LowWord(b);
  Value rest = a.builder().Scalar(kInt32, 0);
  const auto divide = [&](Value word) {
    Values digits;
    for (const Value digit : {Apply(Op::kLogicalRightShift, word, 16), word & 0xffff}) {
      const Value dividend = Apply(Op::kLogicalLeftShift, rest, 16) | digit;
      rest = dividend - digits.emplace_back(dividend / divisor) * divisor;
    }
    return Apply(Op::kLogicalLeftShift, digits[0], 16) | digits[1];
  };
  const Value high = divide(Reinterpret(HighWord(a), kInt32)), low = divide(LowWord(a));
  return {FromWords(kUint64, low, high), FromWords(kUint64, rest, {}, {0, IntervalOf(b).high})};
}

// Long division. FP32 estimates the quotient of what is left, a little low so that it never takes too much,
// and each round gains 19 bits.
Division DivideByEstimates(Value a, Value b) {
  b = Checked(b, ~Equal(b, 0), kDivisionByZero);
  const Value inverse = Apply(Op::kReciprocal, Cast(b, kFp32)) * (1 - 0x1p-20);
  Division result{a.builder().Scalar(kUint64, 0), a};
  const auto take = [&](Value times) {
    result = {result.quotient + times, Within(result.remainder - times * b, {0, IntervalOf(a).high})};
  };
  for (Number most = IntervalOf(a).high / std::max<Number>(IntervalOf(b).low, 1); most >= 2;
       most = most * 0x1p-19 + 1)
    take(Within(Cast(Cast(result.remainder, kFp32) * inverse, kUint64), {0, most.Whole()}));
  take(Cast(result.remainder >= b, kUint64));
  return result;
}

}  // namespace

Division DivideWide(Value a, Value b) {
  const Value dividend = Magnitude(a), divisor = Magnitude(b), is_negative = IsNegative(a);
  const Number most = IntervalOf(divisor).high;
  const auto [quotient, remainder] =
      most <= 0x1p15 ? DivideByDigits(dividend, divisor) : DivideByEstimates(dividend, divisor);
  const Value rest =
      Within(remainder, {0, std::min(std::max<Number>(most - 1, 0), IntervalOf(dividend).high)});
  return {Negated(Cast(quotient, a.type()), is_negative ^ IsNegative(b)),
          Negated(Cast(rest, a.type()), is_negative)};
}

Value IntegerRemainder(Value a, Value b) {
  if (a.type() != b.type()) Invalid("{} and {} differ in type", a.Describe(), b.Describe());
  if (Is64Bit(a.type()) && !(a.on_host() && b.on_host())) {
    if (IsWide(a) || IsWide(b)) return DivideWide(a, b).remainder;
    return Cast(IntegerRemainder(LowWord(a), LowWord(b)), a.type());
  }
  const Number most = std::max<Number>(IntervalOf(b).Peak() - 1, 0);
  return Within(a - a / b * b, {IntervalOf(a).low < 0 ? -most : 0, most});
}

// By squaring, with a step for each bit that the exponent may have.
Value IntegerPower(Value base, Value exponent) {
  // Each step costs two products. With 64 bits those are long, and a greater exponent could only overflow.
  constexpr int kMostOf64Bits = 127;
  const Value is_small = (base >= (IsUnsigned(base.type()) ? 0 : -1)) & (base <= 1);
  const Value is_negative = IsNegative(exponent), is_odd = Cast(exponent, kInt32) & 1;
  Value size = Select(is_negative, is_odd, Max(Saturate(exponent), 0));
  const Number most = Is64Bit(base.type()) && !(base.known() && size.known()) ? kMostOf64Bits : INT32_MAX - 2;
  if (IntervalOf(size).high > most) {
    size = Checked(size, (size <= most) | is_small, "the power overflows");
    size = Within(Select(size > most, most - 1 + is_odd, size), {0, most});
  }
  Value result = Fill(base.builder(), base.type(), base.shape(), 1), square = base;
  for (int64_t bit = 1; bit <= std::max<Number>(IntervalOf(size).high, 1); bit *= 2) {
    result = Select(Equal(size & bit, 0), result, result * square);
    square = square * square;
  }
  return Select(is_negative & ~is_small, 0, result);
}

// FP32 gives 21 bits, a step of Newton's method all but the last, and two comparisons that.
Value IntegerSqrt(Value x) {
  const Value square = Cast(x, kUint64);
  const auto as_root = [](Value root) { return Cast(Clamp(root, 0, UINT32_MAX), kUint64); };
  const Value real = Max(Cast(square, kFp32), 1), inverse = Apply(Op::kRsqrt, real);
  const Value first = as_root(Cast(real * inverse, kInt64));
  const Value step = Cast(Cast(Cast(square - first * first, kInt64), kFp32) * inverse * 0.5, kInt32);
  const Value root = as_root(Cast(first, kInt64) + Cast(step, kInt64)), next = Min(root + 1, UINT32_MAX);
  return Cast(Select(root * root > square, root - 1, Select(next * next <= square, next, root)), x.type());
}

Value IntegerMean(Value x, const Integers& axes, const Size& terms) {
  const DType type = x.type();
  const Interval each = IntervalOf(x);
  if (each.Peak() * IntervalOf(terms).high <= INT64_MAX)
    return Within(Cast(Sum(Cast(x, kInt64), axes) / terms, type), each);
  // Short division of the sum, by words. An offset of the high ones leaves nothing negative.
  const Number offset = type == kInt64 ? 0x1p31 : 0;
  const Value highs = Expand(Cast(ToSigned(HighWord(x)), kInt64) + 0x1p31, x.shape());
  const Value count = Scalar(x.builder(), kUint64, terms);
  const Division upper = DivideWide(Cast(Sum(highs, axes), kUint64), count);
  const Value lows = Sum(Cast(Reinterpret(LowWord(x), kUint32), kUint64), axes);
  const Division lower = DivideWide(upper.remainder * 0x1p32 + lows, count);
  const Value floor = Cast((upper.quotient - offset) * 0x1p32 + lower.quotient, type);
  return floor + Cast(IsNegative(floor) & ~Equal(lower.remainder, 0), type);
}

}  // namespace tosavk::onnx
