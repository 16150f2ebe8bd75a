#include "vulkan/native/executable.h"

#include <algorithm>

#include "base/mapping.h"
#include "vulkan/native/transfer.h"
#include "vulkan/native/walk.h"

namespace tosavk::vulkan {
namespace {

using Role = compiler::Buffer::Role;

class PlanExecutable final : public Executable {
 public:
  PlanExecutable(Resources resources, Scheduler& scheduler, const ExecutableOptions& options)
      : resources_(std::move(resources)),
        scheduler_(scheduler),
        plan_(resources_.plan),
        max_in_flight_(options.max_in_flight),
        max_loop_iterations_(options.max_loop_iterations),
        binds_arenas_(options.binds_arenas),
        on_progress_(options.on_progress) {
    resources_.queue_id = options.queue_id ? options.queue_id : this;
    if (options.reports_failures)
      resources_.failures = std::make_shared<const std::vector<std::string>>(std::move(plan_.failures));
  }

  Result<> Initialize(std::span<const LentBuffer> lent) override {
    resources_.buffers.resize(plan_.buffers.size());
    std::vector<bool> is_filled(plan_.buffers.size());
    for (size_t i = resources_.slots; i < plan_.buffers.size(); ++i) {
      if (binds_arenas_ && plan_.buffers[i].role == Role::kArena) continue;
      if (i < lent.size() && lent[i].memory) {
        resources_.buffers[i] = std::static_pointer_cast<Storage>(lent[i].memory);
        is_filled[i] = lent[i].is_filled;
      } else if (plan_.buffers[i].role != Role::kStatus) {
        resources_.buffers[i] = TRY(resources_.heaps.Allocate(plan_.buffers[i].bytes, Purpose::kDevice));
      }
    }
    if (resources_.poison) TRY(WriteGuards(is_filled));
    TRY(Load());
    for (size_t i = resources_.slots; i < plan_.buffers.size(); ++i) {
      if (plan_.buffers[i].role == Role::kLoadOnly) resources_.buffers[i].reset();
    }
    compiler::Block first_reset = plan_.reset;
    std::erase_if(first_reset.dispatches, [&](const compiler::Dispatch& dispatch) {
      return std::ranges::any_of(dispatch.arguments, [&](const compiler::Argument& argument) {
        return argument.writes && is_filled[argument.range.buffer];
      });
    });
    TRY(RunOnce(first_reset));
    on_progress_ = nullptr;

    // With addresses the commands do not depend on the bindings, so not even the first submit records.
    if (!binds_arenas_ && std::ranges::none_of(plan_.kernels, &compiler::Kernel::bindings)) {
      recordings_.push_back(TRY(Recording::Create(resources_, plan_.run, {})));
    }
    return {};
  }

  Result<Admission> Submit(std::span<const Binding> bindings, Deadline deadline) override {
    // Held throughout, so that no other run takes the recording.
    const std::lock_guard lock(mutex_);
    Recording& recording = *TRY(Acquire(bindings));
    TRY(recording.ClearStatus());
    return scheduler_.Start(recording, {.max_loop_iterations = max_loop_iterations_, .deadline = deadline});
  }

  Result<> Reset() override { return RunOnce(plan_.reset); }

  Result<std::vector<DispatchTiming>> Profile(std::span<const Binding> bindings) override {
    if (!resources_.heaps.gpu().adapter().clock_bits) {
      return Fail(ErrorCode::kUnsupported, "the device's compute queue has no timestamps");
    }
    const auto recording = TRY(Recording::Create(resources_, plan_.run, bindings, /*timed=*/true));
    std::vector<DispatchTiming> timings;
    TRY(Walk(*recording, {.max_loop_iterations = max_loop_iterations_, .timings = &timings}).Finish());
    return timings;
  }

  std::unique_ptr<Executable> Specialize(compiler::Plan plan, uint32_t max_in_flight) const override {
    return std::make_unique<PlanExecutable>(
        Resources{.heaps = resources_.heaps,
                  .plan = std::move(plan),
                  .pipelines = resources_.pipelines,
                  .recycler = resources_.recycler,
                  .poison = resources_.poison,
                  .slots = resources_.slots,
                  .buffers = resources_.buffers},
        scheduler_,
        ExecutableOptions{.max_in_flight = max_in_flight,
                          .max_loop_iterations = max_loop_iterations_,
                          .queue_id = resources_.queue_id,
                          .reports_failures = resources_.failures != nullptr,
                          .binds_arenas = true});
  }

  const compiler::Plan& plan() const override { return plan_; }
  uint32_t KernelsFromCache() const override { return resources_.pipelines->from_cache; }

 private:
  Result<> Write(Transfer& transfer, const compiler::Range& range, std::span<const std::byte> data) const {
    return transfer.Write(*resources_.buffers[range.buffer], range.offset, data.size(), ConstantSource(data));
  }

