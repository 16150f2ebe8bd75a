// The Vulkan layer as the backend sees it, with no Vulkan type. It runs plans and trusts its caller:
// bindings are already checked, and a parent outlives its children. Any thread may make any call.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "compiler/cost/rates.h"
#include "compiler/device_caps.h"
#include "compiler/plan.h"
#include "tosavk/backend.h"

namespace tosavk::vulkan {

// Values of Error::external_domain.
inline constexpr uint32_t kVulkanDomain = 0x56554c4b;  // The code is a VkResult.
inline constexpr uint32_t kGlslDomain = 0x474c534c;    // A generated kernel did not compile.

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline kNever = Deadline::max();

// Zero is never, as is a time so long that it would overflow the clock, which is over a century.
inline Deadline After(uint64_t nanoseconds) {
  return !nanoseconds || nanoseconds >> 62 ? kNever : Clock::now() + std::chrono::nanoseconds(nanoseconds);
}

// One buffer. It starts as zeros, and is padded to compiler::kTensorAlignment.
class Memory {
 public:
  virtual ~Memory() = default;
  virtual uint64_t AllocationBytes() const = 0;
  virtual BufferProperties Properties() const = 0;
  // Null unless the host can reach it. That of MemoryDomain::kHost is coherent too.
  virtual std::byte* mapped() const = 0;
  virtual Result<> Write(uint64_t offset, uint64_t bytes, const ByteSource& source) = 0;
  virtual Result<> Read(uint64_t offset, uint64_t bytes, ByteSink& sink) = 0;
};

// Where a slot's tensor starts. A list of them is in slot order, and then has the arenas, if runs bind those.
struct Binding {
  Memory* memory = nullptr;
  uint64_t offset = 0;
};

// One admitted run. Once it is terminal it uses neither its bindings nor its executable.
class Run {
 public:
  // Waits until the device has let go.
  virtual ~Run() = default;
  // Allocates nothing, unless the poll itself fails.
  virtual Result<EventState> Poll() = 0;
  // Gives kPending if the deadline comes first. The executable must outlive the call.
  virtual Result<EventState> Wait(Deadline deadline) = 0;
  // Why it failed, or is going to.
  virtual Error Cause() const = 0;
  virtual Result<> OpenGate() = 0;
  // As Backend::StopRun.
  virtual void Stop() = 0;
};

struct Admission {
  std::unique_ptr<Run> run;
  bool indeterminate = false;  // Submitting failed, but the device may have been given part of the work.
};

// Memory for one of a plan's buffers, which other programs may use too.
struct LentBuffer {
  std::shared_ptr<Memory> memory;  // Null leaves the buffer to the executable.
  bool is_filled = false;          // Initializing leaves it as it is.
};

class Executable {
 public:
  virtual ~Executable() = default;

  // Once, before the rest: takes device memory, and runs the plan's `load` and `reset` blocks.
  // `lent` follows the plan's buffers, and must have each weight that is held.
  virtual Result<> Initialize(std::span<const LentBuffer> lent = {}) = 0;
  // An error means that nothing was accepted. Runs take effect in the order of their admission.
  virtual Result<Admission> Submit(std::span<const Binding> bindings, Deadline deadline) = 0;
  // These two block, and need the executable to themselves.
  virtual Result<> Reset() = 0;
  virtual Result<std::vector<DispatchTiming>> Profile(std::span<const Binding> bindings) = 0;

  // For one that binds its arenas: an executable, already initialized, for an evaluated plan of its class. It
  // shares the pipelines, the resident buffers and the queue.
  virtual std::unique_ptr<Executable> Specialize(compiler::Plan plan, uint32_t max_in_flight) const = 0;

  // Without its kernels' sources, and once it is initialized, without what only loading needs.
  virtual const compiler::Plan& plan() const = 0;
  virtual uint32_t KernelsFromCache() const = 0;
};

// Lets executables share the pipelines of equal kernels.
class PipelineCache;

struct ExecutableOptions {
  uint32_t max_in_flight = 1;
  uint64_t max_loop_iterations = 0;
  bool poison = false;
  // Also between the submissions of `Initialize`, with all kernels done.
  std::function<bool(uint32_t done, uint32_t total)> on_progress;
  // The runs of all executables with this address take effect in order. Null is one of its own.
  const void* queue_id = nullptr;
  bool reports_failures = true;                // As in BackendOptions::checks.
  std::shared_ptr<PipelineCache> pipelines{};  // Null shares none.
  // Each run brings memory for the plan's arenas, at least as large. The plan may have no variables.
  bool binds_arenas = false;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceDescription& Description() const = 0;
  // What was enabled: the device's own, less its quirks and the mask.
  virtual const compiler::DeviceCaps& Caps() const = 0;
  virtual bool Lost() const = 0;

  // `alignment` is of the buffer's place in its device memory, and at least kTensorAlignment.
  virtual Result<std::unique_ptr<Memory>> Allocate(uint64_t bytes, uint64_t alignment,
                                                   MemoryDomain domain) = 0;
  // From the start of each memory, with as few submissions as the staging buffer allows.
  virtual Result<> Write(std::span<Memory* const> memories, std::span<const BufferWrite> writes) = 0;
  virtual Result<> Read(std::span<Memory* const> memories, std::span<const BufferRead> reads) = 0;
  // Makes the pipelines. kUnsupported means that the driver refused one.
  virtual Result<std::unique_ptr<Executable>> Prepare(compiler::Plan plan, ExecutableOptions options) = 0;

  // It also keeps up to `max_unused` pipelines that no executable uses any more.
  virtual std::shared_ptr<PipelineCache> CreatePipelineCache(size_t max_unused) = 0;

  // As in Backend, but the usage has no memory, and stopping does not wait.
  virtual Usage RunUsage() = 0;
  virtual void StopRuns() = 0;
  virtual void SuspendRuns(bool suspended) = 0;

  // Begins teardown: opens the gate and withholds all further submissions, so that every run ends soon.
  virtual void Close() = 0;
};

// Where tests reach in.
struct Seams {
  // The call shim: takes the loader's vkGetInstanceProcAddr and gives the one to use in its place.
  // Every Vulkan call is looked up through it, the allocator's too.
  void* (*wrap_loader)(void* get_instance_proc_addr) = nullptr;
  // Takes the place of measuring.
  std::function<compiler::DeviceRates()> measure;
  // Applied after the mask and the rates. It may only take away.
  std::function<void(compiler::DeviceCaps&)> edit_caps;
  // See a program's plan before it is checked, and a known-answer check's before it runs.
  std::function<void(compiler::Plan&)> edit_plan, edit_self_check;
};

Result<std::vector<DeviceDescription>> ListDevices(const compiler::FeatureMask& mask);

// Reads the options that choose the device, and those for the cache, validation, the gate and the budget.
Result<std::unique_ptr<Device>> OpenDevice(const BackendOptions& options, const compiler::FeatureMask& mask,
                                           const Seams& seams = {});

// Measures that device anew, whatever is known of it, and keeps nothing.
Result<compiler::DeviceRates> MeasureDevice(const BackendOptions& options, const compiler::FeatureMask& mask);

}  // namespace tosavk::vulkan
