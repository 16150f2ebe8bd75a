// How the compiler fails: on a program that is past one of its limits, or on a fault of its own.
#pragma once

#include <string_view>

#include "base/result.h"
#include "tosavk/limits.h"

namespace tosavk::compiler {

// The Error::external_domain of a Bug.
inline constexpr uint32_t kCompilerDomain = 0x504c414e;

// How the message ends, if a kernel has no room for them.
inline constexpr std::string_view kSizesDoNotFit = "its symbolic sizes do not fit in the push constants";

// `field` is the name of the limit in ProgramLimits.
Result<> Within(uint64_t amount, uint64_t limit, std::string_view what, std::string_view field);

// One FFT becomes hundreds of nodes, and many kernels may each recompute the same ones, so the count of
// operators alone would not bound time or memory. `effort` is the nodes that one stage has handled.
Result<> CheckEffort(uint64_t effort, const ProgramLimits& limits);

// One of the compiler's checks of its own work has failed. Neither the model nor the device is at fault.
template <typename... Args>
std::unexpected<Error> Bug(fmt::format_string<Args...> format, Args&&... arguments) {
  return std::unexpected(Error{
      ErrorCode::kExternal,
      "a bug in tosavk's compiler, please report it: " + Format(format, std::forward<Args>(arguments)...),
      kCompilerDomain});
}

}  // namespace tosavk::compiler
