// Size arithmetic that a guest's numbers cannot overflow.
#pragma once

#include <concepts>
#include <limits>
#include <optional>
#include <type_traits>

namespace tosavk {

template <std::integral T>
constexpr std::optional<T> CheckedAdd(T a, std::type_identity_t<T> b) {
  T sum;
  return __builtin_add_overflow(a, b, &sum) ? std::nullopt : std::optional(sum);
}

template <std::integral T>
constexpr std::optional<T> CheckedMul(T a, std::type_identity_t<T> b) {
  T product;
  return __builtin_mul_overflow(a, b, &product) ? std::nullopt : std::optional(product);
}

// For sizes that are only compared with a limit. Operands are not negative.
template <std::integral T>
constexpr T SaturatingAdd(T a, std::type_identity_t<T> b) {
  return CheckedAdd(a, b).value_or(std::numeric_limits<T>::max());
}

template <std::integral T>
constexpr T SaturatingMul(T a, std::type_identity_t<T> b) {
  return CheckedMul(a, b).value_or(std::numeric_limits<T>::max());
}

template <std::integral T>
constexpr T CeilDiv(T a, std::type_identity_t<T> b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <std::integral T>
constexpr T RoundUp(T a, std::type_identity_t<T> multiple) {
  return CeilDiv(a, multiple) * multiple;
}

}  // namespace tosavk
