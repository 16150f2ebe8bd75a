// TOSA has neither a carry nor the high half of a product, so sums and products are done as by hand, in
// digits of 16 bits. Each column of digits is added up in an int32, and the carries are passed on once, at
// the end. Intervals tell which digits are zero, and those cost nothing.
#include "onnx/algebra/wide.h"

#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "onnx/algebra/integers.h"

namespace tosavk::onnx {
namespace {

using enum DType;

constexpr int kDigitBits = 16, kDigits = 4;
constexpr Number kDigitMask = 0xffff;
// A column may hold this much, and still take a carry.
constexpr Interval kColumnBounds{-0x1p30, 0x1p30};

Value Unsigned(Value word) { return Reinterpret(word, kUint32); }
Value ShiftLeft(Term x, Term amount) { return Apply(Op::kLogicalLeftShift, x, amount); }
Value ShiftRight(Term x, Term amount) { return Apply(Op::kLogicalRightShift, x, amount); }
Value ShiftSigned(Term x, Term amount) { return Apply(Op::kArithmeticRightShift, x, amount); }

// The lowest first. Only the last may be negative, and those that would follow it are zero.
Values DigitsOf(Value x) {
  Values digits;
  const auto append = [&](Value word, bool is_last) {
    const bool is_signed = is_last && !IsUnsigned(word.type());
    word = Reinterpret(word, kInt32);
    if (is_last && Interval{is_signed ? -0x1p15 : 0, kDigitMask}.Contains(IntervalOf(word))) {
      if (!word.IsAll(0) || digits.empty()) digits.push_back(word);
      return;
    }
    digits.push_back(word & kDigitMask);
    digits.push_back(is_signed ? ShiftSigned(word, kDigitBits) : ShiftRight(word, kDigitBits));
  };
  append(LowWord(x), !IsWide(x));
  if (IsWide(x)) append(HighWord(x), true);
  return digits;
}

class Columns {
 public:
  explicit Columns(Builder& b) { sums_.fill(b.Scalar(kInt32, 0)); }

  void Add(size_t column, Value term, Op op = Op::kAdd) {
    if (column < kDigits) sums_[column] = Apply(op, sums_[column], term);
  }

  Value Carry(DType type, Interval bounds) {
    for (size_t i = 1; i < kDigits; ++i) Add(i, ShiftSigned(sums_[i - 1], kDigitBits));
    const auto word = [&](size_t i) { return (sums_[i] & kDigitMask) | ShiftLeft(sums_[i + 1], kDigitBits); };
    return FromWords(type, word(0), word(2), bounds);
  }

