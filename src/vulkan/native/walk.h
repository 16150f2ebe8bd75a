// Runs a recording to its end on the calling thread, turning its loops.
#pragma once

#include <vector>

#include "vulkan/native/recording.h"

namespace tosavk::vulkan {

inline constexpr const char* kDamagedGuard = "a kernel wrote outside its tensor: a guard band has changed";

struct WalkOptions {
  uint64_t max_loop_iterations = 0;
  Deadline deadline = kNever;
  uint64_t ticket = 0;
  std::vector<DispatchTiming>* timings = nullptr;  // Needed for a timed recording.
};

// However it ends, the device is no longer using the recording.
Result<> Walk(const Recording& recording, const WalkOptions& options);

}  // namespace tosavk::vulkan
