// One element of a tensor on the host.
#pragma once

#include <compare>
#include <concepts>
#include <limits>
#include <optional>
#include <string>
#include <variant>

#include "base/size.h"

namespace tosavk::onnx {

// Holds all of int64 and of uint64.
using Integer = __int128;

// The denominator is positive.
struct Ratio {
  Size numerator, denominator = 1;
};

// An exact integer, a double, or a ratio of sizes of which one is symbolic. Arithmetic on integers is exact
// while it can be, and otherwise that of doubles. It pins a symbolic number: symbolic.h has what does not.
class Number {
 public:
  constexpr Number(Integer integer = 0) : value_(integer) {}
  constexpr Number(std::integral auto integer) : value_(Integer{integer}) {}
  constexpr Number(std::floating_point auto real) : value_(static_cast<double>(real)) {}
  Number(const Size& size) : Number(Ratio{size}) {}
  Number(const Ratio& ratio);

  bool IsSymbolic() const { return std::holds_alternative<Ratio>(value_); }
  bool IsNan() const;

  double Real() const;
  // Towards zero. Zero for a NaN, and for what is too large for any type.
  Integer Whole() const;
  // Towards zero, and held to the ends of int64. It pins nothing.
  Size ToSize() const;
  // It pins nothing. None unless that is exact, and the denominator small.
  std::optional<Ratio> ToRatio() const;

  friend Number operator+(const Number& a, const Number& b);
  friend Number operator-(const Number& a, const Number& b);
  friend Number operator*(const Number& a, const Number& b);
  friend Number operator/(const Number& a, const Number& b);
  Number operator-() const { return *this * -1; }

  friend bool operator==(const Number& a, const Number& b);
  friend std::partial_ordering operator<=>(const Number& a, const Number& b);

  std::string Text() const;

 private:
  std::optional<Integer> Exact() const;
  static std::optional<std::pair<Integer, Integer>> AsIntegers(const Number& a, const Number& b);

  std::variant<Integer, double, Ratio> value_;
};

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

}  // namespace tosavk::onnx

template <>
struct fmt::formatter<tosavk::onnx::Number> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const tosavk::onnx::Number& number, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", number.Text());
  }
};
