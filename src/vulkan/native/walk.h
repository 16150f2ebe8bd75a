// Takes a recording through the device one submission at a time, and runs its loops.
#pragma once

#include <optional>
#include <vector>

#include "vulkan/native/recording.h"

namespace tosavk::vulkan {

inline constexpr const char* kDamagedGuard = "a kernel wrote outside its tensor: a guard band has changed";
inline constexpr ErrorCode kFailedCheck = ErrorCode::kInvalidArgument;

struct WalkOptions {
  uint64_t max_loop_iterations = 0;
  Deadline deadline = kNever;                      // A recording of one submission pays it no heed.
  std::vector<DispatchTiming>* timings = nullptr;  // Needed for a timed recording.
};

// Between calls the device is not using the recording, however they end. So a walk can be dropped at any
// time.
class Walk {
 public:
  Walk(const Recording& recording, const WalkOptions& options);

  // Makes the next submission and waits for it. True if that was the last.
  Result<bool> Advance();
  Result<> Finish();

 private:
  // A place in the run's own steps, or in the body of `loop`.
  struct Frame {
    const Step* loop = nullptr;
    size_t next = 0;
    // Of this batch, after which the host reads the condition.
    uint64_t iterations = 1, iterations_gathered = 0;
  };

  Result<> EndBatch(Frame& frame);
  uint64_t MostIterations(const Step& loop) const;
  Result<> Flush();
  Result<> Time(const Step& step);

  const Recording& recording_;
  const WalkOptions options_;
  Gpu& gpu_;
  uint64_t iterations_left_;
  std::vector<Frame> frames_{1};
  std::vector<vk::CommandBuffer> submission_;
  std::optional<uint64_t> first_tick_;
};

}  // namespace tosavk::vulkan
