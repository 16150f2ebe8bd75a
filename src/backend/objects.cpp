// Contexts, buffers, programs and queues.
#include <algorithm>

#include "backend/checks.h"
#include "backend/tuning/tuner.h"
#include "backend/vulkan_backend.h"

namespace tosavk::backend {
namespace {

// Those of several evicted shapes. Lavapipe takes up to 2 MB for each.
constexpr size_t kMaxUnusedPipelines = 128;

std::vector<TransferRange> RangesOf(auto copies) {
  std::vector<TransferRange> ranges;
  ranges.reserve(copies.size());
  for (const auto& [buffer, data] : copies) ranges.push_back({buffer, 0, data.size()});
  return ranges;
}

}  // namespace

VulkanBackend::VulkanBackend(std::unique_ptr<vulkan::Device> device, BackendOptions options,
                             const DeviceLimits& limits, vulkan::Seams seams, bool fusion)
    : options_(std::move(options)),
      seams_(std::move(seams)),
      device_(std::move(device)),
      info_{device_->Description().identity, device_->Description().capabilities, limits},
      memory_(options_.budget.memory_bytes),
      loader_(*device_, options_, info_.limits, seams_, fusion) {}

VulkanBackend::~VulkanBackend() { device_->Close(); }

void VulkanBackend::operator delete(VulkanBackend* self, std::destroying_delete_t /*unused*/) {
  if (self->origin_.IsInherited()) return;
  self->~VulkanBackend();
  ::operator delete(self);
}

ResourceCounts VulkanBackend::GetResourceCounts() const {
  if (origin_.IsInherited()) return {};
  const std::lock_guard lock(mutex_);
  return {contexts_.size(), buffers_.size(), programs_.size() + placeholders_.size(), queues_.size(),
          events_.size()};
}

PathCounters VulkanBackend::GetPathCounters() const {
  if (origin_.IsInherited()) return {};
  const std::lock_guard lock(mutex_);
  return counters_;
}

Usage VulkanBackend::GetUsage() {
  if (origin_.IsInherited()) return {};
  Usage usage = device_->RunUsage();
  std::tie(usage.memory_bytes, usage.peak_memory_bytes) = memory_.HeldAndPeak();
  return usage;
}

Result<> VulkanBackend::CheckNotLost() const {
  if (device_->Lost()) return Fail(ErrorCode::kDeviceLost, "the device is lost");
  return {};
}

template <typename Handle, typename Object>
Result<Handle> VulkanBackend::Create(Table<Handle, Object>& table, Context context, Counter counter,
                                     uint32_t limit,
                                     const std::function<Result<Object>(ContextObject*)>& make) {
  TRY(CheckNotLost());
  ContextObject* parent = nullptr;
  {
    const std::lock_guard lock(mutex_);
    parent = TRY(contexts_.Find(context)).get();
    if (parent->*counter >= limit) {
      return Fail(ErrorCode::kResourceLimit, "the context has {} {}s, its limit", limit, Object::kKind);
    }
    // Counted already, so that neither the limit nor the context can go while the object is made.
    ++(parent->*counter);
  }
  Handle handle{};
  const Finally uncount{mutex_, [&] { parent->*counter -= handle == Handle{}; }};
  const auto object = std::make_shared<Object>(TRY(make(parent)));
  const std::lock_guard lock(mutex_);
  return handle = table.Add(object);
}

template <typename Handle, typename Object>
ReleaseResult VulkanBackend::Release(Table<Handle, Object>& table, Handle handle, Counter counter) {
  std::shared_ptr<Object> object;  // Outlives the lock: the driver may be slow to free it.
  return AsRelease(Serve([&]() -> Result<> {
    const std::lock_guard lock(mutex_);
    object = TRY(table.Find(handle));
    if (object->InUse()) return Fail(ErrorCode::kBusy, "the {} is in use", Object::kKind);
    if constexpr (std::same_as<Object, BufferObject>) ForgetDigests(*object);
    --(object->context->*counter);
    table.Remove(handle);
    return {};
  }));
}

Result<Context> VulkanBackend::CreateContext(uint32_t flags) {
  return Serve([&]() -> Result<Context> {
    TRY(CheckNotLost());
    if (flags) return Fail(ErrorCode::kUnsupported, "the context flags {:#x} are reserved", flags);
    const std::lock_guard lock(mutex_);
    if (contexts_.size() >= info_.limits.max_contexts) {
      return Fail(ErrorCode::kResourceLimit, "there are {} contexts, the limit", contexts_.size());
    }
    auto context = std::make_shared<ContextObject>();
    // A budget counts pipelines only as part of programs, so it allows no others.
    context->pipelines = device_->CreatePipelineCache(options_.budget.memory_bytes ? 0 : kMaxUnusedPipelines);
    return contexts_.Add(std::move(context));
  });
}

ReleaseResult VulkanBackend::DestroyContext(Context context) {
  std::shared_ptr<ContextObject> object;  // Outlives the lock, as in `Release`.
  return AsRelease(Serve([&]() -> Result<> {
    const std::lock_guard lock(mutex_);
    object = TRY(contexts_.Find(context));
    const ContextObject& c = *object;
    if (c.buffers || c.programs || c.queues || c.events) {
      return Fail(ErrorCode::kBusy, "the context still has {} buffers, {} programs, {} queues and {} events",
                  c.buffers, c.programs, c.queues, c.events);
    }
    contexts_.Remove(context);
    return {};
  }));
}

Result<Allocation> VulkanBackend::AllocateBuffer(Context context, const BufferDesc& request) {
  return Serve([&]() -> Result<Allocation> {
    const BufferDesc desc = request;  // It may lie in memory that a guest can change after the check.
    TRY(CheckBufferDesc(desc, info_));
    BufferInfo info{.desc = desc, .alignment = std::max(desc.alignment, kBindingAlignment)};
    const auto make = [&](ContextObject* parent) -> Result<BufferObject> {
      Charge charge(memory_);
      TRY(charge.Set(desc.bytes, "the buffer"));
      auto memory = TRY(device_->Allocate(desc.bytes, info.alignment, desc.domain));
      info.allocation_bytes = memory->AllocationBytes();
      TRY(charge.Set(info.allocation_bytes, "the buffer, with its padding,"));
      info.properties = memory->Properties();
      return BufferObject{parent, desc, std::move(charge), std::move(memory)};
    };
    const Buffer buffer = TRY(Create<Buffer, BufferObject>(buffers_, context, &ContextObject::buffers,
                                                           info_.limits.max_buffers_per_context, make));
    return Allocation{buffer, info};
  });
}

void VulkanBackend::ForgetDigests(BufferObject& buffer) {
  if (std::exchange(buffer.is_weight, false)) digests_ = nullptr;
}

Result<> VulkanBackend::Transfer(std::span<const TransferRange> ranges, BufferUsage usage, const Copy& copy) {
  TRY(CheckNotLost());
  std::vector<BufferObject*> objects(ranges.size());
  std::vector<vulkan::Memory*> memories(ranges.size());
  {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < ranges.size(); ++i) {
      objects[i] = TRY(buffers_.Find(ranges[i].buffer)).get();
      TRY(CheckTransfer(*objects[i], usage, ranges[i].offset, ranges[i].bytes));
      memories[i] = objects[i]->memory.get();
    }
    for (BufferObject* object : objects) {
      ++object->transfers;
      if (usage == kTransferDestination) ForgetDigests(*object);
    }
  }
  uint64_t copied = 0;
  const Finally finish{mutex_, [&] {
                         for (BufferObject* object : objects) --object->transfers;
                         counters_.explicit_transfer_bytes += copied;
                       }};
  TRY(copy(memories));
  for (const TransferRange& range : ranges) copied += range.bytes;
  return {};
}

