#include "vulkan/native/recording.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "base/arithmetic.h"

namespace tosavk::vulkan {
namespace {

using compiler::Argument;
using compiler::Block;
using compiler::Dispatch;
using compiler::Range;

constexpr uint64_t kFlagBytes = 4;

const Storage& StorageOf(const Binding& binding) { return static_cast<const Storage&>(*binding.memory); }

// A dispatch as it is recorded. A counted loop is recorded whole, with one of these for each iteration of
// each dispatch, so the host has no part in running it.
struct Command {
  const Dispatch* dispatch;
  uint32_t number;  // As in PlanSummary.
  bool barrier;
  uint32_t iteration;
  std::span<const std::pair<Range, Range>> swaps;  // Those in force.

  Range RangeOf(const Argument& argument) const {
    for (const auto& [first, second] : swaps) {
      if (argument.range == first) return second;
      if (argument.range == second) return first;
    }
    return argument.range;
  }
};

uint64_t CountedIterations(const Block& block) {
  uint64_t iterations = 0;
  for (const compiler::Loop& loop : block.loops) iterations += loop.count.value_or(0);
  return iterations;
}

auto ArenaIds(std::span<const Binding> bindings, uint32_t slots) {
  return bindings | std::views::drop(slots) |
         std::views::transform([](const Binding& arena) { return StorageOf(arena).id(); });
}

}  // namespace

// Fills in a Recording: first finds what the block needs, then makes that, then records.
class Recorder {
 public:
  Recorder(Recording& out, std::span<const Binding> bindings, bool timed)
      : out_(out),
        gpu_(out.gpu_),
        api_(gpu_.api()),
        resources_(out.resources_),
        plan_(resources_.plan),
        bindings_(bindings),
        timed_(timed) {}

  Result<> Run(const Block& block) {
    FindStorage();
    Survey(block);
    TRY(Allocate());
    TRY(WriteDescriptors());
    out_.steps_ = TRY(Record(block, /*in_loop=*/false));
    out_.counted_iterations_ = CountedIterations(block);
    if (has_loops_ || std::ranges::count_if(out_.steps_, &Step::dispatches) > 1) return {};
    for (const Step& step : out_.steps_) {
      out_.whole_.push_back(step.commands);
      out_.whole_work_ += step.work;
    }
    return {};
  }

 private:
  // The plan's buffer at each binding. Dispatches that agree on them share a descriptor set.
  using SetKey = std::vector<uint32_t>;

  // Even a dispatch with nothing to do takes time.
  uint64_t WorkOf(const Dispatch& dispatch) const {
    const compiler::DeviceCaps& caps = gpu_.adapter().caps;
    return std::max(dispatch.work, caps.max_submit_work / caps.max_submit_dispatches);
  }

  SetKey KeyOf(const Dispatch& dispatch) const {
    SetKey key(plan_.kernels[dispatch.kernel].bindings, dispatch.arguments.front().range.buffer);
    for (const Argument& argument : dispatch.arguments) key[argument.binding] = argument.range.buffer;
    return key;
  }

  void FindStorage() {
    for (size_t next = resources_.slots; const std::shared_ptr<Storage>& own : resources_.buffers) {
      const bool is_arena = plan_.buffers[storage_.size()].role == compiler::Buffer::Role::kArena;
      storage_.push_back(is_arena && next < bindings_.size() ? &StorageOf(bindings_[next++]) : own.get());
    }
    std::ranges::copy(ArenaIds(bindings_, resources_.slots), std::back_inserter(out_.arenas_));
  }

  void Survey(const Block& block, uint32_t repeats = 1) {
    for (const Dispatch& dispatch : block.dispatches) {
      dispatch_count_ += repeats;
      reads_status_ |= dispatch.reads_status;
      if (plan_.kernels[dispatch.kernel].bindings) {
        sets_.try_emplace(KeyOf(dispatch));
        continue;
      }
      for (const Argument& argument : dispatch.arguments) {
        if (argument.range.buffer >= resources_.slots) continue;
        out_.entries_.try_emplace({argument.range.buffer, argument.range.offset}, out_.entries_.size());
      }
    }
    for (const compiler::Loop& loop : block.loops) {
      has_loops_ |= !loop.count;
      Survey(loop.body, loop.count.value_or(1));
    }
  }

