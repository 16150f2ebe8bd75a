#include "vulkan/native/job.h"

#include <algorithm>

namespace tosavk::vulkan {

void BusyClock::Add(Clock::time_point start) {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  total_ += now - std::max(start, std::exchange(counted_until_, now));
}

Clock::duration BusyClock::total() const {
  const std::lock_guard lock(mutex_);
  return total_;
}

Job::Job(Recording& recording, BusyClock& clock)
    : gpu_(recording.gpu()),
      clock_(clock),
      recording_(&recording),
      failures_(recording.resources().failures) {
  ++recording.users;
}

vk::Result Job::SubmitWhole(uint64_t ticket) {
  submitted_ = Clock::now();
  result_ = gpu_.Submit(recording_->whole(), recording_->fence(), ticket);
  if (result_ != vk::Result::eSuccess) {
    const Error failure = ErrorOf(result_);
    Conclude(&failure);
  }
  return result_;
}

void Job::End(Result<> outcome) {
  const std::lock_guard lock(mutex_);
  if (!outcome) cause_ = std::move(outcome).error();
  Conclude(cause_ ? &*cause_ : nullptr);
  ended_.notify_all();
}

Result<EventState> Job::Poll() {
  const std::lock_guard lock(mutex_);
  return recording_ && submitted_ ? Observe(gpu_.Poll(recording_->fence())) : state_;
}

Result<EventState> Job::Wait(Deadline deadline) {
  std::unique_lock lock(mutex_);
  if (!recording_ || !submitted_) {
    const auto terminal = [&] { return !recording_; };
    // With an old C library, a timed wait goes through the system clock, and kNever overflows it.
    if (deadline == kNever) ended_.wait(lock, terminal);
    ended_.wait_until(lock, deadline, terminal);
    return state_;
  }
  // Keeps the fence from going to another run if a poll ends this one meanwhile.
  Recording& recording = *recording_;
  ++recording.users;
  lock.unlock();
  const vk::Result status = gpu_.Wait(recording.fence(), deadline);
  lock.lock();
  --recording.users;
  return recording_ ? Observe(status) : state_;
}

void Job::Finish() {
  std::unique_lock lock(mutex_);
  if (recording_ && submitted_) (void)Observe(gpu_.Finish(recording_->fence()));
  ended_.wait(lock, [&] { return !recording_; });
}

Error Job::Cause() const {
  const std::lock_guard lock(mutex_);
  if (cause_) return *cause_;
  if (failure_) return {kFailedCheck, failures_->at(*failure_)};
  if (result_ == vk::Result::eSuccess) return {ErrorCode::kOutOfBounds, kDamagedGuard};
  return Failure(result_, "running the program").error();
}

bool Job::IsTerminal() const {
  const std::lock_guard lock(mutex_);
  return !recording_;
}

Result<EventState> Job::Observe(vk::Result status) {
  if (status == vk::Result::eNotReady) return state_;
  const bool lost = status == vk::Result::eErrorDeviceLost;
  if (!lost && status != vk::Result::eSuccess) return Failure(status, "looking at a fence");
  const bool is_sound = !lost && recording_->GuardsAreIntact();
  if (is_sound) failure_ = TRY(recording_->Failure());
  clock_.Add(*submitted_);
  result_ = status;
  const Error failure = lost ? ErrorOf(status) : Error{failure_ ? kFailedCheck : ErrorCode::kOutOfBounds};
  Conclude(!is_sound || failure_ ? &failure : nullptr);
  return state_;
}

void Job::Conclude(const Error* failure) {
  state_ = failure ? EventState{EventStatus::kFailed, failure->code, failure->external_domain,
                                failure->external_code}
                   : EventState{EventStatus::kComplete};
  --std::exchange(recording_, nullptr)->users;
}

}  // namespace tosavk::vulkan