// The size is asked for once: a source or sink that then gave another would pass the check with one
// size and be copied with the other.
Result<> VulkanBackend::WriteBuffer(Buffer buffer, uint64_t offset, const ByteSource& source) {
  return Serve([&] {
    const uint64_t bytes = source.Size();
    const auto copy = [&](auto memories) { return memories[0]->Write(offset, bytes, source); };
    return Transfer({{{buffer, offset, bytes}}}, kTransferDestination, std::cref(copy));
  });
}

Result<> VulkanBackend::ReadBuffer(Buffer buffer, uint64_t offset, ByteSink& sink) {
  return Serve([&] {
    const uint64_t bytes = sink.Size();
    const auto copy = [&](auto memories) { return memories[0]->Read(offset, bytes, sink); };
    return Transfer({{{buffer, offset, bytes}}}, kTransferSource, std::cref(copy));
  });
}

Result<> VulkanBackend::WriteBuffers(std::span<const BufferWrite> writes) {
  return Serve([&] {
    return Transfer(RangesOf(writes), kTransferDestination,
                    [&](auto memories) { return device_->Write(memories, writes); });
  });
}

Result<> VulkanBackend::ReadBuffers(std::span<const BufferRead> reads) {
  return Serve([&] {
    return Transfer(RangesOf(reads), kTransferSource,
                    [&](auto memories) { return device_->Read(memories, reads); });
  });
}

ReleaseResult VulkanBackend::FreeBuffer(Buffer buffer) {
  return Release(buffers_, buffer, &ContextObject::buffers);
}

