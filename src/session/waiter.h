// What ends a wait early: the caller's timeout, or the caller itself.
#pragma once

#include <chrono>

#include "tosavk/session.h"

namespace tosavk {

// A wait blocks for a `Slice` at a time, and calls `Check` in between.
class Waiter {
 public:
  // The timeout counts from now. `keep_waiting` must outlive the waiter.
  Waiter(Timeout timeout, const KeepWaiting& keep_waiting);

  Timeout Remaining() const;
  std::chrono::nanoseconds Slice() const;
  // Gives kDeadlineExpired if the wait must end.
  Result<> Check();
  // Whether it was the caller that ended it.
  bool interrupted() const { return interrupted_; }

 private:
  using Clock = std::chrono::steady_clock;

  const Timeout timeout_;
  const KeepWaiting& keep_waiting_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point asked_ = start_;
  bool interrupted_ = false;
};

}  // namespace tosavk
