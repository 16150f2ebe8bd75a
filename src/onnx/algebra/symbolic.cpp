// An integer is a size that fits int32.
//
// A bool is a size that is 0 or 1, so a comparison needs no guard until something decides by it. That matters
// since exporters round a quotient down by testing its remainder, and then find no use for the answer.
//
// A float is a ratio of sizes, and stands for the float nearest to that. Both are under 2^23, so that
// rounding takes it across no integer. It can be an operand only if nothing was rounded.
#include "onnx/algebra/symbolic.h"

#include <bit>
#include <cmath>

#include "onnx/algebra/division.h"

namespace tosavk::onnx {
namespace {

using enum DType;

constexpr int64_t kMostInFloat = 1 << 23;

bool IsWithin(const Size& size, int64_t most) { return size.Least() >= -most && size.Most() <= most; }

bool FitsFloat(const Ratio& ratio) {
  return IsWithin(ratio.numerator, kMostInFloat) && IsWithin(ratio.denominator, kMostInFloat);
}

std::optional<Ratio> Unrounded(const Number& x) {
  const std::optional<Ratio> ratio = x.ToRatio();
  const bool is_exact = ratio && FitsFloat(*ratio) && ratio->denominator.IsFixed() &&
                        std::has_single_bit<uint64_t>(ratio->denominator.Pin());
  return is_exact ? ratio : std::nullopt;
}

// 1 or 0.
Size IsAtLeast(const Size& a, const Size& b) {
  if (a.Least() >= b.Most() || a.Most() < b.Least()) return a.Least() >= b.Most() ? 1 : 0;
  const Size difference = a - b;
  if (difference.Least() >= 0 || difference.Most() < 0 || !IsWithin(difference, INT32_MAX))
    return difference >= 0 ? 1 : 0;
  return FloorDiv(difference, std::max(-difference.Least(), difference.Most() + 1)) + 1;
}

std::optional<Number> OfBools(Op op, const Size& a, const Size& b) {
  switch (op) {
    case Op::kMinimum:
    case Op::kBitwiseAnd: return a * b;
    case Op::kMaximum:
    case Op::kBitwiseOr: return a + b - a * b;
    case Op::kBitwiseXor: return a + b - 2 * a * b;
    case Op::kEqual: return 1 - a - b + 2 * a * b;
    default: return std::nullopt;
  }
}

std::optional<Number> OfRatios(Op op, const Ratio& a, const Ratio& b) {
  const Size left = a.numerator * b.denominator, right = b.numerator * a.denominator;
  const Size denominator = a.denominator * b.denominator;
  switch (op) {
    case Op::kAdd: return Ratio{left + right, denominator};
    case Op::kSub: return Ratio{left - right, denominator};
    case Op::kMul: return Ratio{a.numerator * b.numerator, denominator};
    case Op::kIntDiv:
      if (right == 0) return std::nullopt;
      return right > 0 ? Ratio{left, right} : Ratio{-left, -right};
    // A constant is the bound, and gives way in a tie.
    case Op::kMaximum: return (left.IsFixed() ? left > right : left >= right) ? a : b;
    case Op::kMinimum: return (left.IsFixed() ? left < right : left <= right) ? a : b;
    case Op::kEqual: return IsAtLeast(left, right) * IsAtLeast(right, left);
    case Op::kGreater: return 1 - IsAtLeast(right, left);
    case Op::kGreaterEqual: return IsAtLeast(left, right);
    default: return std::nullopt;
  }
}

}  // namespace

bool CanHold(DType type, const Number& number) {
  const Ratio ratio = *number.ToRatio();
  if (type == kFp32 || type == kFp64) return FitsFloat(ratio);
  if (type != kInt32 && type != kInt64 && type != kShape && type != kBool) return false;
  return Same(ratio.denominator, 1) && ratio.numerator >= -INT32_MAX && ratio.numerator <= INT32_MAX;
}

std::optional<Number> CastSymbolic(const Number& x, DType from, DType to) {
  if (to == kBool) {
    const Size numerator = x.ToRatio()->numerator;
    return 1 - IsAtLeast(numerator, 0) * IsAtLeast(0, numerator);
  }
  if (!IsFloat(to)) return x.ToSize();
  return from == kFp32 && !Unrounded(x) ? std::nullopt : std::optional(x);
}

std::optional<Number> ApplySymbolic(Op op, const Number& x) {
  const auto [numerator, denominator] = *x.ToRatio();
  switch (op) {
    case Op::kAbs: return Ratio{numerator >= 0 ? numerator : -numerator, denominator};
    case Op::kCeil: return CeilDiv(numerator, denominator);
    case Op::kFloor: return FloorDiv(numerator, denominator);
    case Op::kNegate: return Ratio{-numerator, denominator};
    default: return std::nullopt;
  }
}

std::optional<Number> ApplySymbolic(Op op, DType type, const Number& a, const Number& b) {
  if (type == kBool) return OfBools(op, a.ToSize(), b.ToSize());
  if (IsFloat(type)) {
    // Exporters write "no bound" as the largest float.
    const Number &size = a.IsSymbolic() ? a : b, &bound = a.IsSymbolic() ? b : a;
    if ((op == Op::kMaximum || op == Op::kMinimum) && !bound.IsSymbolic() &&
        std::abs(bound.Real()) > kMostInFloat)
      return (op == Op::kMaximum) == (bound > 0) ? bound : size;
    const std::optional<Ratio> x = Unrounded(a), y = Unrounded(b);
    return x && y ? OfRatios(op, *x, *y) : std::nullopt;
  }
  const Size x = a.ToSize(), y = b.ToSize();
  // What might pass int64 would saturate, and not wrap.
  const bool may_grow = op == Op::kAdd || op == Op::kSub || op == Op::kMul;
  if (may_grow && (a.IsSymbolic() ? y > INT32_MAX || y < INT32_MIN : x > INT32_MAX || x < INT32_MIN))
    return std::nullopt;
  if (op != Op::kIntDiv) return OfRatios(op, {x}, {y});
  Require(y != 0, kDivisionByZero);
  return x / y;
}

Value Materialized(Value x) {
  Builder& b = x.builder();
  const auto each = [&](DType type, Size Ratio::* part) {
    const Value integers = b.Generate(kInt32, x.shape(), [&](int64_t i) -> Number {
      return x.At(i).IsSymbolic() || x.type() == kBool ? *x.At(i).ToRatio().*part : 1;
    });
    return integers.known() ? Cast(integers, type) : b.Emit(Op::kCast, type, {integers});
  };
  if (x.type() == kBool) return each(kBool, &Ratio::numerator);
  const Value is_symbolic = b.Generate(kBool, x.shape(), [&](int64_t i) { return x.At(i).IsSymbolic(); });
  const Value others =
      b.Generate(kFp32, x.shape(), [&](int64_t i) { return x.At(i).IsSymbolic() ? 0 : x.At(i); });
  const Value numerators = each(kFp32, &Ratio::numerator), denominators = each(kFp32, &Ratio::denominator);
  return Select(is_symbolic, denominators.IsAll(1) ? numerators : NearestQuotient(numerators, denominators),
                others);
}

}  // namespace tosavk::onnx
