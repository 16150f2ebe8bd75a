#include "session/stages.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/element_count.h"
#include "base/result.h"
#include "session/inputs.h"
#include "session/model_state.h"
#include "tosa/elements.h"

namespace tosavk {
namespace {

// Each has up to `max_shapes` classes. Sizes that are pinned can make ever more stages.
constexpr size_t kMaxStages = 256;

std::atomic<uint64_t> last_arena_id = 0;

// As onnx::Import takes them.
Result<std::vector<int64_t>> ReadNumbers(const Port& port, const Input& input) {
  std::vector<int64_t> numbers(ElementCount(port.shape));
  std::vector<std::byte> scratch;
  const std::span<const std::byte> bytes =
      TRY(DeviceBytes(port, input, "input " + Quote(port.name), scratch));
  if (port.is_wide) {
    std::memcpy(numbers.data(), bytes.data(), std::span(numbers).size_bytes());
    return numbers;
  }
  const DType type = StorageBits(port.dtype) == 64 ? DType::kInt32 : port.dtype;
  std::ranges::transform(tosa::Unpack(type, bytes, numbers.size()), numbers.begin(), [&](double number) {
    const bool is_whole = number == std::trunc(number) && std::abs(number) <= INT32_MAX &&
                          (number != 0 || !std::signbit(number));
    return is_whole || !IsFloat(type) ? static_cast<int64_t>(number) : std::bit_cast<int64_t>(number);
  });
  return numbers;
}

}  // namespace

std::vector<const Input*> Stages::Step::Tensors() const {
  std::vector<const Input*> tensors;
  for (const Carried& each : std::span(inputs).first(compiled->inputs().size()))
    tensors.push_back(&each.input);
  return tensors;
}

Stages::Stages(const Device& device, const Model& model)
    : device_(device), model_(model), arena_id_(++last_arena_id), first_(NewCache(model)) {}

std::shared_ptr<ShapeCache> Stages::NewCache(const Model& model) const {
  const auto cache = std::make_shared<ShapeCache>(device_, model, arena_id_, counter_);
  StateOf(device_).evictor.Add(cache);
  return cache;
}

std::shared_ptr<ShapeCache> Stages::Find(const onnx::NextStage& stage) {
  std::shared_ptr<ShapeCache> dropped;  // Unloaded outside the lock.
  const std::lock_guard lock(mutex_);
  auto found = later_.find(stage.digest);
  if (found == later_.end()) {
    if (later_.size() == kMaxStages) {
      const auto oldest =
          std::ranges::min_element(later_, {}, [](const auto& entry) { return entry.second.used; });
      dropped = later_.extract(oldest).mapped().cache;
    }
    found = later_.emplace(stage.digest, NewCache(StateOf(model_).ForStage(stage))).first;
  }
  found->second.used = ++uses_;
  return found->second.cache;
}

Result<Stages::Step> Stages::ReachLast(std::shared_ptr<CompiledModel> compiled,
                                       std::span<const Input* const> inputs, const Runner& run,
                                       const KeepWaiting& keep_waiting) {
  Step step{std::move(compiled)};
  for (const Input* input : inputs) step.inputs.push_back({*input});
  const uint64_t most = model_.options().limits.max_loop_iterations;
  std::shared_ptr<ShapeCache> cache = first_;
  for (uint64_t runs = 0; const std::shared_ptr<const onnx::NextStage> next = step.compiled->next();) {
    if (!step.compiled->outputs().empty()) {
      if (++runs > most)
        return Fail(ErrorCode::kResourceLimit, "the run has more than {} stages, its max_loop_iterations",
                    most);
      const std::shared_ptr<Submission::State> done = TRY(run(step));
      for (const Tensor& output : done->outputs()) step.inputs.push_back({{"", output}, done});
    }
    const std::vector<Carried> before = std::exchange(step.inputs, {});
    for (const size_t source : next->sources) step.inputs.push_back(before[source]);
    std::vector<std::vector<int64_t>> shapes;
    for (Carried& each : step.inputs) {
      if (shapes.size() < next->tensors.size()) {
        shapes.push_back(ShapeOf(each.input));
        continue;
      }
      if (!each.numbers)
        each.numbers = TRY(ReadNumbers(next->numbers[shapes.size() - next->tensors.size()], each.input));
      shapes.push_back(*each.numbers);
    }
    cache = Find(*next);
    step.compiled = TRY(cache->Get(shapes, keep_waiting));
  }
  const std::lock_guard lock(mutex_);
  last_.swap(cache);
  return step;
}

std::shared_ptr<const ProgramInfo> Stages::LastInfo() {
  const std::shared_ptr<const ProgramInfo> info = first_->LastInfo();
  const std::lock_guard lock(mutex_);
  return first_->EndsStage() ? last_->LastInfo() : info;
}

void Append(RunProfile& whole, const RunProfile& stage) {
  if (!whole.info) {
    whole = stage;
    return;
  }
  ProgramInfo info = *whole.info;
  PlanSummary& plan = info.plan;
  const uint64_t end_ns =
      whole.timings.empty() ? 0 : whole.timings.back().start_ns + whole.timings.back().duration_ns;
  for (DispatchTiming timing : stage.timings) {
    timing.dispatch += plan.dispatches.size();
    timing.start_ns += end_ns;
    whole.timings.push_back(timing);
  }
  for (const DispatchSummary& dispatch : stage.info->plan.dispatches)
    plan.dispatches.emplace_back(dispatch).kernel += plan.kernels.size();
  plan.kernels.insert(plan.kernels.end(), stage.info->plan.kernels.begin(), stage.info->plan.kernels.end());
  whole.info = std::make_shared<const ProgramInfo>(std::move(info));
}

}  // namespace tosavk
