// Benchmarks and tests have no use for a failed call, so this turns one into an exception.
#pragma once

#include <stdexcept>
#include <utility>

#include "tosavk/error.h"

namespace tosavk::bench {

inline const Error& Cause(const Error& error) { return error; }
const Error& Cause(const auto& failure) { return failure.error; }

template <typename T, typename E>
T Must(std::expected<T, E> result) {
  if (!result) throw std::runtime_error(Cause(result.error()).message);
  return *std::move(result);
}

}  // namespace tosavk::bench
