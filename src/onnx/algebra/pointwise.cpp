#include <algorithm>
#include <cmath>

#include "onnx/algebra/soft_float.h"
#include "onnx/algebra/strides.h"
#include "onnx/algebra/symbolic.h"
#include "onnx/algebra/wide.h"
#include "tosa/elements.h"
#include "tosa/operators.h"

namespace tosavk::onnx {
namespace {

using enum DType;

constexpr int64_t kMaxSpread = 4;

uint64_t Bits(const Number& integer) { return static_cast<uint64_t>(integer.Whole()); }

double OnHost(Op op, double x) {
  switch (op) {
    case Op::kAbs: return std::abs(x);
    case Op::kCeil: return std::ceil(x);
    case Op::kCos: return std::cos(x);
    case Op::kErf: return std::erf(x);
    case Op::kExp: return std::exp(x);
    case Op::kFloor: return std::floor(x);
    case Op::kLog: return std::log(x);
    case Op::kNegate: return -x;
    case Op::kReciprocal: return 1 / x;
    case Op::kRsqrt: return 1 / std::sqrt(x);
    case Op::kSigmoid: return 1 / (1 + std::exp(-x));
    case Op::kSin: return std::sin(x);
    default: return std::tanh(x);
  }
}

Number OnHost(Op op, DType type, const Number& a, const Number& b) {
  switch (op) {
    case Op::kAdd: return IsFloat(type) ? Number(a.Real() + b.Real()) : Bits(a) + Bits(b);
    case Op::kSub: return IsFloat(type) ? Number(a.Real() - b.Real()) : Bits(a) - Bits(b);
    case Op::kMul: return IsFloat(type) ? Number(a.Real() * b.Real()) : Bits(a) * Bits(b);
    case Op::kIntDiv: Require(b != 0, kDivisionByZero); return a.Whole() / b.Whole();
    case Op::kPow: return std::pow(a.Real(), b.Real());
    case Op::kMaximum: return a > b || a.IsNan() ? a : b;
    case Op::kMinimum: return a < b || a.IsNan() ? a : b;
    case Op::kEqual: return a == b;
    case Op::kGreater: return a > b;
    case Op::kGreaterEqual: return a >= b;
    case Op::kBitwiseAnd: return Bits(a) & Bits(b);
    case Op::kBitwiseOr: return Bits(a) | Bits(b);
    case Op::kBitwiseXor: return Bits(a) ^ Bits(b);
    case Op::kLogicalLeftShift: return Bits(a) << (Bits(b) & 63);
    case Op::kLogicalRightShift:
      return (Bits(a) & ~uint64_t{0} >> (64 - StorageBits(type))) >> (Bits(b) & 63);
    default: return a.Whole() >> (Bits(b) & 63);
  }
}

bool IsComparison(Op op) { return op == Op::kEqual || op == Op::kGreater || op == Op::kGreaterEqual; }

bool IsBitwise(Op op) { return op == Op::kBitwiseAnd || op == Op::kBitwiseOr || op == Op::kBitwiseXor; }

bool IsScalar(Value x, Number number) { return x.known() && x.count() == 1 && x.At(0) == number; }

std::pair<Value, Value> Agreeing(const Term& left, const Term& right) {
  const Value a = left.Beside(right), b = right.Beside(left);
  if (a.type() == b.type()) return {a, b};
  const auto widens = [](DType type) { return IsHalf(type) || type == kFp32; };
  if (IsFloat(a.type()) && IsFloat(b.type()) && (a.type() == kFp64 || b.type() == kFp64))
    Unsupported("it is not computed in float64 on the device");
  if (!widens(a.type()) || !widens(b.type())) Invalid("{} and {} differ in type", a.Describe(), b.Describe());
  return {Widen(a), Widen(b)};
}

// TOSA broadcasts only between equal ranks.
Value EmitBroadcast(Op op, DType type, Values operands) {
  int64_t rank = 0;
  for (const Value operand : operands) rank = std::max(rank, operand.rank());
  for (Value& operand : operands) operand = Lift(operand, rank);
  Builder& b = operands[0].builder();
  if (op == Op::kMul) operands.push_back(b.List({0}, kInt8));
  return op == Op::kSelect ? EmitMove(op, type, operands) : b.Emit(op, type, operands);
}

// Halving the dividend makes it positive, and leaves the quotient at most one short.
Value DivideUint32(Value a, Value b) {
  const Value half = Reinterpret(Apply(Op::kLogicalRightShift, a, 1), kInt32),
              divisor = Reinterpret(b, kInt32);
  const Value nearly = Reinterpret(Select(divisor < 0, 0, half / divisor * 2), kUint32);
  return nearly + Cast(a - nearly * b >= b, kUint32);
}

Value OnDevice(Op op, Value a, Value b) {
  const DType type = a.type(), result = IsComparison(op) ? kBool : type;
  if (type == kBool && (IsBitwise(op) || op == Op::kMaximum || op == Op::kMinimum)) {
    const bool is_and = op == Op::kBitwiseAnd || op == Op::kMinimum;
    return EmitBroadcast(is_and                  ? Op::kLogicalAnd
                         : op == Op::kBitwiseXor ? Op::kLogicalXor
                                                 : Op::kLogicalOr,
                         kBool, {a, b});
  }
  if (type == kFp64) return ApplyDouble(op, a, b);
  if (Is64Bit(type)) return ApplyWide(op, a, b);
  if (IsFloat(type) || IsBitwise(op) || op == Op::kLogicalRightShift)
    return EmitBroadcast(op, result, {a, b});
  if (StorageBits(type) < 32) return Cast(Apply(op, Cast(a, kInt32), Cast(b, kInt32)), result);
  if (type == kUint32 && op == Op::kIntDiv) return DivideUint32(a, b);
  if (IsUnsigned(type) && (IsComparison(op) || op == Op::kMaximum || op == Op::kMinimum)) {
    const Value ordered = Apply(op, ToSigned(a), ToSigned(b));
    return IsComparison(op) ? ordered : FromSigned(ordered, type);
  }
  return EmitBroadcast(op, result, {a, b});
}

}  // namespace

Value Term::Beside(const Term& other) const {
  return value_ ? *value_ : Scalar(other.value_.value().builder(), other.value_->type(), number_);
}

Value Scalar(Builder& builder, DType type, const Number& number) {
  if (!number.IsSymbolic() || CanHold(type, number)) return builder.Scalar(type, number);
  return Cast(builder.Scalar(kInt64, number), type);
}

std::optional<Value> Fold(DType type, const Values& operands, const Formula& formula,
                          const SymbolicFormula& symbolic) {
  Shape shape;
  for (const Value operand : operands) shape = Broadcast(shape, operand.shape());
  Builder& b = operands[0].builder();
  const Size count = CheckedCount(shape);
  if (count == 0) return b.Empty(type, shape);
  // FP64 is slow on the device, so what cannot stay symbolic in it is pinned.
  const bool pins = type == kFp64 || std::ranges::contains(operands, kFp64, &Value::type);
  if (!b.IsSmall(type, count) || !std::ranges::all_of(operands, &Value::on_host)) return std::nullopt;
  const bool is_known = std::ranges::all_of(operands, &Value::known);
  // A kernel is passed each size that it reads, so one size is not spread over a table.
  const auto is_spread = [&](Value x) { return x.symbolic() && count > kMaxSpread && count > x.count(); };
  if (!is_known && !pins && (!symbolic || std::ranges::any_of(operands, is_spread))) return std::nullopt;
  std::vector<StridedWalk> walks;
  for (const Value operand : operands)
    walks.emplace_back(Pin(shape), BroadcastStrides(Pin(operand.shape()), shape.size()));
  std::vector<Number> elements(operands.size());
  bool is_whole = true;
  const Value result = b.Generate(type, shape, [&](int64_t) -> Number {
    for (size_t i = 0; i < operands.size(); ++i) elements[i] = operands[i].At(walks[i].Next());
    if (is_known || std::ranges::none_of(elements, &Number::IsSymbolic)) return formula(elements.data());
    const std::optional<Number> number = symbolic && is_whole ? symbolic(elements.data()) : std::nullopt;
    if (number && (!number->IsSymbolic() || CanHold(type, *number))) return *number;
    if (pins) return formula(elements.data());
    is_whole = false;
    return 0;
  });
  return is_whole ? std::optional(result) : std::nullopt;
}

Value Apply(Op op, Value x) {
  if (!IsFloat(x.type())) Invalid("it needs floats, not {}", x.Describe());
  const auto formula = [&](const Number* v) { return OnHost(op, v[0].Real()); };
  const auto symbolic = [&](const Number* v) { return ApplySymbolic(op, v[0]); };
  if (const auto folded = Fold(x.type(), {x}, formula, symbolic)) return *folded;
  if (x.type() == kFp64) return ApplyDouble(op, x);
  Builder& b = x.builder();
  const Value zero = b.List({0}, x.type());
  return b.Emit(op, x.type(), op == Op::kNegate ? Values{x, zero, zero} : Values{x});
}

Value Apply(Op op, Term left, Term right) {
  const auto [a, b] = Agreeing(left, right);
  const DType type = a.type();
  if (IsFloat(type) && !std::ranges::contains(tosa::Info(op).rows, kFp32, &tosa::TypeRow::in))
    Invalid("it needs integers, not {}", a.Describe());
  const auto formula = [&](const Number* v) { return OnHost(op, type, v[0], v[1]); };
  const auto symbolic = [&](const Number* v) { return ApplySymbolic(op, type, v[0], v[1]); };
  if (const auto folded = Fold(IsComparison(op) ? kBool : type, {a, b}, formula, symbolic)) return *folded;
  if (op == Op::kMul || op == Op::kAdd || op == Op::kSub) {
    const Number neutral = op == Op::kMul ? 1 : 0;
    if (IsScalar(b, neutral)) return Lift(a, b.rank());
    if (IsScalar(a, neutral) && op != Op::kSub) return Lift(b, a.rank());
  }
  const Value result = OnDevice(op, a, b);
  return IsInteger(result.type()) ? Within(result, IntervalOf(op, type, IntervalOf(a), IntervalOf(b)))
                                  : result;
}

Value operator/(Term left, Term right) {
  const auto [a, b] = Agreeing(left, right);
  if (!IsFloat(a.type())) return Apply(Op::kIntDiv, a, b);
  const auto formula = [](const Number* v) { return v[0].Real() / v[1].Real(); };
  const auto symbolic = [&](const Number* v) { return ApplySymbolic(Op::kIntDiv, a.type(), v[0], v[1]); };
  if (const auto folded = Fold(a.type(), {a, b}, formula, symbolic)) return *folded;
  if (a.type() == kFp64) return ApplyDouble(Op::kIntDiv, a, b);
  return Cast(DivideFloats(Widen(a), Widen(b)), a.type());
}

Value operator-(Value x) { return IsFloat(x.type()) ? Apply(Op::kNegate, x) : 0 - x; }

Value operator~(Value x) {
  const auto formula = [&](const Number* v) -> Number { return x.type() == kBool ? 1 - v[0] : ~Bits(v[0]); };
  if (IsFloat(x.type())) Invalid("it needs integers, not {}", x.Describe());
  const auto symbolic = [&](const Number* v) -> Number {
    return (x.type() == kBool ? 1 : -1) - v[0].ToSize();
  };
  if (const auto folded = Fold(x.type(), {x}, formula, symbolic)) return *folded;
  if (Is64Bit(x.type())) return x ^ (x.type() == kInt64 ? -1 : Highest(kUint64));
  return x.builder().Emit(x.type() == kBool ? Op::kLogicalNot : Op::kBitwiseNot, x.type(), {x});
}

Value Abs(Value x) {
  if (IsFloat(x.type())) return Apply(Op::kAbs, x);
  return IntervalOf(x).low >= 0 ? x : Within(Max(x, -x), {0, IntervalOf(x).Peak()});
}

Value Max(Term a, Term b) { return Apply(Op::kMaximum, a, b); }

Value Min(Term a, Term b) { return Apply(Op::kMinimum, a, b); }

Value Clamp(Value x, Number low, Number high) {
  if (low.IsSymbolic() || high.IsSymbolic()) return Min(Max(x, low), high);
  const DType type = x.type();
  const bool cuts_low = low > Lowest(type), cuts_high = high < Highest(type);
  if (!x.on_host() && low <= high && type != kFp64 &&
      (type == kInt8 ? cuts_low || cuts_high : IsFloat(type) && cuts_low && cuts_high)) {
    const auto bits = [&](Number bound) {
      return tosa::Encode(type, std::clamp(bound, Lowest(type), Highest(type)).Real());
    };
    return x.builder().Emit(Op::kClamp, type, {x}, {.min_bits = bits(low), .max_bits = bits(high)});
  }
  if (cuts_low) x = Max(x, low);
  return cuts_high ? Min(x, high) : x;
}

Value Select(Value condition, Term yes, Term no) {
  const auto [a, b] = Agreeing(yes, no);
  if (condition.type() != kBool) Invalid("a condition must be bool, not {}", condition.Describe());
  const auto formula = [](const Number* v) { return v[0] != 0 ? v[1] : v[2]; };
  if (const auto folded = Fold(a.type(), {condition, a, b}, formula, formula)) return *folded;
  if (condition.known() && condition.IsAll(condition.At(0)))
    return Expand(condition.At(0) != 0 ? a : b,
                  Broadcast(condition.shape(), Broadcast(a.shape(), b.shape())));
  return EmitBroadcast(Op::kSelect, a.type(), {condition, a, b});
}

Value Checked(Value x, Value holds, std::string_view cause) {
  if (holds.IsAll(1)) return x;
  if (holds.symbolic() &&
      std::ranges::all_of(*holds.state().elements, [](const Number& v) { return v != 0; }))
    return x;
  Require(!holds.on_host(), cause);
  const int64_t rank = std::max(x.rank(), holds.rank());
  const auto checked = [&](Value word) {
    return x.builder().Check(Lift(word, rank), Lift(Cast(holds, kInt32), rank), cause);
  };
  if (!IsWide(x)) return Within(Cast(checked(Cast(x, kInt32)), x.type()), IntervalOf(x));
  return FromWords(x.type(), checked(LowWord(x)), checked(HighWord(x)), IntervalOf(x));
}

}  // namespace tosavk::onnx
