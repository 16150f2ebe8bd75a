#include "vulkan/native/walk.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace tosavk::vulkan {
namespace {

// Iterations after a loop has ended are wasted.
constexpr uint64_t kMaxIterationsInBatch = 64;
constexpr size_t kMaxTimings = size_t{1} << 20;

struct CountedWalk {
  explicit CountedWalk(Gpu& walked) : gpu(walked) { ++gpu.walks; }
  ~CountedWalk() { --gpu.walks; }
  Gpu& gpu;
};

}  // namespace

Walk::Walk(const Recording& recording, const WalkOptions& options)
    : recording_(recording),
      options_(options),
      gpu_(recording.gpu()),
      iterations_left_(options.max_loop_iterations -
                       std::min(options.max_loop_iterations, recording.counted_iterations())) {}

// Gathers steps until the submission is full, or the host has to look at a loop's condition or at the clock.
Result<bool> Walk::Advance() {
  const CountedWalk counted(gpu_);
  uint64_t work = 0;
  while (true) {
    Frame& frame = frames_.back();
    const std::vector<Step>& steps = frame.loop ? frame.loop->body : recording_.steps();
    if (frame.next == steps.size()) {
      if (!frame.loop) break;
      frame.next = 0;
      if (++frame.iterations_gathered < frame.iterations) continue;
      TRY(EndBatch(frame));
      return false;
    }
    const Step& step = steps[frame.next];
    if (work && step.work && SaturatingAdd(work, step.work) > gpu_.adapter().caps.max_submit_work) {
      TRY(Flush());
      return false;
    }
    ++frame.next;
    if (!step.body.empty()) {
      frames_.push_back({&step});
      continue;
    }
    submission_.push_back(step.commands);
    work = SaturatingAdd(work, step.work);
    if (recording_.timed() && step.dispatches) {
      TRY(Time(step));
      return false;
    }
  }
  TRY(Flush());
  if (!recording_.GuardsAreIntact()) return Fail(ErrorCode::kOutOfBounds, "{}", kDamagedGuard);
  if (const std::optional<uint32_t> failure = TRY(recording_.Failure()))
    return std::unexpected(Error{kFailedCheck, recording_.resources().failures->at(*failure)});
  return true;
}

Result<> Walk::Finish() {
  bool done = false;
  while (!done) done = TRY(Advance());
  return {};
}

Result<> Walk::EndBatch(Frame& frame) {
  submission_.push_back(frame.loop->commands);
  TRY(Flush());
  // Which iteration of its last batch ended a loop is unknown, so that batch is not counted. After a failure
  // it might never end, but the steps behind it must still restore the variables.
  if (!TRY(recording_.LoopIsActive()) || TRY(recording_.Failure())) {
    frames_.pop_back();
    return {};
  }
  const uint64_t each = frame.loop->iterations;
  if (frame.iterations * each > iterations_left_) {
    return Fail(ErrorCode::kResourceLimit,
                "WHILE_LOOP has passed the limit of {} iterations (max_loop_iterations)",
                options_.max_loop_iterations);
  }
  iterations_left_ -= frame.iterations * each;
  // Doubled, so that a short loop wastes few iterations and a long one few waits.
  frame.iterations = std::clamp<uint64_t>(iterations_left_ / each, 1,
                                          std::min(2 * frame.iterations, MostIterations(*frame.loop)));
  frame.iterations_gathered = 0;
  return {};
}

uint64_t Walk::MostIterations(const Step& loop) const {
  uint64_t work = 1;
  for (const Step& step : loop.body) {
    if (!step.body.empty() || recording_.timed()) return 1;
    work = SaturatingAdd(work, step.work);
  }
  return std::clamp<uint64_t>(gpu_.adapter().caps.max_submit_work / work, 1, kMaxIterationsInBatch);
}

Result<> Walk::Flush() {
  if (submission_.empty()) return {};
  if (gpu_.closing()) return Fail(ErrorCode::kDeviceLost, "the run was cut short by teardown");
  if (recording_.whole().empty() && Clock::now() > options_.deadline) {
    return Fail(ErrorCode::kDeadlineExpired, "the run did not end within its timeout");
  }
  TRY(gpu_.Check(gpu_.Submit(submission_, recording_.fence()), "submitting work"));
  TRY(gpu_.Check(gpu_.Finish(recording_.fence()), "waiting for work"));
  submission_.clear();
  return {};
}

Result<> Walk::Time(const Step& step) {
  TRY(Flush());
  const std::vector<uint64_t> ticks = TRY(recording_.Timestamps(step));
  if (!first_tick_) first_tick_ = ticks[0];
  const Adapter& adapter = gpu_.adapter();
  const auto between = [&](uint64_t from, uint64_t to) {
    const uint64_t elapsed = (to - from) & (UINT64_MAX >> (64 - adapter.clock_bits));
    return static_cast<uint64_t>(static_cast<double>(elapsed) * adapter.clock_period_ns);
  };
  for (uint32_t i = 0; i < step.dispatches && options_.timings->size() < kMaxTimings; ++i) {
    options_.timings->push_back(
        {step.numbers[i], between(*first_tick_, ticks[i]), between(ticks[i], ticks[i + 1])});
  }
  return {};
}

}  // namespace tosavk::vulkan
