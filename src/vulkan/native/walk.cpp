#include "vulkan/native/walk.h"

#include <algorithm>
#include <optional>

#include "base/arithmetic.h"

namespace tosavk::vulkan {
namespace {

// Turns after a loop has ended are wasted, and the deadline is looked at only between batches.
constexpr uint64_t kMaxTurnsInBatch = 64;
constexpr uint64_t kMaxDispatchesInBatch = 4096;
constexpr size_t kMaxTimings = size_t{1} << 20;

// Gathers steps until it needs to know a loop's condition, then submits them and waits. So it never
// fails with work outstanding.
class Walker {
 public:
  Walker(const Recording& recording, const WalkOptions& options)
      : recording_(recording),
        options_(options),
        gpu_(recording.gpu()),
        turns_left_(options.max_loop_iterations) {
    ++gpu_.walks;
  }
  ~Walker() { --gpu_.walks; }

  Result<> Run() {
    TRY(Add(recording_.steps()));
    TRY(Flush());
    if (!recording_.GuardsAreIntact()) return Fail(ErrorCode::kOutOfBounds, "{}", kDamagedGuard);
    return {};
  }

 private:
  Result<> Add(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      if (!step.body.empty()) {
        TRY(Turn(step));
        continue;
      }
      if (SaturatingAdd(work_, step.work) > gpu_.adapter().caps.max_submit_work) TRY(Flush());
      batch_.push_back(step.commands);
      work_ = SaturatingAdd(work_, step.work);
      if (recording_.timed() && step.dispatches) TRY(Time(step));
    }
    return {};
  }

  // Doubles the batch each time, so that a short loop wastes few turns and a long one few waits.
  Result<> Turn(const Step& loop) {
    const uint64_t most = MostTurns(loop);
    for (uint64_t turns = 1;; turns = std::min(2 * turns, most)) {
      turns = std::clamp<uint64_t>(turns_left_, 1, turns);
      for (uint64_t i = 0; i < turns; ++i) TRY(Add(loop.body));
      batch_.push_back(loop.commands);
      TRY(Flush());
      // Which turn of its last batch ended a loop is unknown, so that batch is not counted.
      if (!TRY(recording_.LoopIsActive())) return {};
      if (turns > turns_left_) {
        return Fail(ErrorCode::kResourceLimit, "WHILE_LOOP has turned more than the limit of {} times",
                    options_.max_loop_iterations);
      }
      turns_left_ -= turns;
    }
  }

  uint64_t MostTurns(const Step& loop) const {
    uint64_t work = 1, dispatches = 1;
    for (const Step& step : loop.body) {
      if (!step.body.empty() || recording_.timed()) return 1;
      work = SaturatingAdd(work, step.work);
      dispatches += step.dispatches;
    }
    const uint64_t fit =
        std::min(gpu_.adapter().caps.max_submit_work / work, kMaxDispatchesInBatch / dispatches);
    return std::clamp<uint64_t>(fit, 1, kMaxTurnsInBatch);
  }

  Result<> Flush() {
    if (batch_.empty()) return {};
    if (gpu_.closing()) {
      return Fail(ErrorCode::kDeviceLost, "the run was cut short by teardown");
    }
    if (Clock::now() > options_.deadline) {
      return Fail(ErrorCode::kDeadlineExpired, "the run did not end before its deadline");
    }
    TRY(gpu_.Check(gpu_.Submit(batch_, recording_.fence(0), options_.ticket), "submitting work"));
    TRY(gpu_.Check(gpu_.Finish(recording_.fence(0)), "waiting for work"));
    batch_.clear();
    work_ = 0;
    return {};
  }

  Result<> Time(const Step& step) {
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
          {step.first_dispatch + i, between(*first_tick_, ticks[i]), between(ticks[i], ticks[i + 1])});
    }
    return {};
  }

  const Recording& recording_;
  const WalkOptions& options_;
  Gpu& gpu_;
  uint64_t turns_left_;
  std::vector<vk::CommandBuffer> batch_;
  uint64_t work_ = 0;
  std::optional<uint64_t> first_tick_;
};

}  // namespace

Result<> Walk(const Recording& recording, const WalkOptions& options) {
  return Walker(recording, options).Run();
}

}  // namespace tosavk::vulkan
