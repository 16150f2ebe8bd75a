// Inputs for timing a model when the user gives none.
#pragma once

#include "tosavk/session.h"

namespace tosavk {

// An array for a fixed port, with values that keep a typical model's arithmetic finite and its indices in
// range.
HostTensor SeededArray(const Port& input, uint32_t seed);

}  // namespace tosavk