  Result<> Allocate() {
    if (resources_.recycler) out_.objects_ = resources_.recycler->Take();
    if (!out_.objects_) out_.objects_ = std::make_unique<RecordingObjects>(resources_.heaps);
    TRY(out_.objects_->Begin());
    if (!out_.entries_.empty())
      out_.table_ = TRY(out_.objects_->Table(out_.entries_.size() * sizeof(uint64_t)));
    if (std::ranges::contains(plan_.buffers, compiler::Buffer::Role::kStatus, &compiler::Buffer::role)) {
      // The host reads it after each run, but kernels touch it only to fail, or to write a variable.
      out_.status_ = TRY(out_.objects_->Status(reads_status_ ? Purpose::kTable : Purpose::kHost));
      TRY(out_.ClearStatus());
    }
    for (const Range& guard : plan_.guards) {
      if (!resources_.poison || !storage_[guard.buffer] || !guard.bytes) continue;
      guards_.push_back(guard);
      out_.guard_bytes_ += guard.bytes;
    }
    if (has_loops_ || out_.guard_bytes_) {
      out_.readback_ = TRY(resources_.heaps.Allocate(kFlagBytes + out_.guard_bytes_, Purpose::kStaging));
    }
    if (timed_) {
      // One after each dispatch, and one before the first of each step.
      const vk::QueryPoolCreateInfo info{.queryType = vk::QueryType::eTimestamp,
                                         .queryCount = 2 * dispatch_count_ + 1};
      out_.queries_ =
          TRY(gpu_.Check(gpu_.device().createQueryPoolUnique(info, nullptr, api_), "creating a query pool"));
    }
    return {};
  }

  // Any buffer but a slot.
  const Storage& Own(uint32_t buffer) const {
    const bool is_status = plan_.buffers[buffer].role == compiler::Buffer::Role::kStatus;
    return is_status ? *out_.status_ : *storage_[buffer];
  }

  // A descriptor cannot start at every offset that a caller may bind, so the kernel adds this much.
  uint64_t Remainder(uint32_t slot) const {
    return bindings_[slot].offset % gpu_.adapter().binding_alignment;
  }

  vk::DescriptorBufferInfo Describe(uint32_t buffer) const {
    const uint64_t bytes =
        RoundUp(std::max<uint64_t>(plan_.buffers[buffer].bytes, 1), compiler::kTensorAlignment);
    if (buffer >= resources_.slots) return {Own(buffer).handle(), 0, bytes};
    const uint64_t remainder = Remainder(buffer);
    return {StorageOf(bindings_[buffer]).handle(), bindings_[buffer].offset - remainder, remainder + bytes};
  }

  Result<> WriteDescriptors() {
    if (sets_.empty()) return {};
    uint32_t total = 0;
    for (const auto& [key, set] : sets_) total += static_cast<uint32_t>(key.size());
    const vk::DescriptorPool pool =
        TRY(out_.objects_->DescriptorPool(static_cast<uint32_t>(sets_.size()), total));
    out_.has_descriptors_ = true;

    for (auto& [key, set] : sets_) {
      const auto count = static_cast<uint32_t>(key.size());
      const vk::DescriptorSetAllocateInfo info{.descriptorPool = pool,
                                               .descriptorSetCount = 1,
                                               .pSetLayouts = &*resources_.pipelines->layouts.at(count)->set};
      TRY(gpu_.Check(gpu_.device().allocateDescriptorSets(&info, &set, api_), "allocating a descriptor set"));
      std::vector<vk::DescriptorBufferInfo> buffers;
      for (const uint32_t buffer : key) buffers.push_back(Describe(buffer));
      const vk::WriteDescriptorSet write{.dstSet = set,
                                         .descriptorCount = count,
                                         .descriptorType = vk::DescriptorType::eStorageBuffer,
                                         .pBufferInfo = buffers.data()};
      gpu_.device().updateDescriptorSets(write, {}, api_);
    }
    return {};
  }

