// Opens a device, and ties the parts of this folder into the interface of runtime.h.
#include <optional>

#include "base/arithmetic.h"
#include "vulkan/choice.h"
#include "vulkan/native/executable.h"
#include "vulkan/native/exit.h"
#include "vulkan/native/fork.h"
#include "vulkan/native/pipeline_cache.h"
#include "vulkan/self_check.h"

namespace tosavk::vulkan {
namespace {

class VulkanDevice final : public Device {
 public:
  VulkanDevice(std::unique_ptr<Gpu> gpu, const BackendOptions& options)
      : gpu_(std::move(gpu)),
        heaps_(*gpu_),
        scheduler_(*gpu_, options.budget.run_nanoseconds),
        validate_(options.validation) {
    if (!options.cache_folder.empty()) cache_.emplace(options.cache_folder);
  }

  const DeviceDescription& Description() const override { return gpu_->adapter().description; }
  const compiler::DeviceCaps& Caps() const override { return gpu_->adapter().caps; }
  bool Lost() const override { return gpu_->lost(); }

  Result<std::unique_ptr<Memory>> Allocate(uint64_t bytes, uint64_t alignment, MemoryDomain domain) override {
    const Purpose purpose = domain == MemoryDomain::kHost     ? Purpose::kHost
                            : domain == MemoryDomain::kDevice ? Purpose::kDevice
                                                              : Purpose::kShared;
    return TRY(heaps_.Allocate(bytes, purpose, alignment));
  }

  Result<> Write(std::span<Memory* const> memories, std::span<const BufferWrite> writes) override {
    return heaps_.Write(memories, writes);
  }
  Result<> Read(std::span<Memory* const> memories, std::span<const BufferRead> reads) override {
    return heaps_.Read(memories, reads);
  }

  Result<std::unique_ptr<Executable>> Prepare(compiler::Plan plan, ExecutableOptions options) override {
    Pipelines pipelines = TRY(
        CreatePipelines(*gpu_, plan.kernels,
                        {cache_ ? &*cache_ : nullptr, options.pipelines, validate_, options.on_progress}));
    return MakeExecutable(heaps_, recycler_, scheduler_, std::move(plan), std::move(pipelines), options);
  }

  std::shared_ptr<PipelineCache> CreatePipelineCache(size_t max_unused) override {
    return std::make_shared<PipelineCache>(max_unused);
  }

  Usage RunUsage() override { return scheduler_.GetUsage(); }
  void StopRuns() override { scheduler_.Stop(); }
  void SuspendRuns(bool suspended) override { scheduler_.Suspend(suspended); }

  void Close() override {
    gpu_->Close();
    scheduler_.Stop();
  }

 private:
  std::unique_ptr<Gpu> gpu_;
  Heaps heaps_;
  Recycler recycler_;
  Scheduler scheduler_;
  std::optional<KernelCache> cache_;
  const bool validate_;
  // A software driver may be compiling a kernel, and dies if its compiler's globals go meanwhile. The
  // validation layer's own state may be gone already, so it gets no more work.
  const AtExit at_exit_{[this](Deadline deadline) {
    gpu_->Quiet(deadline, /*drain=*/Description().type == "software" && !validate_);
  }};
  const AtFork at_fork_{[this] {
    return Description().type == "software" ? gpu_->HoldQueue() : std::unique_lock<std::mutex>();
  }};
};

std::vector<DeviceDescription> Describe(std::span<const Adapter> adapters) {
  std::vector<DeviceDescription> descriptions;
  for (const Adapter& adapter : adapters) descriptions.push_back(adapter.description);
  return descriptions;
}

void Confine(Adapter& adapter, const BackendOptions& options) {
  constexpr uint64_t kShortSubmissionsInOne = 16;
  if (options.short_pieces) adapter.caps.max_submit_work /= kShortSubmissionsInOne;
  if (!options.budget.memory_bytes) return;
  // The budget counts allocations, but the driver gives out blocks, and one small buffer can pin a whole one.
  constexpr uint64_t kStagingRoom = uint64_t{64} << 20;
  const uint64_t most = SaturatingAdd(SaturatingMul(options.budget.memory_bytes, 2), kStagingRoom);
  for (auto& bytes : adapter.heap_bytes) bytes = std::min<uint64_t>(bytes, most);
}

Result<std::unique_ptr<Device>> Open(const BackendOptions& options, const compiler::FeatureMask& mask,
                                     const Seams& seams) {
  auto instance = TRY(Instance::Create(options, mask.limits, seams));
  std::vector<Adapter> adapters = TRY(FindAdapters(*instance, mask));
  Adapter& adapter = adapters[TRY(ChooseDevice(Describe(adapters), options.device, options.allow_software))];
  Confine(adapter, options);
  if (seams.edit_caps) seams.edit_caps(adapter.caps);
  auto gpu = TRY(Gpu::Create(std::move(instance), std::move(adapter), options.gate_submissions));
  auto device = std::make_unique<VulkanDevice>(std::move(gpu), options);
  if (device->Caps().late_globals) {
    TRY(RunFirstKernel(*device));
    AtExit::MoveAhead();
  }
  return device;
}

Result<std::vector<DeviceDescription>> List(const compiler::FeatureMask& mask) {
  const auto instance = TRY(Instance::Create({}, mask.limits, {}));
  return Describe(TRY(FindAdapters(*instance, mask)));
}

// A driver that does not start is, to the caller, a driver that is not there.
template <typename T>
Result<T> AsUnavailable(Result<T> result) {
  if (result || result.error().code != ErrorCode::kExternal) return result;
  return Fail(ErrorCode::kRuntimeUnavailable, "{}", result.error().message);
}

}  // namespace

Result<std::vector<DeviceDescription>> ListDevices(const compiler::FeatureMask& mask) {
  return AsUnavailable(List(mask));
}

Result<std::unique_ptr<Device>> OpenDevice(const BackendOptions& options, const compiler::FeatureMask& mask,
                                           const Seams& seams) {
  return AsUnavailable(Open(options, mask, seams));
}

}  // namespace tosavk::vulkan
