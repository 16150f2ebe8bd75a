// Inputs for timing a model when the user gives none.
#pragma once

#include <cstddef>
#include <vector>

#include "tosavk/model.h"

namespace tosavk {

// Values that keep a typical model's arithmetic finite and its indices in range.
std::vector<std::byte> SeededBytes(const TensorInfo& input, uint32_t seed);

}  // namespace tosavk
