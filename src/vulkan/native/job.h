// One run as the scheduler and its caller share it.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "vulkan/native/walk.h"

namespace tosavk::vulkan {

// Adds up the time in which the device had any run's work.
class BusyClock {
 public:
  // For work that was submitted at `start`, and has just been seen to end.
  void Add(Clock::time_point start);
  Clock::duration total() const;

 private:
  mutable std::mutex mutex_;
  Clock::time_point counted_until_;
  Clock::duration total_{};
};

// It is either direct, and ends when someone sees its fence signalled, or walked, and ends by `End`.
class Job {
 public:
  // Uses the recording until it is terminal.
  Job(Recording& recording, BusyClock& clock);

  // Makes it direct. A failure ends it.
  vk::Result SubmitWhole(uint64_t ticket);
  void End(Result<> outcome);

  // As in Run.
  Result<EventState> Poll();
  Result<EventState> Wait(Deadline deadline);
  Error Cause() const;
  // Returns only once the device has let go.
  void Finish();

  bool IsTerminal() const;

 private:
  // These two need the mutex.
  Result<EventState> Observe(vk::Result status);
  void Conclude(const Error* failure);

  Gpu& gpu_;
  BusyClock& clock_;
  std::optional<Clock::time_point> submitted_;  // Set if it is direct.

  mutable std::mutex mutex_;
  std::condition_variable ended_;
  Recording* recording_;  // Null once terminal.
  EventState state_;
  // Why it failed. A poll may not allocate a message, so it keeps only the result, or the check's number.
  std::optional<Error> cause_;
  const std::shared_ptr<const std::vector<std::string>> failures_;
  std::optional<uint32_t> failure_;
  vk::Result result_ = vk::Result::eSuccess;
};

}  // namespace tosavk::vulkan
