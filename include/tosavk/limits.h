// What one program may ask of the host. Past a limit, loading fails with kResourceLimit.
#pragma once

#include <cstdint>
#include <string_view>

#include "tosavk/error.h"

namespace tosavk {

struct ProgramLimits {
  uint64_t max_artifact_bytes = (uint64_t{1} << 31) - 1;
  uint64_t max_operators = 25'000;  // Over all blocks, constants included.
  uint64_t max_nesting = 16;        // Of COND_IF and WHILE_LOOP.
  uint64_t max_kernels = 2048;      // Distinct pipelines.
  uint64_t max_dispatches = 100'000;
  uint64_t max_source_bytes = uint64_t{8} << 20;   // Generated GLSL, over all kernels.
  uint64_t max_work = uint64_t{1} << 48;           // Estimated operations, with each loop body counted once.
  uint64_t max_memory_bytes = uint64_t{64} << 30;  // Constants, variables and intermediates on the device.
  // Ends a run whose WHILE_LOOPs have turned this often in all, however far off its deadline is.
  uint64_t max_loop_iterations = 1'000'000;
};

// By the name of its field, such as "max_operators".
Result<> SetLimit(ProgramLimits& limits, std::string_view name, uint64_t value);

// The name of the field whose raising would lift this refusal, or nothing.
std::string_view LimitPassed(const Error& error);

}  // namespace tosavk
