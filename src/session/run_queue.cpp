#include "session/run_queue.h"

#include <algorithm>

#include "base/guard.h"
#include "base/result.h"

namespace tosavk {
namespace {

constexpr Timeout kPoll{1};
// The backend waits for one run at a time. This is how late the end of any other may be seen.
constexpr Timeout kMoment{2'000'000};

}  // namespace

// The queue's mutex guards `event`, `outcome` and `watchers`.
struct RunQueue::Run {
  Program program{};
  Event event{};  // Zero once the run has given up its place.
  std::optional<Result<>> outcome;
  uint32_t watchers = 0;
  std::atomic<bool> abandoned = false;
};

// Keeps a run's event alive while a thread uses it. It is made and dropped under the mutex, which it lets go
// of in between.
class RunQueue::Watch {
 public:
  Watch(RunQueue& queue, Run& run) : queue_(queue), run_(run) {
    ++run_.watchers;
    queue_.mutex_.unlock();
  }
  Watch(const Watch&) = delete;

  ~Watch() {
    queue_.mutex_.lock();
    if (!run_.outcome) run_.outcome = std::move(outcome);
    --run_.watchers;
  }

  std::optional<Result<>> outcome;  // If this thread saw it.

 private:
  RunQueue& queue_;
  Run& run_;
};

// A caller's position in the line. It is made and dropped under the mutex.
class RunQueue::Turn {
 public:
  explicit Turn(RunQueue& queue) : queue_(queue), wake_(queue.line_.emplace(queue.line_.end())) {}
  Turn(const Turn&) = delete;

  ~Turn() {
    queue_.line_.erase(wake_);
    queue_.WakeFirst();
  }

  bool IsFirst() const { return wake_ == queue_.line_.begin(); }
  std::condition_variable& wake() const { return *wake_; }

 private:
  RunQueue& queue_;
  std::list<std::condition_variable>::iterator wake_;
};

void RunQueue::Leave::operator()(RunQueue* queue) const {
  const std::lock_guard lock(queue->mutex_);
  ++queue->free_places_;
  queue->WakeFirst();
}

void RunQueue::WakeFirst() {
  if (!line_.empty()) line_.front().notify_one();
}

Result<RunQueue::Place> RunQueue::Enter(Waiter& waiter) {
  std::unique_lock lock(mutex_);
  if (!line_.empty() || free_places_ == 0) {
    const Turn turn(*this);
    const auto may_go = [&] { return turn.IsFirst() && free_places_ != 0; };
    const auto may_watch = [&] { return turn.IsFirst() && !running_.empty(); };
    for (;;) {
      turn.wake().wait_for(lock, waiter.Slice(), [&] { return may_go() || may_watch(); });
      if (may_go()) break;
      const bool watches = may_watch();
      lock.unlock();
      Result<> may_wait = Guard([&] {
        if (watches) AwaitAnyEnd();
        return waiter.Check();
      });
      lock.lock();
      TRY(std::move(may_wait));
    }
  }
  --free_places_;
  return Place(this);
}

Result<std::shared_ptr<RunQueue::Run>> RunQueue::Submit(Place& place, Program program,
                                                        std::span<const BindingRef> bindings,
                                                        Waiter& waiter) {
  // Nothing may throw once the device has the run.
  const auto run = std::make_shared<Run>(program);
  std::list added{run};
  for (;;) {
    std::unique_lock submitting(submitting_);
    std::unique_lock lock(mutex_);
    const bool is_running = std::ranges::contains(running_, program, &Run::program);
    lock.unlock();
    SubmitResult event = backend_.Submit(queue_, program, bindings, waiter.Remaining());
    if (event || event.error().kind == FailureKind::kIndeterminate) {
      run->event = event ? *event : event.error().event;
      run->abandoned = !event;
      lock.lock();
      if (!event) ++abandoned_;
      running_.splice(running_.end(), added);
      std::ignore = place.release();
      WakeFirst();
      if (event) return run;
    }
    if (!place || !is_running || event.error().error.code != ErrorCode::kResourceLimit)
      return std::unexpected(std::move(event.error().error));
    submitting.unlock();
    AwaitAnyEnd();
    TRY(waiter.Check());
  }
}

Result<bool> RunQueue::Wait(Run& run, Timeout timeout) {
  const std::lock_guard lock(mutex_);
  if (!run.outcome) {
    Watch watch(*this, run);
    const EventStatus status = TRY(backend_.WaitEvent(run.event, timeout)).status;
    if (status == EventStatus::kPending) return false;
    watch.outcome = status == EventStatus::kFailed ? backend_.EventError(run.event) : Result<>();
  }
  return run.outcome->transform([] { return true; });
}

Result<> RunQueue::Stop(Run& run) {
  const std::lock_guard lock(mutex_);
  if (run.outcome) return {};
  const Watch watch(*this, run);
  return backend_.StopRun(run.event);
}

Result<> RunQueue::Outcome(const Run& run) {
  const std::lock_guard lock(mutex_);
  if (!run.outcome) return Fail(ErrorCode::kBusy, "the run has not been waited for");
  return *run.outcome;
}

bool RunQueue::Poll(Run& run) {
  // A failure is for the run's own caller to meet.
  (void)Guard([&] { return Wait(run, kPoll); });
  const std::lock_guard lock(mutex_);
  if (run.event == Event{}) return true;
  if (!run.outcome || run.watchers != 0) return false;
  (void)backend_.DestroyEvent(std::exchange(run.event, {}));
  if (run.abandoned) --abandoned_;
  running_.erase(std::ranges::find(running_, &run, &std::shared_ptr<Run>::get));
  ++free_places_;
  WakeFirst();
  return true;
}

bool RunQueue::Abandon(Run& run) {
  if (Poll(run)) return true;
  const std::lock_guard lock(mutex_);
  if (run.event == Event{}) return true;
  run.abandoned = true;
  ++abandoned_;
  return run.outcome.has_value();
}

std::vector<std::shared_ptr<RunQueue::Run>> RunQueue::Running() {
  const std::lock_guard lock(mutex_);
  return {running_.begin(), running_.end()};
}

void RunQueue::PollAbandoned() {
  if (abandoned_ == 0) return;
  (void)Guard([&]() -> Result<> {
    for (const std::shared_ptr<Run>& run : Running()) {
      if (run->abandoned) Poll(*run);
    }
    return {};
  });
}

void RunQueue::AwaitAnyEnd() {
  const std::vector<std::shared_ptr<Run>> runs = Running();
  bool any_ended = false;
  for (const std::shared_ptr<Run>& run : runs) any_ended |= Poll(*run);
  // The oldest is the likeliest to end next, but may never end.
  if (any_ended || runs.empty()) return;
  (void)Wait(*runs[0], kMoment);
  Poll(*runs[0]);
}

}  // namespace tosavk