  uint64_t ValueOf(const Range& range, bool descriptors) const {
    const bool slot = range.buffer < resources_.slots;
    if (descriptors) return range.offset + (slot ? Remainder(range.buffer) : 0);
    if (!slot) return Own(range.buffer).address() + range.offset;
    return out_.table_->address() + out_.entries_.at({range.buffer, range.offset}) * sizeof(uint64_t);
  }

  void Barrier(vk::CommandBuffer commands) const {
    using Access = vk::AccessFlagBits;
    constexpr auto kStage = vk::PipelineStageFlagBits::eComputeShader;
    const vk::MemoryBarrier barrier{.srcAccessMask = Access::eShaderWrite,
                                    .dstAccessMask = Access::eShaderRead | Access::eShaderWrite};
    commands.pipelineBarrier(kStage, kStage, {}, barrier, {}, {}, api_);
  }

  void Timestamp(vk::CommandBuffer commands) {
    commands.writeTimestamp(vk::PipelineStageFlagBits::eBottomOfPipe, *out_.queries_, next_query_++, api_);
  }

  void RecordDispatches(Step& step, std::span<const Command> dispatches) {
    const vk::CommandBuffer commands = step.commands;
    step.dispatches = static_cast<uint32_t>(dispatches.size());
    step.first_query = next_query_;
    if (timed_ && !dispatches.empty()) {
      commands.resetQueryPool(*out_.queries_, next_query_, step.dispatches + 1, api_);
      Timestamp(commands);
    }
    const Dispatch* previous = nullptr;
    for (const Command& command : dispatches) {
      const Dispatch& dispatch = *command.dispatch;
      if (timed_) step.numbers.push_back(command.number);
      if (previous && (command.barrier || timed_)) Barrier(commands);
      if (!previous || previous->kernel != dispatch.kernel) {
        commands.bindPipeline(vk::PipelineBindPoint::eCompute,
                              *resources_.pipelines->by_kernel[dispatch.kernel]->handle, api_);
      }
      const uint32_t bindings = plan_.kernels[dispatch.kernel].bindings;
      const vk::PipelineLayout layout = *resources_.pipelines->layouts.at(bindings)->pipeline;
      if (bindings) {
        commands.bindDescriptorSets(vk::PipelineBindPoint::eCompute, layout, 0, sets_.at(KeyOf(dispatch)), {},
                                    api_);
      }
      compiler::PushConstants constants{dispatch.first_group, dispatch.end_group, {}};
      for (size_t i = 0; i < dispatch.arguments.size(); ++i) {
        constants.arguments[i] = ValueOf(command.RangeOf(dispatch.arguments[i]), bindings != 0);
      }
      for (size_t i = 0; i < dispatch.offsets.size(); ++i) {
        const uint64_t offset = i == dispatch.iteration ? command.iteration : dispatch.offsets[i];
        constants.arguments[compiler::kMaxArguments - 1 - i / 2] |= offset << i % 2 * 32;
      }
      commands.pushConstants(layout, vk::ShaderStageFlagBits::eCompute, 0, sizeof constants, &constants,
                             api_);
      commands.dispatch(dispatch.grid_x, dispatch.grid_y, 1, api_);
      if (timed_) Timestamp(commands);
      step.work = SaturatingAdd(step.work, WorkOf(dispatch));
      previous = &dispatch;
    }
  }

  void PoisonArenas(vk::CommandBuffer commands) const {
    for (size_t i = resources_.slots; i < plan_.buffers.size(); ++i) {
      if (plan_.buffers[i].role != compiler::Buffer::Role::kArena || !storage_[i]) continue;
      commands.fillBuffer(storage_[i]->handle(), 0, vk::WholeSize, UINT32_MAX, api_);
    }
  }

