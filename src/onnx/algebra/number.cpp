#include "onnx/algebra/number.h"

#include <algorithm>
#include <cmath>

#include "base/result.h"

namespace tosavk::onnx {
namespace {

constexpr double kMostWhole = 0x1p100;
constexpr int64_t kMostDenominator = 1 << 12;

}  // namespace

Number::Number(const Ratio& ratio) {
  const auto& [numerator, denominator] = ratio;
  if (!Same(denominator, 1) && Divides(denominator, numerator)) {
    *this = FloorDiv(numerator, denominator);
  } else if (!numerator.IsFixed() || !denominator.IsFixed()) {
    value_ = ratio;
  } else {
    *this = Same(denominator, 1) ? Number(numerator.Pin()) : Number(numerator.Pin()) / denominator.Pin();
  }
}

bool Number::IsNan() const { return std::holds_alternative<double>(value_) && std::isnan(Real()); }

double Number::Real() const {
  if (const auto* real = std::get_if<double>(&value_)) return *real;
  if (const auto* integer = std::get_if<Integer>(&value_)) return static_cast<double>(*integer);
  const auto& [numerator, denominator] = std::get<Ratio>(value_);
  return static_cast<double>(numerator.Pin()) / static_cast<double>(denominator.Pin());
}

Integer Number::Whole() const {
  if (const auto* integer = std::get_if<Integer>(&value_)) return *integer;
  const double real = Real();
  return std::abs(real) < kMostWhole ? static_cast<Integer>(real) : 0;
}

Size Number::ToSize() const {
  if (const auto* ratio = std::get_if<Ratio>(&value_))
    return Same(ratio->denominator, 1) ? ratio->numerator : ratio->numerator / ratio->denominator;
  return static_cast<int64_t>(std::clamp<Number>(*this, INT64_MIN, INT64_MAX).Whole());
}

std::optional<Ratio> Number::ToRatio() const {
  if (const auto* ratio = std::get_if<Ratio>(&value_)) return *ratio;
  for (int64_t denominator = 1; denominator <= kMostDenominator; denominator *= 2) {
    const std::optional<Integer> numerator = (*this * denominator).Exact();
    if (numerator && *numerator == static_cast<int64_t>(*numerator))
      return Ratio{static_cast<int64_t>(*numerator), denominator};
  }
  return std::nullopt;
}

std::optional<Integer> Number::Exact() const {
  if (const auto* integer = std::get_if<Integer>(&value_)) return *integer;
  const double real = Real();
  return real == std::floor(real) && std::abs(real) < kMostWhole ? std::optional(Whole()) : std::nullopt;
}

// A whole double beside an integer counts as one, so that a literal such as 0x1p32 loses none of its bits.
std::optional<std::pair<Integer, Integer>> Number::AsIntegers(const Number& a, const Number& b) {
  if (!std::holds_alternative<Integer>(a.value_) && !std::holds_alternative<Integer>(b.value_))
    return std::nullopt;
  const std::optional<Integer> x = a.Exact(), y = b.Exact();
  return x && y ? std::optional(std::pair(*x, *y)) : std::nullopt;
}

Number operator+(const Number& a, const Number& b) {
  const auto both = Number::AsIntegers(a, b);
  Integer sum = 0;
  return both && !__builtin_add_overflow(both->first, both->second, &sum) ? Number(sum) : a.Real() + b.Real();
}

Number operator-(const Number& a, const Number& b) { return a + -b; }

// A product of zero is left to doubles, in which it has a sign.
Number operator*(const Number& a, const Number& b) {
  const auto both = Number::AsIntegers(a, b);
  const double real = a.Real() * b.Real();
  const bool has_sign =
      real == 0 && (std::holds_alternative<double>(a.value_) || std::holds_alternative<double>(b.value_));
  return both && !has_sign && std::abs(real) < kMostWhole ? Number(both->first * both->second) : real;
}

Number operator/(const Number& a, const Number& b) {
  const auto both = Number::AsIntegers(a, b);
  if (both && both->second != 0 && both->first % both->second == 0) return both->first / both->second;
  return a.Real() / b.Real();
}

bool operator==(const Number& a, const Number& b) {
  if (a.IsSymbolic() || b.IsSymbolic()) {
    if (const auto x = a.ToRatio(), y = b.ToRatio(); x && y)
      return x->numerator * y->denominator == y->numerator * x->denominator;
  }
  return (a <=> b) == 0;
}

std::partial_ordering operator<=>(const Number& a, const Number& b) {
  if (const auto both = Number::AsIntegers(a, b)) return both->first <=> both->second;
  return a.Real() <=> b.Real();
}

std::string Number::Text() const {
  const std::optional<Integer> integer = Exact();
  return integer ? Format("{}", *integer) : Format("{}", Real());
}

}  // namespace tosavk::onnx