 private:
  std::array<Value, kDigits> sums_;
};

Value AddOrSubtract(Op op, Value a, Value b, Interval bounds) {
  Columns columns(a.builder());
  for (size_t i = 0; const Value digit : DigitsOf(a)) columns.Add(i++, digit);
  for (size_t i = 0; const Value digit : DigitsOf(b)) columns.Add(i++, digit, op);
  return columns.Carry(a.type(), bounds);
}

Value Multiply(Value a, Value b, Interval bounds) {
  const Values left = DigitsOf(a), right = DigitsOf(b);
  Columns columns(a.builder());
  for (size_t i = 0; i < left.size(); ++i) {
    for (size_t j = 0; j < right.size() && i + j < kDigits; ++j) {
      // Of two digits with no sign, it may take all 32 bits.
      const bool is_signed = IntervalOf(left[i]).low < 0 || IntervalOf(right[j]).low < 0;
      const Value product = left[i] * right[j];
      columns.Add(i + j, product & kDigitMask);
      columns.Add(i + j + 1, is_signed ? ShiftSigned(product, kDigitBits) : ShiftRight(product, kDigitBits));
    }
  }
  return columns.Carry(a.type(), bounds);
}

Value Compare(Op op, Value a, Value b) {
  // Beside an integer short of int32's ends, those ends serve for all beyond them.
  constexpr Interval kInner{INT32_MIN + 1, INT32_MAX - 1};
  if ((!IsWide(a) && !IsWide(b)) || kInner.Contains(IntervalOf(a)) || kInner.Contains(IntervalOf(b)))
    return Apply(op, Saturate(a), Saturate(b));
  const Value ties = Equal(HighWord(a), HighWord(b));
  if (op == Op::kEqual) return ties & Equal(LowWord(a), LowWord(b));
  return (HighWord(a) > HighWord(b)) | (ties & Apply(op, Unsigned(LowWord(a)), Unsigned(LowWord(b))));
}

// The amount is from 0 to 63.
Value Shift(Op op, Value x, Value amount, Interval bounds) {
  const Value low = LowWord(x), high = Reinterpret(HighWord(x), kInt32), within = LowWord(amount) & 31;
  const Value is_far = LowWord(amount) >= 32;
  // In two steps, since no word can be shifted by 32.
  const auto crossing = [&](Op other, Value word) {
    return Apply(other, Apply(other, word, 1), 31 - within);
  };
  if (op == Op::kLogicalLeftShift) {
    const Value moved = ShiftLeft(low, within);
    return FromWords(x.type(), Select(is_far, 0, moved),
                     Select(is_far, moved, ShiftLeft(high, within) | crossing(Op::kLogicalRightShift, low)),
                     bounds);
  }
  const Value moved = Apply(op, high, within);
  const Value fill = op == Op::kArithmeticRightShift ? ShiftSigned(high, 31) : x.builder().Scalar(kInt32, 0);
  return FromWords(x.type(),
                   Select(is_far, moved, ShiftRight(low, within) | crossing(Op::kLogicalLeftShift, high)),
                   Select(is_far, fill, moved), bounds);
}

// The sum of two floats of 24 bits each, so that it is rounded once. From 2^48 on, the lowest digit is past
// half a unit in the last place, and matters only by being zero or not.
Value ToFloat(Value x) {
  if (!IsWide(x)) return Cast(LowWord(x), kFp32);
  const Op down = x.type() == kInt64 ? Op::kArithmeticRightShift : Op::kLogicalRightShift;
  const Value low = LowWord(x), high = Reinterpret(HighWord(x), kInt32), top = Apply(down, high, 16);
  const Value is_small = Equal(top, 0) | Equal(top, -1);
  const Value sticky = Cast(~Equal(low & kDigitMask, 0), kInt32);
  const Value upper = Select(is_small, ShiftLeft(high, 8) | ShiftRight(low, 24), Apply(down, high, 8));
  const Value lower = Select(is_small, low, ShiftLeft(high, 16) | ShiftRight(low, 16) | sticky) & 0xffffff;
  return (Cast(upper, kFp32) * 0x1p24 + Cast(lower, kFp32)) *
         Select(is_small, x.builder().Scalar(kFp32, 1), 0x1p16);
}

// Each digit is rounded to nearest, which leaves a rest that a float holds exactly.
Value FromFloat(Value x, DType type) {
  Value rest = Truncate(Cast(x, kFp32));
  // ONNX leaves the others open, and this is what ONNX Runtime gives.
  rest = Select((rest >= Lowest(kInt64)) & (rest < Highest(type) + 1), rest, Lowest(kInt64));
  Columns columns(x.builder());
  for (int i = kDigits; i-- > 0;) {
    const double unit = std::ldexp(1.0, i * kDigitBits);
    const Value digit = x.builder().Emit(Op::kCast, kInt32, {rest * (1 / unit)});
    columns.Add(i, digit);
    rest = rest - Cast(digit, kFp32) * unit;
  }
  return columns.Carry(type, IntervalOf(type));
}

Value SumWide(Value x, int64_t axis) {
  const Size terms = x.dim(axis);
  const Interval bounds = IntervalOf(Op::kMul, x.type(), IntervalOf(x), IntervalOf(terms));
  if (kInt32Bounds.Contains(bounds)) return FromWords(x.type(), Sum(LowWord(x), {axis}), {}, bounds);
  const Values digits = DigitsOf(x);
  Number largest = 1;
  for (const Value digit : digits) largest = std::max(largest, IntervalOf(digit).Peak());
  // A longer axis would overflow a column, and is summed in blocks.
  if (const auto most = (kColumnBounds.high / largest).ToSize(); terms > most) {
    const Size blocks = CeilDiv(terms, most), block = terms.IsFixed() ? CeilDiv(terms, blocks) : most;
    const Shape shape = Join({Part(x.shape(), 0, axis), {blocks, block}, Part(x.shape(), axis + 1)});
    return Squeeze(Sum(Reshape(Pad(x, axis, 0, blocks * block - terms, 0), shape), {axis, axis + 1}), axis);
  }
  Columns columns(x.builder());
  for (size_t i = 0; const Value digit : digits) columns.Add(i++, Sum(Expand(digit, x.shape()), {axis}));
  return columns.Carry(x.type(), bounds);
}

}  // namespace

Value CastWide(Value x, DType type) {
  if (IsFloat(x.type())) return FromFloat(x, type);
  if (IsFloat(type)) return Cast(ToFloat(x), type);
  if (!Is64Bit(type)) return Cast(LowWord(x), type);
  if (Is64Bit(x.type())) return FromWords(type, LowWord(x), HighWord(x), IntervalOf(x));
  const Value low = Cast(x, kInt32);
  return FromWords(type, low, IntervalOf(x).low < 0 ? ShiftSigned(low, 31) : x.builder().Scalar(kInt32, 0),
                   IntervalOf(x));
}

Value ApplyWide(Op op, Value a, Value b) {
  if (op == Op::kEqual || op == Op::kGreater || op == Op::kGreaterEqual) return Compare(op, a, b);
  const DType type = a.type();
  const Interval left = IntervalOf(a), right = IntervalOf(b), bounds = IntervalOf(op, type, left, right);
  const bool shifts =
      op == Op::kLogicalLeftShift || op == Op::kLogicalRightShift || op == Op::kArithmeticRightShift;
  if (shifts && (right.high > 31 || (op == Op::kLogicalRightShift && left.low < 0)))
    return Shift(op, a, b, bounds);
  if (!IsWide(a) && !IsWide(b) && kInt32Bounds.Contains(bounds) && IntervalOf(type).Contains(bounds))
    return FromWords(type, Apply(op, LowWord(a), LowWord(b)), {}, bounds);
  switch (op) {
    case Op::kAdd:
    case Op::kSub: return AddOrSubtract(op, a, b, bounds);
    case Op::kMul: return Multiply(a, b, bounds);
    case Op::kIntDiv: return Within(DivideWide(a, b).quotient, bounds);
    case Op::kMaximum:
    case Op::kMinimum: {
      const Shape shape = Broadcast(a.shape(), b.shape());
      // Exporters write "no bound" as the end of int64.
      if (left.low >= right.high) return Expand(op == Op::kMaximum ? a : b, shape);
      if (right.low >= left.high) return Expand(op == Op::kMaximum ? b : a, shape);
      return Within(Select(op == Op::kMaximum ? a > b : a < b, a, b), bounds);
    }
    default:
      if (shifts) return Shift(op, a, b, bounds);
      return FromWords(type, Apply(op, LowWord(a), LowWord(b)), Apply(op, HighWord(a), HighWord(b)), bounds);
  }
}

Value ReduceWide(Op op, Value x, int64_t axis) {
  if (op == Op::kAdd) return SumWide(x, axis);
  if (!IsWide(x)) return FromWords(x.type(), Reduce(op, LowWord(x), {axis}), {}, IntervalOf(x));
  const Value highs = Expand(HighWord(x), x.shape()), high = Reduce(op, highs, {axis});
  const Value lows = Select(Equal(highs, high), Unsigned(LowWord(x)), op == Op::kMaximum ? 0 : UINT32_MAX);
  return FromWords(x.type(), Reduce(op, lows, {axis}), high, IntervalOf(x));
}

}  // namespace tosavk::onnx
