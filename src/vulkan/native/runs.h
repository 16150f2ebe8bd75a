// The two ways in which a run reaches the device without making its caller wait.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "vulkan/native/recording.h"

namespace tosavk::vulkan {

// For a recording with no loop: submits all its steps now. The run is then only a fence.
Result<Admission> SubmitWhole(Recording& recording);

// For recordings with loops: one thread that walks them in the order in which they came.
class Worker {
 public:
  explicit Worker(uint64_t max_loop_iterations);
  ~Worker();  // All its runs must be terminal.

  Admission Enqueue(Recording& recording, Deadline deadline);

 private:
  struct Job;
  class JobRun;

  void Serve();

  const uint64_t max_loop_iterations_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::shared_ptr<Job>> jobs_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tosavk::vulkan
