// The contract on the Vulkan layer. objects.cpp makes and releases objects; runs.cpp admits work and
// follows it; requests.cpp serves the second artifact format. The mutex is held only for bookkeeping, never
// across a call that can block.
#pragma once

#include <memory>
#include <mutex>

#include "artifact/format.h"
#include "backend/objects.h"
#include "base/guard.h"
#include "base/origin.h"
#include "base/result.h"

namespace tosavk::backend {

struct TransferRange {
  Buffer buffer;
  uint64_t offset, bytes;
};

class VulkanBackend final : public Backend {
 public:
  VulkanBackend(std::unique_ptr<vulkan::Device> device, BackendOptions options, const DeviceLimits& limits,
                vulkan::Seams seams, bool fusion);
  ~VulkanBackend() override;
  // A forked child leaves it whole.
  void operator delete(VulkanBackend* self, std::destroying_delete_t /*unused*/);

  Result<DeviceInfo> GetDeviceInfo() const override { return info_; }
  const DeviceDescription& Description() const override { return device_->Description(); }
  ResourceCounts GetResourceCounts() const override;
  PathCounters GetPathCounters() const override;
  Usage GetUsage() override;

  Result<Context> CreateContext(uint32_t flags) override;
  ReleaseResult DestroyContext(Context context) override;

  Result<Allocation> AllocateBuffer(Context context, const BufferDesc& request) override;
  Result<> WriteBuffer(Buffer buffer, uint64_t offset, const ByteSource& source) override;
  Result<> ReadBuffer(Buffer buffer, uint64_t offset, ByteSink& sink) override;
  Result<> WriteBuffers(std::span<const BufferWrite> writes) override;
  Result<> ReadBuffers(std::span<const BufferRead> reads) override;
  ReleaseResult FreeBuffer(Buffer buffer) override;

  Result<PlanSummary> PlanProgram(const ArtifactRef& artifact, PlanDetail detail) override;
  Result<Program> LoadProgram(Context context, const ArtifactRef& artifact) override;
  Result<Program> SpecializeProgram(Program program, std::span<const int64_t> dimensions) override;
  Result<ProgramInfo> DescribeProgram(Program program) override;
  ReleaseResult UnloadProgram(Program program) override;
  Result<TuneReport> TuneProgram(const ArtifactRef& artifact,
                                 std::span<const std::span<const std::byte>> inputs,
                                 const TuneOptions& options) override;

  Result<Queue> CreateQueue(Context context, uint32_t flags) override;
  ReleaseResult DestroyQueue(Queue queue) override;

  SubmitResult Submit(Queue queue, Program program, std::span<const BindingRef> bindings,
                      Timeout timeout) override;
  Result<EventState> PollEvent(Event event) override;
  Result<EventState> WaitEvent(Event event, Timeout timeout) override;
  Result<> EventError(Event event) override;
  Result<> CancelEvent(Event event) override;
  Result<> OpenGate(Event event) override;
  ReleaseResult DestroyEvent(Event event) override;
  Result<> StopRun(Event event) override;
  Result<> StopRuns() override;
  void SuspendRuns(bool suspended) override;

  Result<> ResetVariables(Program program) override;
  Result<std::vector<DispatchTiming>> Profile(Queue queue, Program program,
                                              std::span<const BindingRef> bindings) override;

 private:
  using Counter = uint32_t ContextObject::*;

  // Runs `undo` under the mutex when it goes, however its scope ends.
  template <typename F>
  struct Finally {
    std::mutex& mutex;
    F undo;
    ~Finally() {
      const std::lock_guard lock(mutex);
      undo();
    }
  };

  // Every call that can fail goes through this.
  template <typename F>
  std::invoke_result_t<F> Serve(F&& call) const noexcept {
    return Guard([&]() -> std::invoke_result_t<F> {
      TRY(origin_.RequireOwn());
      return call();
    });
  }
  Result<> CheckNotLost() const;

  template <typename Handle, typename Object>
  Result<std::shared_ptr<Object>> Find(const Table<Handle, Object>& table, Handle handle) const {
    const std::lock_guard lock(mutex_);
    return table.Find(handle);
  }
  template <typename Handle, typename Object>
  Result<Handle> Create(Table<Handle, Object>& table, Context context, Counter counter, uint32_t limit,
                        const std::function<Result<Object>(ContextObject*)>& make);
  template <typename Handle, typename Object>
  ReleaseResult Release(Table<Handle, Object>& table, Handle handle, Counter counter);
  // Calls `copy` with the memory of each range, and holds the buffers meanwhile.
  using Copy = std::function<Result<>(std::span<vulkan::Memory* const>)>;
  Result<> Transfer(std::span<const TransferRange> ranges, BufferUsage usage, const Copy& copy);

  // Needs the mutex. For a buffer that is about to change or go.
  void ForgetDigests(BufferObject& buffer);

  Result<Program> Load(Context context, const ArtifactRef& artifact, bool checks);
  Result<Program> AddPlaceholder(Context context);

  // Loads an artifact of the second format, and writes its reply.
  Result<Program> Answer(Context context, const ArtifactRef& artifact);
  Result<Program> Perform(Context context, const ArtifactRef& artifact, const artifact::Request& request,
                          std::vector<std::byte>& reply);
  // Calls `use` with the graph that lies in the request's buffers, and holds them meanwhile.
  Result<> WithGraph(const ArtifactRef& artifact, const artifact::Request& request,
                     const std::function<Result<>(const ArtifactRef&)>& use);
  Result<> ChargeExpressions(Program program);

  // A new one, unless a program of the context has this ArtifactRef::arena_id.
  std::shared_ptr<Family> FamilyOf(ContextObject& context, uint64_t arena_id);

  // Needs the mutex.
  Result<Claim> CheckSubmission(Queue queue, Program program, std::span<const BindingRef> bindings) const;
  Result<SubmitResult> Admit(Queue queue, Program program, std::span<const BindingRef> bindings,
                             Timeout timeout);
  // Gives back what the event holds if `state` is terminal.
  Result<EventState> Settle(EventObject& event, Result<EventState> state);

  const Origin origin_;
  const BackendOptions options_;
  const vulkan::Seams seams_;
  const std::unique_ptr<vulkan::Device> device_;
  const DeviceInfo info_;
  MemoryBudget memory_;
  Loader loader_;

  mutable std::mutex mutex_;
  PathCounters counters_;
  std::shared_ptr<ConstantCache>
      digests_;  // Of the weights in buffers, so that each is read for one only once.
  // Destroyed from the last to the first, so events wait for their work before anything else goes.
  Table<Context, ContextObject> contexts_;
  BufferTable buffers_;
  Table<Program, ProgramObject> programs_;
  Table<Program, PlaceholderObject> placeholders_;
  Table<Queue, QueueObject> queues_;
  Table<Event, EventObject> events_;
};

}  // namespace tosavk::backend
