// How the compiler refuses a program that is past one of its limits.
#pragma once

#include <string_view>

#include "tosavk/error.h"
#include "tosavk/limits.h"

namespace tosavk::compiler {

Result<> Within(uint64_t amount, uint64_t limit, std::string_view what);

// One FFT becomes hundreds of nodes, and many kernels may each recompute the same ones, so the count of
// operators alone would not bound time or memory. `effort` is the nodes that one stage has handled.
Result<> CheckEffort(uint64_t effort, const ProgramLimits& limits);

}  // namespace tosavk::compiler