  void ReadBack(vk::CommandBuffer commands, std::span<const Range> ranges, uint64_t offset) const {
    for (const Range& range : ranges) {
      commands.copyBuffer(storage_[range.buffer]->handle(), out_.readback_->handle(),
                          vk::BufferCopy{range.offset, offset, range.bytes}, api_);
      offset += range.bytes;
    }
  }

  // A loop's body goes into one submission many times over, and the host reads nothing of it.
  Result<> AddStep(std::vector<Step>& steps, bool loop_body, const std::function<void(Step&)>& record) {
    Step step{.commands = TRY(out_.objects_->NextCommands())};
    vk::CommandBufferBeginInfo begin;
    if (loop_body) begin.flags = vk::CommandBufferUsageFlagBits::eSimultaneousUse;
    TRY(gpu_.Check(step.commands.begin(begin, api_), "recording commands"));
    record(step);
    gpu_.FullBarrier(step.commands, /*for_host=*/!loop_body);
    TRY(gpu_.Check(step.commands.end(api_), "recording commands"));
    steps.push_back(std::move(step));
    return {};
  }

  // Cuts where the next dispatch would make a submission long enough to trip a watchdog.
  Result<> AddDispatches(std::vector<Step>& steps, bool in_loop, std::span<const Command> dispatches) {
    while (!dispatches.empty()) {
      size_t count = 1;
      for (uint64_t work = WorkOf(*dispatches[0].dispatch); count < dispatches.size(); ++count) {
        work = SaturatingAdd(work, WorkOf(*dispatches[count].dispatch));
        if (work > gpu_.adapter().caps.max_submit_work) break;
      }
      TRY(AddStep(steps, in_loop, [&](Step& step) { RecordDispatches(step, dispatches.first(count)); }));
      dispatches = dispatches.subspan(count);
    }
    return {};
  }

  void AddCommands(std::vector<Command>& sequence, std::span<const Dispatch> dispatches, uint32_t count = 1,
                   std::span<const std::pair<Range, Range>> swaps = {}) {
    for (uint32_t iteration = 0; iteration < count; ++iteration) {
      const bool is_swapped = (count - 1 - iteration) % 2 != 0;
      for (uint32_t i = 0; i < dispatches.size(); ++i) {
        sequence.push_back({&dispatches[i], next_dispatch_ + i, i == 0 || dispatches[i].barrier, iteration,
                            is_swapped ? swaps : swaps.first(0)});
      }
    }
    next_dispatch_ += static_cast<uint32_t>(dispatches.size());
  }

  Result<std::vector<Step>> Record(const Block& block, bool in_loop) {
    std::vector<Step> steps;
    if (resources_.poison && !in_loop)
      TRY(AddStep(steps, false, [&](Step& step) { PoisonArenas(step.commands); }));
    const std::span dispatches(block.dispatches);
    std::vector<Command> pending;
    size_t done = 0;
    for (const compiler::Loop& loop : block.loops) {
      AddCommands(pending, dispatches.subspan(done, loop.position - done));
      done = loop.position;
      if (loop.count) {
        AddCommands(pending, loop.body.dispatches, *loop.count, loop.swaps);
        continue;
      }
      TRY(AddDispatches(steps, in_loop, std::exchange(pending, {})));
      std::vector<Step> body = TRY(Record(loop.body, /*in_loop=*/true));
      const Range flag{loop.active.buffer, loop.active.offset, kFlagBytes};
      TRY(AddStep(steps, false, [&](Step& step) { ReadBack(step.commands, {&flag, 1}, 0); }));
      steps.back().body = std::move(body);
      steps.back().iterations = 1 + CountedIterations(loop.body);
    }
    AddCommands(pending, dispatches.subspan(done));
    TRY(AddDispatches(steps, in_loop, pending));
    if (!guards_.empty() && !in_loop) {
      TRY(AddStep(steps, false, [&](Step& step) { ReadBack(step.commands, guards_, kFlagBytes); }));
    }
    if (steps.empty()) TRY(AddStep(steps, in_loop, [](Step&) {}));
    return steps;
  }

