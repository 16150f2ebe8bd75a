#include "base/size.h"

#include <algorithm>
#include <numeric>

#include "base/shape_env.h"

namespace tosavk {
namespace {

int64_t FloorDivide(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

ShapeEnv* Size::EnvOf(const Size& a, const Size& b) {
  const SizeExpression* expression = a.expression_ ? a.expression_ : b.expression_;
  return expression ? expression->env : nullptr;
}

Size Size::Apply(Operator op, const Size& a, const Size& b) {
  int64_t value = 0;
  bool overflows = false, is_negative = a.value_ < 0;
  switch (op) {
    case Operator::kAdd: overflows = __builtin_add_overflow(a.value_, b.value_, &value); break;
    case Operator::kSubtract: overflows = __builtin_sub_overflow(a.value_, b.value_, &value); break;
    case Operator::kMultiply:
      overflows = __builtin_mul_overflow(a.value_, b.value_, &value);
      is_negative ^= b.value_ < 0;
      break;
    case Operator::kFloorDivide: value = FloorDivide(a.value_, b.value_); break;
  }
  if (overflows) value = is_negative ? INT64_MIN : INT64_MAX;
  if (ShapeEnv* env = EnvOf(a, b)) {
    if (const std::optional<Size> result = overflows ? std::nullopt : env->Apply(op, a, b, value))
      return *result;
    a.Pin();
    b.Pin();
  }
  return value;
}

bool Size::GuardEqual(const Size& a, const Size& b) {
  const bool holds = a.value_ == b.value_;
  EnvOf(a, b)->AddGuard(a - b, holds ? ShapeEnv::Relation::kZero : ShapeEnv::Relation::kNotZero);
  return holds;
}

bool Size::GuardAtMost(const Size& a, const Size& b) {
  const bool holds = a.value_ <= b.value_;
  // The bounds come first, since a difference from the least or greatest integer overflows.
  if (a.Most() > b.Least() && a.Least() <= b.Most())
    EnvOf(a, b)->AddGuard(holds ? b - a : a - b - 1, ShapeEnv::Relation::kNotNegative);
  return holds;
}

Size Size::Simplified() const { return expression_ ? expression_->env->Simplify(*this) : *this; }

int64_t Size::PinSymbolic() const {
  expression_->env->Pin(*this);
  return value_;
}

std::pair<int64_t, int64_t> Size::Bounds() const {
  const Size simple = Simplified();
  return simple.expression_ ? expression_->env->BoundsOf(*simple.expression_) : std::pair(value_, value_);
}

int64_t Size::TypicalSymbolic() const {
  const Size simple = Simplified();
  return simple.expression_ ? std::max<int64_t>(expression_->env->TypicalOf(*simple.expression_), 1) : value_;
}

int64_t Size::Alignment() const {
  const Size simple = Simplified();
  return simple.expression_ ? simple.expression_->polynomial.Content() : std::abs(value_);
}

Size::Id Size::SymbolicId() const {
  const Size simple = Simplified();
  return simple.expression_ ? Id{simple.expression_->number, 0} : Id{0, value_};
}

std::string Size::Text() const {
  const Size simple = Simplified();
  return simple.expression_ ? expression_->env->Print(simple.expression_->polynomial)
                            : std::to_string(value_);
}

Size FloorDiv(const Size& a, const Size& b) { return Size::Apply(Size::Operator::kFloorDivide, a, b); }

Size CeilDiv(const Size& a, const Size& b) {
  if (a.IsFixed() && b.IsFixed()) return FloorDiv(a, b) + (a.Pin() % b.Pin() != 0 ? 1 : 0);
  return Divides(b, a) ? FloorDiv(a, b) : FloorDiv(a + b - 1, b);
}

Size operator/(const Size& a, const Size& b) {
  if (!Size::EnvOf(a, b)) return a.value_ / b.value_;
  if (b < 0) return -(a / -b);
  return Divides(b, a) || a >= 0 ? FloorDiv(a, b) : -FloorDiv(-a, b);
}

Size operator%(const Size& a, const Size& b) {
  return Size::EnvOf(a, b) ? a - a / b * b : a.value_ % b.value_;
}

std::pair<Size, Size> DivideTerms(const Size& a, const Size& b) {
  if (a.IsFixed() && b.IsFixed())
    return a.value_ % b.value_ == 0 ? std::pair(a / b, Size()) : std::pair(Size(), a);
  return Size::EnvOf(a, b)->DivideTerms(a, b);
}

bool Divides(const Size& divisor, const Size& size) {
  if (!divisor.IsFixed()) return Same(DivideTerms(size, divisor).second, 0);
  return divisor.Pin() != 0 && size.Alignment() % divisor.Pin() == 0;
}

Size Gcd(const Size& a, const Size& b) {
  if (Same(a, 0) || Same(b, 0)) return Same(a, 0) ? b : a;
  if (a.IsFixed() || b.IsFixed()) return std::gcd(a.Alignment(), b.Alignment());
  return Size::EnvOf(a, b)->CommonDivisorOf(a, b);
}

bool Same(std::span<const Size> a, std::span<const Size> b) {
  return std::ranges::equal(a, b, {}, &Size::id, &Size::id);
}

Size Product(std::span<const Size> sizes) {
  Size product = 1;
  for (const Size& size : sizes) product *= size;
  return product;
}

bool AreFixed(std::span<const Size> sizes) { return std::ranges::all_of(sizes, &Size::IsFixed); }

std::vector<int64_t> Pin(std::span<const Size> sizes) {
  std::vector<int64_t> values;
  for (const Size& size : sizes) values.push_back(size.Pin());
  return values;
}

std::vector<int64_t> Unguarded(std::span<const Size> sizes) {
  std::vector<int64_t> values;
  for (const Size& size : sizes) values.push_back(size.Unguarded());
  return values;
}

}  // namespace tosavk