  Result<> WriteGuards(const std::vector<bool>& is_filled) const {
    return resources_.heaps.WithTransfer([&](Transfer& transfer) -> Result<> {
      for (const compiler::Range& guard : plan_.guards) {
        // Each recording fills the arenas whole.
        if (plan_.buffers[guard.buffer].role == Role::kArena || is_filled[guard.buffer]) continue;
        TRY(Write(transfer, guard, std::vector(guard.bytes, std::byte{0xff})));
      }
      return {};
    });
  }

  // In stages: some uploads, and then the dispatches up to the next ones.
  Result<> Load() {
    const std::vector<compiler::Upload> uploads = std::exchange(plan_.uploads, {});
    const std::vector<compiler::Dispatch> dispatches = std::exchange(plan_.load.dispatches, {});
    auto next = uploads.begin();
    size_t done = 0;
    const auto upload = [&](Transfer& transfer) -> Result<> {
      for (; next != uploads.end() && next->position <= done; ++next)
        TRY(Write(transfer, next->range, next->data));
      return {};
    };
    do {
      TRY(resources_.heaps.WithTransfer(upload));
      // The file goes before the last weights are packed, which lowers the peak where memory is shared.
      if (next == uploads.end()) plan_.storage.clear();
      const size_t end = next == uploads.end() ? dispatches.size() : next->position;
      const auto stage = std::span(dispatches).subspan(done, end - done);
      TRY(RunOnce({{stage.begin(), stage.end()}}));
      done = end;
      if (next != uploads.end()) TRY(CheckNotStopped());
    } while (next != uploads.end());
    return {};
  }

  Result<> CheckNotStopped() const {
    const auto kernels = static_cast<uint32_t>(plan_.kernels.size());
    if (!on_progress_ || on_progress_(kernels, kernels)) return {};
    return Fail(ErrorCode::kDeadlineExpired, "the load was stopped");
  }

  Result<> RunOnce(const compiler::Block& block) {
    if (block.dispatches.empty() && block.loops.empty()) return {};
    const auto recording = TRY(Recording::Create(resources_, block, {}));
    for (Walk walk(*recording, {.max_loop_iterations = max_loop_iterations_}); !TRY(walk.Advance());)
      TRY(CheckNotStopped());
    return {};
  }

  // An idle recording for these bindings, by the cheapest way: as it is, with its table rewritten, or new.
  Result<Recording*> Acquire(std::span<const Binding> bindings) {
    std::unique_ptr<Recording>* idle = nullptr;
    for (auto& recording : recordings_) {
      if (recording->users) continue;
      if (recording->IsBoundTo(bindings)) return recording.get();
      if (!idle) idle = &recording;
    }
    if (idle && (*idle)->CanRebind(bindings)) {
      TRY((*idle)->Bind(bindings));
      return idle->get();
    }
    // Keeping a second spares a caller who alternates between two sets of buffers any more recording.
    if (recordings_.size() < std::min(idle ? 2 : UINT32_MAX, max_in_flight_)) {
      recordings_.push_back(TRY(Recording::Create(resources_, plan_.run, bindings)));
      return recordings_.back().get();
    }
    if (!idle)
      return Fail(ErrorCode::kResourceLimit, "the program has {} runs in flight, its limit", max_in_flight_);
    *idle = TRY(Recording::Create(resources_, plan_.run, bindings));
    std::rotate(idle, idle + 1, recordings_.data() + recordings_.size());
    return recordings_.back().get();
  }

  Resources resources_;
  Scheduler& scheduler_;
  compiler::Plan& plan_;
  const uint32_t max_in_flight_;
  const uint64_t max_loop_iterations_;
  const bool binds_arenas_;
  std::function<bool(uint32_t, uint32_t)> on_progress_;  // Only while it loads.

  std::mutex mutex_;
  std::vector<std::unique_ptr<Recording>> recordings_;  // Oldest first.
};

}  // namespace

std::unique_ptr<Executable> MakeExecutable(Heaps& heaps, Recycler& recycler, Scheduler& scheduler,
                                           compiler::Plan plan, Pipelines pipelines,
                                           const ExecutableOptions& options) {
  const auto slots = std::ranges::count_if(plan.buffers, [](const compiler::Buffer& buffer) {
    return buffer.role == Role::kInput || buffer.role == Role::kOutput;
  });
  for (compiler::Kernel& kernel : plan.kernels) std::string().swap(kernel.source);
  return std::make_unique<PlanExecutable>(
      Resources{heaps, std::move(plan), std::make_shared<const Pipelines>(std::move(pipelines)),
                options.binds_arenas ? &recycler : nullptr, options.poison, static_cast<uint32_t>(slots)},
      scheduler, options);
}

}  // namespace tosavk::vulkan
