// An integer that may depend on a model's dynamic dimensions.
//
// A size has its value for the shapes at hand, and, if it is *symbolic*, an expression that gives it for
// others. Code that computes with sizes runs once, and its result then serves every shape for which it would
// have taken the same path. So each comparison that the expressions cannot settle records a *guard* in their
// ShapeEnv, and so does reading a size as a plain integer. Both are always right, but narrow the class of
// shapes that is served. A choice that is only about speed uses `Same`, `Divides`, `Least`, `Most` or
// `Typical`, which record nothing.
#pragma once

#include <fmt/base.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/arithmetic.h"

namespace tosavk {

class ShapeEnv;
struct SizeExpression;

class Size {
 public:
  constexpr Size() = default;
  template <std::integral T>
  constexpr Size(T value) : value_(static_cast<int64_t>(value)) {}

  // Whether it is the same for all shapes of the class.
  bool IsFixed() const { return !expression_ || !Simplified().expression_; }
  // Its value, with guards that hold it to that. Free for a fixed size.
  int64_t Pin() const { return expression_ ? PinSymbolic() : value_; }
  // Its value with no guard. Nothing that outlasts the shapes at hand may depend on it.
  int64_t Unguarded() const { return value_; }

  // Bounds over the class. They may be loose.
  int64_t Least() const { return expression_ ? Bounds().first : value_; }
  int64_t Most() const { return expression_ ? Bounds().second : value_; }
  // For estimates: its value at the class's representative shapes. At least 1 if it is symbolic.
  int64_t Typical() const { return expression_ ? TypicalSymbolic() : value_; }
  // The greatest integer that is known to divide it. Zero for zero.
  int64_t Alignment() const;

  // For keys: equal exactly for sizes that are the `Same`, until the next ShapeEnv::Unify.
  using Id = std::pair<uint32_t, int64_t>;
  Id id() const { return expression_ ? SymbolicId() : Id{0, value_}; }
  // "384*s0*s1", for people.
  std::string Text() const;

  // Sums, differences and products saturate. Division truncates, as that of integers does.
  friend Size operator+(const Size& a, const Size& b) { return Apply(Operator::kAdd, a, b); }
  friend Size operator-(const Size& a, const Size& b) { return Apply(Operator::kSubtract, a, b); }
  friend Size operator*(const Size& a, const Size& b) { return Apply(Operator::kMultiply, a, b); }
  friend Size operator/(const Size& a, const Size& b);
  friend Size operator%(const Size& a, const Size& b);
  Size operator-() const { return 0 - *this; }
  Size& operator+=(const Size& other) { return *this = *this + other; }
  Size& operator-=(const Size& other) { return *this = *this - other; }
  Size& operator*=(const Size& other) { return *this = *this * other; }
  Size& operator/=(const Size& other) { return *this = *this / other; }

  // There is no <=>, since its three outcomes would split a class where two do.
  friend bool operator==(const Size& a, const Size& b) {
    return a.expression_ || b.expression_ ? GuardEqual(a, b) : a.value_ == b.value_;
  }
  friend bool operator<=(const Size& a, const Size& b) {
    return a.expression_ || b.expression_ ? GuardAtMost(a, b) : a.value_ <= b.value_;
  }
  friend bool operator>=(const Size& a, const Size& b) { return b <= a; }
  friend bool operator<(const Size& a, const Size& b) { return !(b <= a); }
  friend bool operator>(const Size& a, const Size& b) { return !(a <= b); }

  friend Size FloorDiv(const Size& a, const Size& b);
  friend std::pair<Size, Size> DivideTerms(const Size& a, const Size& b);
  friend Size Gcd(const Size& a, const Size& b);

 private:
  friend class ShapeEnv;
  friend class SizeValues;
  enum class Operator : uint8_t { kAdd, kSubtract, kMultiply, kFloorDivide };

  Size(int64_t value, const SizeExpression* expression) : value_(value), expression_(expression) {}

  static Size Apply(Operator op, const Size& a, const Size& b);
  static bool GuardEqual(const Size& a, const Size& b);
  static bool GuardAtMost(const Size& a, const Size& b);
  static ShapeEnv* EnvOf(const Size& a, const Size& b);
  Size Simplified() const;
  int64_t PinSymbolic() const;
  std::pair<int64_t, int64_t> Bounds() const;
  int64_t TypicalSymbolic() const;
  Id SymbolicId() const;

  int64_t value_ = 0;
  const SizeExpression* expression_ = nullptr;  // Its ShapeEnv owns it.
};

using Sizes = std::vector<Size>;

// These three need `b` to be positive, and take any `a`.
Size FloorDiv(const Size& a, const Size& b);
Size CeilDiv(const Size& a, const Size& b);
inline Size RoundUp(const Size& a, const Size& b) { return CeilDiv(a, b) * b; }

// Whether these hold for all shapes of the class, as far as the expressions show.
inline bool Same(const Size& a, const Size& b) { return a.id() == b.id(); }
bool Same(std::span<const Size> a, std::span<const Size> b);
bool Divides(const Size& divisor, const Size& size);
inline bool AlwaysAtMost(const Size& a, const Size& b) { return (b - a).Least() >= 0; }
inline bool AlwaysBelow(const Size& a, const Size& b) { return (b - a).Least() > 0; }

// A size that `Divides` both. For fixed sizes, the greatest.
Size Gcd(const Size& a, const Size& b);
// a = first * b + second, where `first` takes the terms of `a` that `b` divides. The rest may have any sign.
std::pair<Size, Size> DivideTerms(const Size& a, const Size& b);

Size Product(std::span<const Size> sizes);
inline Size Product(std::initializer_list<Size> sizes) { return Product(std::span(sizes)); }

inline Sizes SizesOf(std::span<const int64_t> values) { return {values.begin(), values.end()}; }
bool AreFixed(std::span<const Size> sizes);
std::vector<int64_t> Pin(std::span<const Size> sizes);
std::vector<int64_t> Unguarded(std::span<const Size> sizes);

}  // namespace tosavk

// Prints the value at hand, which suits a refusal. Text that a plan keeps uses `Text`.
template <>
struct fmt::formatter<tosavk::Size> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const tosavk::Size& size, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", size.Unguarded());
  }
};
