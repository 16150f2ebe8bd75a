// Mutating a file seldom leaves it valid, so this reads bytes as choices among valid operators.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "tosa/graph.h"

namespace tosavk::fuzz {

// Most results pass `Verify`. Gives nothing if a tensor outgrew what TOSA allows.
std::optional<tosa::Graph> Generate(std::span<const uint8_t> choices);

}  // namespace tosavk::fuzz
