// A guest's backend. The protocol serves the contract's calls, and requests of the second format the rest.
#include <chrono>
#include <map>
#include <thread>

#include "backend/checks.h"
#include "backend/virtio/link.h"
#include "backend/virtio/open.h"
#include "base/guard.h"

namespace tosavk::virtio {
namespace {

using Clock = std::chrono::steady_clock;

// The protocol has no wait, so a guest polls: without a pause while a run may be short, as the host's backend
// does on a GPU, and then with pauses that are a small share of the time that has passed.
constexpr auto kSpinTime = std::chrono::milliseconds(5), kLongestPause = std::chrono::milliseconds(20);
constexpr int kPausesPerWait = 64;

template <typename Handle>
Result<> Unknown(Handle handle, const char* kind) {
  return Fail(ErrorCode::kInvalidArgument, "{} is not a live {}", static_cast<uint64_t>(handle), kind);
}

// What one backend has made on a link that others may share.
template <typename Handle>
struct Owned {
  Result<Context> Find(Handle handle) const {
    if (!contexts.contains(handle)) TRY(Unknown(handle, kind));
    return contexts.at(handle);
  }

  const char* kind;
  std::map<Handle, Context> contexts{};
};

// The host's event is released as soon as it has ended, since until then it holds the run's buffers.
struct Run {
  Event on_host{};
  EventState state{};
  Result<> outcome{};
};

class VirtioBackend final : public Backend {
 public:
  VirtioBackend(std::unique_ptr<Link> link, DeviceDescription description, bool checks)
      : link_(std::move(link)),
        client_(link_->client()),
        description_(std::move(description)),
        checks_(checks) {}

  ~VirtioBackend() override {
    if (client_.origin().IsInherited()) return;
    for (const auto& [event, run] : runs_) (void)StopRun(event);
    for (const auto& [event, run] : runs_) (void)WaitEvent(event, {});
    const auto release = [&](const auto& owned) {
      for (const auto& [handle, context] : owned.contexts) (void)client_.Release(handle);
    };
    release(programs_);
    release(buffers_);
    release(queues_);
    release(contexts_);
  }

  Result<DeviceInfo> GetDeviceInfo() const override { return client_.info(); }
  const DeviceDescription& Description() const override { return description_; }
  Usage GetUsage() override {
    const Result<artifact::DeviceReply> reply = Serve([&] { return link_->DescribeDevice(); });
    return reply ? reply->usage : Usage();
  }

  Result<Context> CreateContext(uint32_t flags) override {
    return Create(contexts_, {},
                  [&] { return RefuseFlags(flags).and_then([&] { return client_.CreateContext(); }); });
  }
  ReleaseResult DestroyContext(Context context) override { return Release(contexts_, context); }

  Result<Allocation> AllocateBuffer(Context context, const BufferDesc& desc) override {
    const auto allocate = [&]() -> Result<Buffer> {
      TRY(backend::CheckBufferDesc(desc, client_.info()));
      return link_->Allocate(context, desc);
    };
    const Buffer buffer = TRY(Create(buffers_, context, allocate));
    // The protocol tells no more than what the contract demands.
    const BufferProperties properties = (desc.domain == MemoryDomain::kDevice ? kDeviceLocal : kHostVisible);
    return Allocation{buffer, {desc, desc.bytes, desc.alignment, properties | kDirectBinding}};
  }
  ReleaseResult FreeBuffer(Buffer buffer) override { return Release(buffers_, buffer); }

  Result<> WriteBuffer(Buffer buffer, uint64_t offset, const ByteSource& source) override {
    return Serve([&] { return client_.Write(buffer, offset, source); });
  }
  Result<> ReadBuffer(Buffer buffer, uint64_t offset, ByteSink& sink) override {
    return Serve([&] { return client_.Read(buffer, offset, sink); });
  }
  Result<> WriteBuffers(std::span<const BufferWrite> writes) override {
    for (const BufferWrite& write : writes)
      TRY(Serve([&] { return client_.Write(write.buffer, 0, write.data); }));
    return {};
  }
  Result<> ReadBuffers(std::span<const BufferRead> reads) override {
    for (const BufferRead& read : reads) TRY(Serve([&] { return client_.Read(read.buffer, 0, read.data); }));
    return {};
  }

  Result<Program> LoadProgram(Context context, const ArtifactRef& artifact) override {
    return Create(programs_, context, [&] { return link_->Load(context, artifact, checks_); });
  }
  Result<Program> SpecializeProgram(Program program, std::span<const int64_t> dimensions) override {
    const Context context = TRY(Locked([&] { return programs_.Find(program); }));
    return Create(programs_, context, [&] { return link_->Specialize(context, program, dimensions); });
  }
  Result<PlanSummary> PlanProgram(const ArtifactRef& artifact, PlanDetail detail) override {
    return Serve([&] { return link_->Plan(artifact, detail); });
  }
  Result<ProgramInfo> DescribeProgram(Program program) override {
    return Serve([&] { return link_->Describe(program); });
  }
  Result<> ResetVariables(Program program) override {
    return Serve([&] { return link_->ResetVariables(program); });
  }
  ReleaseResult UnloadProgram(Program program) override { return Release(programs_, program); }

  Result<Queue> CreateQueue(Context context, uint32_t flags) override {
    return Create(queues_, context,
                  [&] { return RefuseFlags(flags).and_then([&] { return client_.CreateQueue(context); }); });
  }
  ReleaseResult DestroyQueue(Queue queue) override { return Release(queues_, queue); }