Result<PlanSummary> VulkanBackend::PlanProgram(const ArtifactRef& artifact, PlanDetail detail) {
  return Serve([&] { return loader_.Plan(artifact, detail); });
}

std::shared_ptr<Family> VulkanBackend::FamilyOf(ContextObject& context, uint64_t arena_id) {
  auto family = std::make_shared<Family>();
  if (!arena_id) return family;
  const std::lock_guard lock(mutex_);
  std::erase_if(context.by_arena_id, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Family>& entry = context.by_arena_id[arena_id];
  if (auto existing = entry.lock()) return existing;
  entry = family;
  return family;
}

Result<Program> VulkanBackend::LoadProgram(Context context, const ArtifactRef& artifact) {
  return Serve([&] {
    return options_.one_guest && artifact.format == artifact::kFormat
               ? Answer(context, artifact)
               : Load(context, artifact, options_.checks);
  });
}

Result<Program> VulkanBackend::AddPlaceholder(Context context) {
  return Create<Program, PlaceholderObject>(placeholders_, context, &ContextObject::programs,
                                            info_.limits.max_programs_per_context,
                                            [](ContextObject* parent) { return PlaceholderObject{parent}; });
}

Result<Program> VulkanBackend::Load(Context context, const ArtifactRef& artifact, bool checks) {
  const auto make = [&](ContextObject* parent) -> Result<ProgramObject> {
    std::shared_ptr<ProgramObject> partner;
    if (artifact.variables_of != Program{}) partner = TRY(Find(programs_, artifact.variables_of));
    if (partner && partner->context != parent)
      return Fail(ErrorCode::kInvalidArgument, "the program with the variables is of another context");
    const auto family = partner ? partner->family : FamilyOf(*parent, artifact.arena_id);
    const Sharing sharing(&parent->weights, partner ? &partner->variables : nullptr,
                          artifact.arena_id ? &family->arena : nullptr);
    return ProgramObject{
        TRY(loader_.Load(artifact, memory_, sharing, family.get(), parent->pipelines, checks)), parent,
        context, family, artifact.arena_id != 0};
  };
  return Create<Program, ProgramObject>(programs_, context, &ContextObject::programs,
                                        info_.limits.max_programs_per_context, make);
}

Result<Program> VulkanBackend::SpecializeProgram(Program program, std::span<const int64_t> dimensions) {
  return Serve([&]() -> Result<Program> {
    std::shared_ptr<const ProgramObject> compiled = TRY(Find(programs_, program));
    if (compiled->compiled) compiled = compiled->compiled;
    if (!compiled->symbolic || !compiled->shares_arena)
      return Fail(ErrorCode::kIncompatible, "the program serves only one shape");
    const auto make = [&](ContextObject* parent) -> Result<ProgramObject> {
      return ProgramObject{TRY(loader_.Specialize(*compiled, dimensions, memory_, compiled->family->arena)),
                           parent,
                           compiled->context_handle,
                           compiled->family,
                           /*shares_arena=*/true,
                           compiled};
    };
    return Create<Program, ProgramObject>(programs_, compiled->context_handle, &ContextObject::programs,
                                          info_.limits.max_programs_per_context, make);
  });
}

Result<TuneReport> VulkanBackend::TuneProgram(const ArtifactRef& artifact,
                                              std::span<const std::span<const std::byte>> inputs,
                                              const TuneOptions& options) {
  return Serve([&]() -> Result<TuneReport> {
    TRY(CheckNotLost());
    return Tune(*device_, loader_, memory_, artifact, inputs, options);
  });
}

Result<ProgramInfo> VulkanBackend::DescribeProgram(Program program) {
  return Serve([&]() -> Result<ProgramInfo> { return TRY(Find(programs_, program))->Describe(); });
}

ReleaseResult VulkanBackend::UnloadProgram(Program program) {
  const bool is_placeholder = !origin_.IsInherited() && [&] {
    const std::lock_guard lock(mutex_);
    return placeholders_.Has(program);
  }();
  return is_placeholder ? Release(placeholders_, program, &ContextObject::programs)
                        : Release(programs_, program, &ContextObject::programs);
}

Result<Queue> VulkanBackend::CreateQueue(Context context, uint32_t flags) {
  return Serve([&]() -> Result<Queue> {
    if (flags) return Fail(ErrorCode::kUnsupported, "the queue flags {:#x} are reserved", flags);
    return Create<Queue, QueueObject>(queues_, context, &ContextObject::queues,
                                      info_.limits.max_queues_per_context,
                                      [](ContextObject* parent) { return QueueObject{parent}; });
  });
}

ReleaseResult VulkanBackend::DestroyQueue(Queue queue) {
  return Release(queues_, queue, &ContextObject::queues);
}

}  // namespace tosavk::backend
