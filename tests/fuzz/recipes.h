// The programs that the API fuzzer loads, each with its answer worked out on the host.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tests/backend/programs.h"

namespace tosavk::fuzz {

// The backend's `max_loop_iterations`.
inline constexpr int32_t kMaxTurns = 12;

// Nothing stands for a value that TOSA or the contract leaves open.
using Number = std::optional<int64_t>;
using Numbers = std::vector<Number>;

struct Recipe {
  test::File file;
  uint32_t element_bytes;  // Of the inputs and of the one output, which are signed integers.
  Numbers (*answer)(std::span<const Numbers> inputs, Number& variable);
  Number variable;       // Its initial value.
  bool loops = false;    // As many times as its input says.
  bool gathers = false;  // Its second input indexes its first.
};

std::span<const Recipe> Recipes();

}  // namespace tosavk::fuzz
