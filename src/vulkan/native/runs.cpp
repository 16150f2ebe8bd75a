#include "vulkan/native/runs.h"

#include "vulkan/native/walk.h"

namespace tosavk::vulkan {
namespace {

EventState FailedWith(const Error& error) {
  return {EventStatus::kFailed, error.code, error.external_domain, error.external_code};
}

class FenceRun final : public Run {
 public:
  explicit FenceRun(Gpu& gpu) : gpu_(gpu) {}

  ~FenceRun() override {
    if (!recording_) return;
    (void)gpu_.OpenGate(ticket_);
    (void)gpu_.Finish(fence_);
    --recording_->users;
  }

  // Each step has a fence of its own, so that there is one to wait for whichever submission fails.
  // Nothing here may throw once the first has been accepted.
  vk::Result Start(Recording& recording) {
    ticket_ = gpu_.TakeTicket();
    const std::vector<Step>& steps = recording.steps();
    for (size_t i = 0; i < steps.size() && failure_ == vk::Result::eSuccess; ++i) {
      failure_ = gpu_.Submit({&steps[i].commands, 1}, recording.fence(i), ticket_);
      if (failure_ == vk::Result::eSuccess) fence_ = recording.fence(i);
    }
    if (fence_) {
      recording_ = &recording;
      ++recording.users;
    } else {
      state_ = FailedWith(ErrorOf(failure_));
    }
    return failure_;
  }

  bool accepted() const { return bool(fence_); }

  Result<EventState> Poll() override {
    const std::lock_guard lock(mutex_);
    return recording_ ? Observe(gpu_.Poll(fence_)) : state_;
  }

  Result<EventState> Wait(Deadline deadline) override {
    std::unique_lock lock(mutex_);
    if (!recording_) return state_;
    // Keeps the fence from going to another run if a poll ends this one meanwhile.
    Recording& recording = *recording_;
    ++recording.users;
    lock.unlock();
    const vk::Result status = gpu_.Wait(fence_, deadline);
    lock.lock();
    --recording.users;
    return recording_ ? Observe(status) : state_;
  }

  Error Cause() const override {
    const std::lock_guard lock(mutex_);
    if (failure_ == vk::Result::eSuccess) return {ErrorCode::kOutOfBounds, kDamagedGuard};
    return Failure(failure_, "running the program").error();
  }

  Result<> OpenGate() override { return gpu_.Check(gpu_.OpenGate(ticket_), "opening the gate"); }

 private:
  Result<EventState> Observe(vk::Result status) {
    if (status == vk::Result::eNotReady) return state_;
    if (status == vk::Result::eErrorDeviceLost) {
      failure_ = status;
    } else if (status != vk::Result::eSuccess) {
      return Failure(status, "looking at a fence");
    }
    state_ = failure_ != vk::Result::eSuccess ? FailedWith(ErrorOf(failure_))
             : recording_->GuardsAreIntact()  ? EventState{EventStatus::kComplete}
                                              : FailedWith({ErrorCode::kOutOfBounds});
    --std::exchange(recording_, nullptr)->users;
    return state_;
  }

  Gpu& gpu_;
  uint64_t ticket_ = 0;
  vk::Fence fence_;

  mutable std::mutex mutex_;
  Recording* recording_ = nullptr;  // Null once terminal.
  vk::Result failure_ = vk::Result::eSuccess;
  EventState state_;
};

}  // namespace

Result<Admission> SubmitWhole(Recording& recording) {
  auto run = std::make_unique<FenceRun>(recording.gpu());
  const vk::Result result = run->Start(recording);
  if (!run->accepted() && result != vk::Result::eErrorDeviceLost) return Failure(result, "submitting work");
  return Admission{std::move(run), result != vk::Result::eSuccess};
}

struct Worker::Job {
  Recording& recording;
  const Deadline deadline;
  const uint64_t ticket;

  std::mutex mutex;
  std::condition_variable ended;
  EventState state;
  Result<> outcome;
};

class Worker::JobRun final : public Run {
 public:
  explicit JobRun(Gpu& gpu) : gpu_(gpu) {}

  ~JobRun() override {
    if (!job) return;
    (void)gpu_.OpenGate(job->ticket);
    (void)Wait(kNever);
  }

  Result<EventState> Poll() override {
    const std::lock_guard lock(job->mutex);
    return job->state;
  }

  Result<EventState> Wait(Deadline deadline) override {
    std::unique_lock lock(job->mutex);
    const auto terminal = [&] { return job->state.status != EventStatus::kPending; };
    // With an old C library, a timed wait goes through the system clock, and kNever overflows it.
    if (deadline == kNever) job->ended.wait(lock, terminal);
    job->ended.wait_until(lock, deadline, terminal);
    return job->state;
  }

  Error Cause() const override {
    const std::lock_guard lock(job->mutex);
    return job->outcome.error();
  }

  Result<> OpenGate() override { return gpu_.Check(gpu_.OpenGate(job->ticket), "opening the gate"); }

  std::shared_ptr<Job> job;

 private:
  Gpu& gpu_;
};

Worker::Worker(uint64_t max_loop_iterations)
    : max_loop_iterations_(max_loop_iterations), thread_([this] { Serve(); }) {}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

Admission Worker::Enqueue(Recording& recording, Deadline deadline) {
  auto run = std::make_unique<JobRun>(recording.gpu());
  std::shared_ptr<Job> job(new Job{recording, deadline, recording.gpu().TakeTicket()});
  const std::lock_guard lock(mutex_);
  jobs_.push_back(job);
  run->job = std::move(job);
  ++recording.users;
  wake_.notify_one();
  return {std::move(run)};
}

void Worker::Serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const std::shared_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();

    Result<> outcome;
    try {
      outcome = Walk(job->recording, {max_loop_iterations_, job->deadline, job->ticket});
    } catch (const std::bad_alloc&) {
      outcome = std::unexpected(Error{ErrorCode::kOutOfMemory, "out of memory"});
    }
    --job->recording.users;
    const std::lock_guard job_lock(job->mutex);
    job->state = outcome ? EventState{EventStatus::kComplete} : FailedWith(outcome.error());
    job->outcome = std::move(outcome);
    job->ended.notify_all();
  }
}

}  // namespace tosavk::vulkan