  SubmitResult Submit(Queue queue, Program program, std::span<const BindingRef> bindings,
                      Timeout timeout) override {
    Result<SubmitResult> admitted = Locked([&]() -> Result<SubmitResult> {
      // Nothing may throw once the device has the run.
      const auto entry = runs_.try_emplace(Event{++backend::last_handle}).first;
      SubmitResult result = client_.Submit(queue, program, bindings, timeout);
      Event& event = result ? *result : result.error().event;
      if (event == Event{}) {
        runs_.erase(entry);
      } else {
        entry->second.on_host = std::exchange(event, entry->first);
      }
      return result;
    });
    if (!admitted) return std::unexpected(SubmitFailure{std::move(admitted).error()});
    return *std::move(admitted);
  }

  Result<EventState> PollEvent(Event event) override {
    return Locked([&]() -> Result<EventState> { return TRY(Poll(event))->state; });
  }

  Result<EventState> WaitEvent(Event event, Timeout timeout) override {
    const bool spins = client_.info().identity.device_class == AcceleratorClass::kGpu;
    const Clock::time_point start = Clock::now(), deadline = vulkan::After(timeout.nanoseconds);
    for (;;) {
      const EventState state = TRY(PollEvent(event));
      const Clock::time_point now = Clock::now();
      if (state.status != EventStatus::kPending || now >= deadline) return state;
      if (spins && now - start < kSpinTime) continue;
      std::this_thread::sleep_for(
          std::min<Clock::duration>({(now - start) / kPausesPerWait, kLongestPause, deadline - now}));
    }
  }

  Result<> EventError(Event event) override {
    return Locked([&] { return Poll(event).and_then(&Run::outcome); });
  }

  Result<> StopRun(Event event) override {
    return Locked([&]() -> Result<> {
      const Run& run = *TRY(Poll(event));
      return run.state.status == EventStatus::kPending ? link_->StopRun(run.on_host) : Result<>();
    });
  }

  Result<> CancelEvent(Event /*event*/) override {
    return Serve([]() -> Result<> { return Fail(ErrorCode::kUnsupported, "the host cannot cancel work"); });
  }

  ReleaseResult DestroyEvent(Event event) override {
    return backend::AsRelease(Locked([&]() -> Result<> {
      if (TRY(Poll(event))->state.status == EventStatus::kPending)
        return Fail(ErrorCode::kBusy, "the event is pending");
      runs_.erase(event);
      return {};
    }));
  }

 private:
  // Every call that can fail goes through this.
  template <typename F>
  std::invoke_result_t<F> Serve(const F& call) const {
    return Guard([&]() -> std::invoke_result_t<F> {
      TRY(client_.origin().RequireOwn());
      return call();
    });
  }

  template <typename F>
  std::invoke_result_t<F> Locked(const F& call) {
    return Serve([&] {
      const std::lock_guard lock(mutex_);
      return call();
    });
  }

  static Result<> RefuseFlags(uint32_t flags) {
    if (flags) return Fail(ErrorCode::kUnsupported, "the flags {:#x} are reserved", flags);
    return {};
  }

  template <typename Handle>
  Result<Handle> Create(Owned<Handle>& owned, Context context, const auto& make) {
    const Handle handle = TRY(Serve(make));
    return Locked([&]() -> Result<Handle> { return owned.contexts.emplace(handle, context).first->first; });
  }

  template <typename Handle>
  ReleaseResult Release(Owned<Handle>& owned, Handle handle) {
    return backend::AsRelease(Locked([&]() -> Result<> {
      TRY(owned.Find(handle));
      TRY(client_.Release(handle));
      owned.contexts.erase(handle);
      return {};
    }));
  }

  // Needs the mutex.
  Result<Run*> Poll(Event event) {
    if (!runs_.contains(event)) TRY(Unknown(event, "event"));
    Run& run = runs_.at(event);
    if (run.state.status != EventStatus::kPending) return &run;
    const EventState state = TRY(client_.Poll(run.on_host));
    if (state.status == EventStatus::kPending) return &run;
    if (state.status == EventStatus::kFailed) run.outcome = link_->EventError(run.on_host);
    TRY(client_.Release(run.on_host));
    run.state = state;
    return &run;
  }

  const std::unique_ptr<Link> link_;
  Client& client_;
  const DeviceDescription description_;
  const bool checks_;

  std::mutex mutex_;
  Owned<Context> contexts_{"context"};
  Owned<Buffer> buffers_{"buffer"};
  Owned<Program> programs_{"program"};
  Owned<Queue> queues_{"queue"};
  std::map<Event, Run> runs_;
};

}  // namespace

Result<std::unique_ptr<Backend>> Open(const std::string& name, bool checks) {
  std::unique_ptr<Link> link = TRY(Link::Open(name));
  Result<artifact::DeviceReply> reply = link->DescribeDevice();
  if (!reply) {
    return Fail(ErrorCode::kRuntimeUnavailable, "the virtio device needs a tosavk-vhost of this release: {}",
                reply.error().message);
  }
  DeviceDescription& description = reply->description;
  description.index = kIndex;
  description.name = Format("virtio ({})", description.name);
  if (description.type != "software") description.type = "virtual";
  description.identity = link->client().info().identity;
  description.capabilities = link->client().info().capabilities;
  return std::make_unique<VirtioBackend>(std::move(link), std::move(description), checks);
}

}  // namespace tosavk::virtio
