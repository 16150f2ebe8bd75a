// Opens a device, and ties the parts of this folder into the interface of runtime.h.
#include <map>
#include <optional>

#include "base/arithmetic.h"
#include "vulkan/choice.h"
#include "vulkan/kept_rates.h"
#include "vulkan/layouts.h"
#include "vulkan/measure.h"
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
        caps_(gpu_->adapter().caps),
        heaps_(*gpu_),
        scheduler_(*gpu_, options.budget.run_nanoseconds),
        validate_(options.validation) {
    if (!options.cache_folder.empty()) cache_.emplace(options.cache_folder);
  }

  const DeviceDescription& Description() const override { return gpu_->adapter().description; }
  const compiler::DeviceCaps& Caps() const override { return caps_; }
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

  // Before the device is handed out. It probes once in a process, and the kernel cache serves the next.
  Result<> FindLayouts() {
    using Shapes = std::vector<compiler::MatrixShape>;
    static std::mutex mutex;
    static auto& known = *new std::map<std::tuple<std::string, uint32_t, Shapes>, Shapes>;
    const std::tuple key(gpu_->adapter().identity, caps_.subgroup_size, caps_.matrices);
    if (const std::lock_guard lock(mutex); known.contains(key)) {
      caps_.matrices = known.at(key);
      return {};
    }
    if (const std::optional<Shapes> found = TRY(ProbeLayouts(*this))) {
      const std::lock_guard lock(mutex);
      caps_.matrices = known[key] = *found;
    }
    return {};
  }

 private:
  std::unique_ptr<Gpu> gpu_;
  compiler::DeviceCaps caps_;  // The adapter's, with the layouts of its matrices.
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
  // A software driver's addresses are this process's own. Descriptors come with robust access.
  if (options.untrusted && adapter.description.type == "software") {
    adapter.caps.addresses = false;
    std::erase(adapter.description.features, "addresses");
  }
  if (!options.budget.memory_bytes) return;
  // The budget counts allocations, but the driver gives out blocks, and one small buffer can pin a whole one.
  constexpr uint64_t kStagingRoom = uint64_t{64} << 20;
  const uint64_t most = SaturatingAdd(SaturatingMul(options.budget.memory_bytes, 2), kStagingRoom);
  for (auto& bytes : adapter.heap_bytes) bytes = std::min<uint64_t>(bytes, most);
}

struct Chosen {
  std::unique_ptr<Instance> instance;
  Adapter adapter;
};

Result<Chosen> Choose(const BackendOptions& options, const compiler::FeatureMask& mask, const Seams& seams) {
  auto instance = TRY(Instance::Create(options, mask.limits, seams));
  std::vector<Adapter> adapters = TRY(FindAdapters(*instance, mask));
  const size_t index = TRY(ChooseDevice(Describe(adapters), options.device, options.allow_software));
  return Chosen{std::move(instance), std::move(adapters[index])};
}

Result<std::unique_ptr<Device>> Start(Chosen chosen, const BackendOptions& options) {
  auto gpu =
      TRY(Gpu::Create(std::move(chosen.instance), std::move(chosen.adapter), options.gate_submissions));
  auto device = std::make_unique<VulkanDevice>(std::move(gpu), options);
  if (device->Caps().late_globals) {
    TRY(RunFirstKernel(*device));
    AtExit::MoveAhead();
  }
  if (!device->Caps().matrices.empty()) TRY(device->FindLayouts());
  return device;
}

// On a logical device of its own, so that the caller's has final caps, and no gate or budget is in the way.
Result<compiler::DeviceRates> Measure(const BackendOptions& given, const compiler::FeatureMask& mask,
                                      const Seams& seams) {
  const BackendOptions options{.device = given.device,
                               .allow_software = given.allow_software,
                               .validation = given.validation,
                               .on_validation_message = given.on_validation_message};
  Chosen chosen = TRY(Choose(options, mask, seams));
  return MeasureRates(*TRY(Start(std::move(chosen), options)));
}

Result<> ApplyRates(Adapter& adapter, const BackendOptions& options, const compiler::FeatureMask& mask,
                    const Seams& seams) {
  compiler::DeviceCaps& caps = adapter.caps;
  const std::string identity = Format("{}, {} units{}", adapter.identity, caps.compute_units,
                                      caps.matrices.empty() ? "" : ", matrices");
  const auto measure = [&]() -> Result<compiler::DeviceRates> {
    if (seams.measure) return seams.measure();
    // Once in a process, even with no cache folder.
    static std::mutex mutex;
    static auto& known = *new std::map<std::string, compiler::DeviceRates>;
    const std::lock_guard lock(mutex);
    if (!known.contains(identity)) known.emplace(identity, TRY(Measure(options, mask, seams)));
    return known.at(identity);
  };
  TRY(ApplyKeptRates(options.cache_folder, identity, measure, caps));
  if (caps.matrices.empty()) std::erase(adapter.description.features, "matrix");
  return {};
}

Result<std::unique_ptr<Device>> Open(const BackendOptions& options, const compiler::FeatureMask& mask,
                                     const Seams& seams) {
  Chosen chosen = TRY(Choose(options, mask, seams));
  if (chosen.adapter.caps.needs_measuring) TRY(ApplyRates(chosen.adapter, options, mask, seams));
  Confine(chosen.adapter, options);
  if (seams.edit_caps) seams.edit_caps(chosen.adapter.caps);
  return Start(std::move(chosen), options);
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

Result<compiler::DeviceRates> MeasureDevice(const BackendOptions& options,
                                            const compiler::FeatureMask& mask) {
  return AsUnavailable(Measure(options, mask, {}));
}

}  // namespace tosavk::vulkan
