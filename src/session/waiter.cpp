#include "session/waiter.h"

#include <algorithm>

#include "base/result.h"

namespace tosavk {
namespace {

using std::chrono::nanoseconds;

constexpr nanoseconds kAskingPeriod = std::chrono::milliseconds(50);
// With nobody to ask. Finite, so that no clock overflows.
constexpr nanoseconds kLongestSlice = std::chrono::hours(1);

}  // namespace

Waiter::Waiter(Timeout timeout, const KeepWaiting& keep_waiting)
    : timeout_(timeout), keep_waiting_(keep_waiting) {}

Timeout Waiter::Remaining() const {
  if (timeout_.infinite()) return {};
  const auto taken = static_cast<uint64_t>(nanoseconds(Clock::now() - start_).count());
  return {taken < timeout_.nanoseconds ? timeout_.nanoseconds - taken : 1};
}

nanoseconds Waiter::Slice() const {
  const nanoseconds longest = keep_waiting_ ? kAskingPeriod : kLongestSlice;
  if (timeout_.infinite()) return longest;
  return nanoseconds(std::min<uint64_t>(Remaining().nanoseconds, longest.count()));
}

Result<> Waiter::Check() {
  if (keep_waiting_ && Clock::now() - asked_ >= kAskingPeriod) {
    interrupted_ = !keep_waiting_();
    asked_ = Clock::now();
  }
  if (interrupted_) return Fail(ErrorCode::kDeadlineExpired, "the caller stopped waiting");
  if (Remaining().nanoseconds != 1) return {};
  const uint64_t microseconds = timeout_.nanoseconds / 1000;
  return Fail(ErrorCode::kDeadlineExpired, "the run did not end within {:g} seconds, its timeout",
              static_cast<double>(microseconds) / 1e6);
}

}  // namespace tosavk
