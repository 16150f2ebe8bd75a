#include "vulkan/native/scheduler.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/guard.h"

namespace tosavk::vulkan {
namespace {

std::unexpected<Error> Stopped() { return Fail(ErrorCode::kDeadlineExpired, "the host stopped the run"); }

}  // namespace

class Scheduler::Handle final : public Run {
 public:
  explicit Handle(Scheduler& scheduler) : scheduler_(scheduler) {}

  ~Handle() override {
    if (!job || job->IsTerminal()) return;
    (void)scheduler_.OpenGate(ticket);
    job->Finish();
  }

  Result<EventState> Poll() override { return job->Poll(); }
  Result<EventState> Wait(Deadline deadline) override { return job->Wait(deadline); }
  Error Cause() const override { return job->Cause(); }
  Result<> OpenGate() override {
    return scheduler_.gpu_.Check(scheduler_.OpenGate(ticket), "opening the gate");
  }
  void Stop() override { scheduler_.Stop(job.get()); }

  std::shared_ptr<Job> job;
  uint64_t ticket = 0;

 private:
  Scheduler& scheduler_;
};

Scheduler::~Scheduler() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    exiting_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

// The job is made last of all that can throw, since from then on it must be brought to an end.
Result<Admission> Scheduler::Start(Recording& recording, const WalkOptions& options) {
  auto run = std::make_unique<Handle>(*this);
  const std::lock_guard lock(mutex_);
  run->ticket = gpu_.TakeTicket();
  const auto queue = std::ranges::find(queues_, recording.resources().queue_id, &Queue::id);
  // Held at the gate, a direct run would keep the submissions of earlier runs from the device.
  const bool is_next = run->ticket ? queues_.empty() : queue == queues_.end();

  if (!recording.whole().empty() && is_next && HasRoomFor(recording.whole_work())) {
    std::list<Direct> added{{.work = recording.whole_work()}};
    added.back().job = run->job = std::make_shared<Job>(recording, clock_);
    const vk::Result result = run->job->SubmitWhole(run->ticket);
    if (result == vk::Result::eErrorDeviceLost) return Admission{std::move(run), /*indeterminate=*/true};
    if (result != vk::Result::eSuccess) return Failure(result, "submitting work");
    direct_work_ += recording.whole_work();
    direct_.splice(direct_.end(), added);
    return Admission{std::move(run)};
  }

  if (!thread_.joinable()) thread_ = std::thread([this] { Serve(); });
  std::list<Queue> added{{recording.resources().queue_id}};
  std::list<Walked>& runs = added.back().runs;
  runs.push_back({nullptr, Walk(recording, options), run->ticket});
  runs.back().job = run->job = std::make_shared<Job>(recording, clock_);
  if (queue == queues_.end()) {
    queues_.splice(queues_.end(), added);
  } else {
    queue->runs.splice(queue->runs.end(), runs);
  }
  wake_.notify_one();
  return Admission{std::move(run)};
}

bool Scheduler::HasRoomFor(uint64_t work) {
  const auto fits = [&] {
    return direct_.empty() || SaturatingAdd(direct_work_, work) <= gpu_.adapter().caps.max_submit_work;
  };
  Retire(/*poll=*/false);
  if (!fits()) Retire(/*poll=*/true);
  return fits();
}

void Scheduler::Retire(bool poll) {
  for (; !direct_.empty(); direct_.pop_front()) {
    // A poll that fails here is for the run's own caller to meet.
    if (poll) (void)Guard([&] { return direct_.front().job->Poll(); });
    if (!direct_.front().job->IsTerminal()) return;
    direct_work_ -= direct_.front().work;
  }
}

void Scheduler::Serve() {
  const auto may_go = [&](const Queue& queue) {
    const Walked& run = queue.runs.front();
    return run.stopped || (!suspended_ && gpu_.IsLetThrough(run.ticket));
  };
  std::unique_lock lock(mutex_);
  while (!exiting_) {
    const auto queue = std::ranges::find_if(queues_, may_go);
    if (queue == queues_.end()) {
      wake_.wait(lock);
      continue;
    }
    Walked& run = queue->runs.front();
    const bool stopped = run.stopped;
    lock.unlock();
    Result<bool> done = Guard([&] { return Advance(run, stopped); });
    lock.lock();

    queues_.splice(queues_.end(), queues_, queue);
    if (done && !*done) continue;
    run.job->End(done ? Result<>() : std::unexpected(std::move(done).error()));
    queue->runs.pop_front();
    if (queue->runs.empty()) queues_.erase(queue);
  }
}

Result<bool> Scheduler::Advance(Walked& run, bool stopped) {
  if (stopped) return Stopped();
  const auto taken = static_cast<uint64_t>(std::chrono::nanoseconds(run.taken).count());
  if (max_run_nanoseconds_ && taken >= max_run_nanoseconds_) {
    return Fail(ErrorCode::kDeadlineExpired, "the run took longer than the host's limit of {} s",
                static_cast<double>(max_run_nanoseconds_) / 1e9);
  }
  const Clock::time_point start = Clock::now();
  Result<bool> done = run.walk.Advance();
  run.taken += Clock::now() - start;
  clock_.Add(start);
  return done;
}

void Scheduler::Stop(const Job* only) {
  const std::lock_guard lock(mutex_);
  for (Queue& queue : queues_) {
    for (Walked& run : queue.runs) run.stopped |= !only || run.job.get() == only;
    // One that has not begun does not wait for those before it, which may never end.
    const auto queued = std::find_if(std::next(queue.runs.begin()), queue.runs.end(),
                                     [&](const Walked& run) { return run.job.get() == only; });
    if (queued == queue.runs.end()) continue;
    queued->job->End(Stopped());
    queue.runs.erase(queued);
  }
  wake_.notify_one();
}

void Scheduler::Suspend(bool suspended) {
  const std::lock_guard lock(mutex_);
  suspended_ = suspended;
  wake_.notify_one();
}

Usage Scheduler::GetUsage() {
  const std::lock_guard lock(mutex_);
  Retire(/*poll=*/true);
  Usage usage{.run_nanoseconds = static_cast<uint64_t>(std::chrono::nanoseconds(clock_.total()).count())};
  for (const Direct& run : direct_) usage.pending_runs += !run.job->IsTerminal();
  for (const Queue& queue : queues_) usage.pending_runs += queue.runs.size();
  return usage;
}

vk::Result Scheduler::OpenGate(uint64_t ticket) {
  if (!ticket) return vk::Result::eSuccess;
  const vk::Result result = gpu_.OpenGate(ticket);
  const std::lock_guard lock(mutex_);
  wake_.notify_one();
  return result;
}

}  // namespace tosavk::vulkan