  Recording& out_;
  Gpu& gpu_;
  const Dispatcher& api_;
  const Resources& resources_;
  const compiler::Plan& plan_;
  const std::span<const Binding> bindings_;
  const bool timed_;

  std::vector<const Storage*> storage_;  // As `Resources::buffers`, with the arenas that are bound.
  std::map<SetKey, vk::DescriptorSet> sets_;
  std::vector<Range> guards_;
  bool has_loops_ = false, reads_status_ = false;
  uint32_t dispatch_count_ = 0, next_dispatch_ = 0, next_query_ = 0;
};

Result<std::unique_ptr<Recording>> Recording::Create(const Resources& resources, const Block& block,
                                                     std::span<const Binding> bindings, bool timed) {
  auto recording = std::make_unique<Recording>(resources);
  TRY(Recorder(*recording, bindings, timed).Run(block));
  if (!bindings.empty()) TRY(recording->Bind(bindings));
  return recording;
}

Recording::~Recording() {
  // One that failed on the way may be half-recorded.
  if (resources_.recycler && !steps_.empty()) resources_.recycler->Keep(std::move(objects_));
}

bool Recording::IsBoundTo(std::span<const Binding> bindings) const {
  return std::ranges::equal(bound_, bindings, [](const Place& place, const Binding& binding) {
    return place == Place{StorageOf(binding).id(), binding.offset};
  });
}

bool Recording::CanRebind(std::span<const Binding> bindings) const {
  return !has_descriptors_ && std::ranges::equal(arenas_, ArenaIds(bindings, resources_.slots));
}

Result<> Recording::Bind(std::span<const Binding> bindings) {
  bound_.clear();
  bound_.reserve(bindings.size());
  if (table_) {
    for (const auto& [tensor, entry] : entries_) {
      const Binding& binding = bindings[tensor.first];
      const uint64_t address = StorageOf(binding).address() + binding.offset + tensor.second;
      std::memcpy(table_->mapped() + entry * sizeof address, &address, sizeof address);
    }
    TRY(gpu_.Check(table_->Flush(0, table_->bytes()), "writing the table of addresses"));
  }
  for (const Binding& binding : bindings) bound_.push_back({StorageOf(binding).id(), binding.offset});
  return {};
}

Result<> Recording::ClearStatus() {
  if (!status_) return {};
  std::memset(status_->mapped(), 0, kFlagBytes);
  return gpu_.Check(status_->Flush(0, kFlagBytes), "clearing the status word");
}

Result<std::optional<uint32_t>> Recording::Failure() const {
  if (!status_ || !resources_.failures) return std::nullopt;
  const uint32_t status = TRY(ReadFlag(*status_, "reading the status word"));
  return status == 0 ? std::nullopt : std::optional(compiler::FailureOf(status));
}

Result<uint32_t> Recording::ReadFlag(const Storage& storage, const char* what) const {
  uint32_t flag = 0;
  TRY(gpu_.Check(storage.Invalidate(0, kFlagBytes), what));
  std::memcpy(&flag, storage.mapped(), kFlagBytes);
  return flag;
}

Result<bool> Recording::LoopIsActive() const {
  return TRY(ReadFlag(*readback_, "reading a loop's condition")) != 0;
}

Result<std::vector<uint64_t>> Recording::Timestamps(const Step& step) const {
  const uint32_t count = step.dispatches + 1;
  return gpu_.Check(gpu_.device().getQueryPoolResults<uint64_t>(
                        *queries_, step.first_query, count, count * sizeof(uint64_t), sizeof(uint64_t),
                        vk::QueryResultFlagBits::e64 | vk::QueryResultFlagBits::eWait, gpu_.api()),
                    "reading timestamps");
}

bool Recording::GuardsAreIntact() const {
  if (!guard_bytes_) return true;
  return readback_->Invalidate(kFlagBytes, guard_bytes_) == vk::Result::eSuccess &&
         std::ranges::all_of(std::span(readback_->mapped() + kFlagBytes, guard_bytes_),
                             [](std::byte byte) { return byte == std::byte{0xff}; });
}

}  // namespace tosavk::vulkan
