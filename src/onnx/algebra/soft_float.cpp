// Each operation unpacks its operands into a sign, an exponent and an integer, computes at least two bits
// more than it keeps, and packs the result. The lowest bit is sticky: it is set if anything below it was
// lost.
#include "onnx/algebra/soft_float.h"

#include <cmath>
#include <numbers>

#include "onnx/algebra/words.h"

namespace tosavk::onnx {
namespace {

using enum DType;

constexpr int kFractionBits = 52, kBias = 1023, kTopField = 2047;
constexpr uint64_t kSignBit = uint64_t{1} << 63, kHiddenBit = uint64_t{1} << kFractionBits;
constexpr uint64_t kInfinityBits = kTopField * kHiddenBit, kNanBits = kInfinityBits | kHiddenBit >> 1;

// ± digits 2^exponent, with a uint64 and an int32.
struct Parts {
  Value is_negative, digits, exponent;
};

Value Amount(Term places, Value x) { return Cast(Clamp(Cast(places.Beside(x), kInt32), 0, 63), x.type()); }
Value Left(Value x, Term places) { return Apply(Op::kLogicalLeftShift, x, Amount(places, x)); }
Value Right(Value x, Term places) { return Apply(Op::kLogicalRightShift, x, Amount(places, x)); }
Value IsZero(Value x) { return Equal(LowWord(x) | Reinterpret(HighWord(x), kInt32), 0); }
Value Sticky(Value kept, Value lost) { return kept | Cast(~IsZero(lost), kUint64); }

Value RightSticky(Value x, Value places) {
  const Value kept = Right(x, places);
  return Sticky(kept, Left(kept, places) ^ x);
}

Value LeadingZeros(Value x) {
  const Value high = Expand(Reinterpret(HighWord(x), kInt32), x.shape()), is_short = Equal(high, 0);
  const Value word = Select(is_short, LowWord(x), high);
  return Within(x.builder().Emit(Op::kClz, kInt32, {word}), {0, 32}) + Cast(is_short, kInt32) * 32;
}

Value Magnitude(Value x) { return BitsOf(x) & (kSignBit - 1); }
Value IsNegative(Value x) { return Reinterpret(HighWord(BitsOf(x)), kInt32) < 0; }
Value IsNotNumber(Value x) { return Magnitude(x) > kInfinityBits; }
Value IsInfinite(Value x) { return Equal(Magnitude(x), kInfinityBits); }
Value IsFinite(Value x) { return Magnitude(x) < kInfinityBits; }

Value Signed(Value is_negative, Value magnitude) {
  return FromBits(magnitude | Left(Cast(is_negative, kUint64), 63));
}

Parts Unpack(Value x) {
  const Value field = Cast(Right(Magnitude(x), kFractionBits), kInt32),
              fraction = BitsOf(x) & (kHiddenBit - 1);
  return {IsNegative(x), Select(field > 0, fraction | kHiddenBit, fraction),
          Max(field, 1) - (kBias + kFractionBits)};
}

// With the highest digit at this bit, unless all are zero.
Parts Normalized(const Parts& x, int bit) {
  const Value places = LeadingZeros(x.digits) - (63 - bit);
  return {x.is_negative, Within(Left(x.digits, places), {0, (Integer{2} << bit) - 1}), x.exponent - places};
}

// To nearest, and ties to even. At least two places must go.
Value Rounded(Value digits, Value places) {
  const Value guarded = RightSticky(digits, places - 2);
  return Right(guarded + ((Right(guarded, 2) & 1) + 1), 2);
}

// The bits but for the sign. A carry out of the fraction raises the exponent, if need be to infinity.
Value Pack(const Parts& given) {
  const Parts x = Normalized(given, 63);
  const Value field = x.exponent + (63 + kBias);
  const Value fraction = Rounded(x.digits, Max(1 - field, 0) + (63 - kFractionBits));
  const Value bits = Left(Cast(Clamp(field, 1, kTopField) - 1, kUint64), kFractionBits) + fraction;
  return Select(IsZero(given.digits), 0, Select(field >= kTopField, kInfinityBits, bits));
}

Value Result(const Parts& x, Value is_infinite, Value is_nan) {
  return Signed(x.is_negative, Select(is_nan, kNanBits, Select(is_infinite, kInfinityBits, Pack(x))));
}

Value Add(Value a, Value b) {
  constexpr int kSpare = 9;
  const Value swaps = Magnitude(a) < Magnitude(b), large = Select(swaps, b, a), small = Select(swaps, a, b);
  const Parts x = Unpack(large), y = Unpack(small);
  const Value cancels = x.is_negative ^ y.is_negative, first = Left(x.digits, kSpare);
  const Value second = RightSticky(Left(y.digits, kSpare), x.exponent - y.exponent);
  const Value sum = Select(cancels, first - second, first + second);
  return Result({x.is_negative & ~(cancels & IsZero(sum)), sum, x.exponent - kSpare}, IsInfinite(large),
                IsNotNumber(large) | (IsInfinite(small) & cancels));
}

// By halves of 27 bits, whose products fit 64. The top 62 of the 106 bits are kept.
Value Multiply(Value a, Value b) {
  constexpr int kHalf = 27, kDropped = 44;
  const Parts x = Normalized(Unpack(a), kFractionBits), y = Normalized(Unpack(b), kFractionBits);
  const auto below = [](Value digits, int bit) { return digits & ((uint64_t{1} << bit) - 1); };
  const Value x_low = below(x.digits, kHalf), x_high = Right(x.digits, kHalf);
  const Value y_low = below(y.digits, kHalf), y_high = Right(y.digits, kHalf);
  const Value low = x_low * y_low, middle = x_high * y_low + x_low * y_high + Right(low, kHalf);
  const Value digits = Sticky(Left(x_high * y_high, 2 * kHalf - kDropped) + Right(middle, kDropped - kHalf),
                              below(low, kHalf) | below(middle, kDropped - kHalf));
  const Value is_infinite = IsInfinite(a) | IsInfinite(b);
  return Result({x.is_negative ^ y.is_negative, digits, x.exponent + y.exponent + kDropped}, is_infinite,
                IsNotNumber(a) | IsNotNumber(b) | (is_infinite & (IsZero(x.digits) | IsZero(y.digits))));
}

// Long division. FP32 estimates each digit to within one, and the remainder, which has a sign, is exact.
Value Divide(Value a, Value b) {
  constexpr int kDigitBits = 19, kDigits = 3;
  const Parts x = Normalized(Unpack(a), kFractionBits), y = Normalized(Unpack(b), kFractionBits);
  const Value divisor = Cast(y.digits | kHiddenBit, kInt64);
  const Value inverse = Apply(Op::kReciprocal, Cast(divisor, kFp32)) * (1 << kDigitBits);
  Value rest = Cast(x.digits, kInt64), quotient = a.builder().Scalar(kInt64, 0);
  for (int i = 0; i < kDigits; ++i) {
    const Value digit = Cast(Cast(Apply(Op::kFloor, Cast(rest, kFp32) * inverse + 0.5), kInt32), kInt64);
    rest = Left(rest, kDigitBits) - digit * divisor;
    quotient = Left(quotient, kDigitBits) + digit;
  }
  const Value digits = Sticky(Cast(quotient - Cast(rest < 0, kInt64), kUint64), rest);
  const Value by_zero = IsZero(y.digits);
  return Result(
      {x.is_negative ^ y.is_negative, Select(IsInfinite(b), 0, digits),
       x.exponent - y.exponent - kDigits * kDigitBits},
      IsInfinite(a) | by_zero,
      IsNotNumber(a) | IsNotNumber(b) | (IsInfinite(a) & IsInfinite(b)) | (by_zero & IsZero(x.digits)));
}

Value Compare(Op op, Value a, Value b) {
  const auto key = [](Value x) {
    const Value size = Cast(Magnitude(x), kInt64);
    return Select(IsNegative(x), -size, size);
  };
  return Apply(op, key(a), key(b)) & ~(IsNotNumber(a) | IsNotNumber(b));
}

Value Floor(Value x) {
  const Parts parts = Unpack(x);
  const Value size = Magnitude(x), fraction = Left(x.builder().Scalar(kUint64, 1), -parts.exponent) - 1;
  const Value whole = Select(parts.is_negative, size + fraction, size) & ~fraction;
  const Value near_zero = Cast(parts.is_negative & ~IsZero(size), kUint64) * (kBias * kHiddenBit);
  return Signed(parts.is_negative, Select(parts.exponent < -kFractionBits, near_zero, whole));
}

// From -126 up to 128, which gives infinity.
Value PowerOfTwo(Value power) {
  const Value all = power.builder().Generate(kFp32, {255}, [](int64_t i) { return std::exp2(i - 126); });
  return Take(all, 0, Clamp(power, -126, 128) + 126);
}

// TOSA cannot read the bits of a float. A logarithm finds the exponent to within one, which leaves the digits
// whole.
Value FromFp32(Value x) {
  constexpr int kPlaces = 25;
  const Value is_plain = (Abs(x) > 0) & (Abs(x) < kInfinity), size = Select(is_plain, Abs(x), 1);
  const Value estimate = Apply(Op::kFloor, Apply(Op::kLog, size) * std::numbers::log2e);
  const Value power = Cast(Clamp(estimate, -126, 126), kInt32);
  const Value digits = Cast(Select(is_plain, size * PowerOfTwo(-power) * (1 << kPlaces), 0), kInt32);
  return Result({x < 0, Cast(Max(digits, 0), kUint64), power - kPlaces}, Equal(Abs(x), kInfinity),
                ~Equal(x, x));
}

Value FromInteger(Value x) {
  Builder& b = x.builder();
  const Value is_negative = IntervalOf(x).low < 0 ? x < 0 : b.Scalar(kBool, 0), bits = Cast(x, kUint64);
  return Signed(is_negative, Pack({is_negative, Select(is_negative, -bits, bits), b.Scalar(kInt32, 0)}));
}

// What does not fit 64 bits gives what it does from FP32.
Value ToInteger(Value x, DType type) {
  const auto [is_negative, digits, exponent] = Unpack(x);
  const Value size = Right(Left(digits, exponent), -exponent);
  const Value fits = exponent < (type == kUint64 ? 64 : 63) - kFractionBits;
  return Cast(Select(fits, Select(is_negative, -size, size), kSignBit), type);
}

}  // namespace

Value BitsOf(Value x) {
  if (x.symbolic()) x = x.builder().Generate(kFp64, x.shape(), [&](int64_t i) { return x.At(i).Real(); });
  if (x.known()) return Reinterpret(x, kUint64);
  return FromWords(kUint64, Reshape(x.state().low_word, x.shape()), Reshape(x.state().high_word, x.shape()));
}

Value FromBits(Value bits) {
  if (bits.known()) return Reinterpret(bits, kFp64);
  return bits.builder().Add({.type = kFp64,
                             .shape = bits.shape(),
                             .low_word = LowWord(bits),
                             .high_word = Reinterpret(Expand(HighWord(bits), bits.shape()), kInt32)});
}

Value CastDouble(Value x, DType type) {
  if (type == kFp64) return IsFloat(x.type()) ? FromFp32(Cast(x, kFp32)) : FromInteger(x);
  if (IsFloat(type)) Unsupported("it is not computed in float64 on the device");
  return type == kBool ? ~IsZero(Magnitude(x)) : ToInteger(x, type);
}

Value RoundToFp32(Value x) {
  constexpr int kKept = 23, kLeastPower = -126;
  const Parts parts = Normalized(Unpack(x), 63);
  const Value power = parts.exponent + 63;
  const Value digits = Rounded(parts.digits, Max(kLeastPower - power, 0) + (63 - kKept));
  const Value size = Cast(Cast(digits, kInt32), kFp32) * std::exp2(-kKept) * PowerOfTwo(power);
  return Select(IsNotNumber(x), kNan, Select(parts.is_negative, -size, size));
}

Value TimesPowerOfTwo(Value x, Value power) {
  const auto [is_negative, digits, exponent] = Unpack(x);
  return Select(IsFinite(x), Signed(is_negative, Pack({is_negative, digits, exponent + power})), x);
}

Value ExponentOf(Value x) { return Normalized(Unpack(x), 63).exponent + 63; }

Value ApplyDouble(Op op, Value x) {
  switch (op) {
    case Op::kAbs: return FromBits(Magnitude(x));
    case Op::kNegate: return FromBits(BitsOf(x) ^ kSignBit);
    case Op::kFloor: return Floor(x);
    case Op::kCeil: return -Floor(-x);
    case Op::kReciprocal: return 1 / x;
    case Op::kRsqrt: return 1 / SqrtOfDouble(x);
    case Op::kExp: return ExpOfDouble(x);
    case Op::kLog: return LogOfDouble(x);
    case Op::kSin:
    case Op::kCos: return SineOfDouble(x, op == Op::kCos);
    case Op::kSigmoid: return 1 / (ExpOfDouble(-x) + 1);
    case Op::kTanh: {
      const Value grown = Expm1OfDouble(Min(x, 20) * 2);
      return grown / (grown + 2);
    }
    default: Unsupported("it is not computed in float64 on the device");
  }
}

Value ApplyDouble(Op op, Value a, Value b) {
  switch (op) {
    case Op::kAdd: return Add(a, b);
    case Op::kSub: return Add(a, -b);
    case Op::kMul: return Multiply(a, b);
    case Op::kIntDiv: return Divide(a, b);
    case Op::kPow: return ExpOfDouble(LogOfDouble(a) * b);
    case Op::kMaximum: return Select((a > b) | IsNotNumber(a), a, b);
    case Op::kMinimum: return Select((a < b) | IsNotNumber(a), a, b);
    default: return Compare(op, a, b);
  }
}

}  // namespace tosavk::onnx
