// Submissions and events.
#include "backend/checks.h"
#include "backend/vulkan_backend.h"

namespace tosavk::backend {

Result<Claim> VulkanBackend::CheckSubmission(Queue queue, Program program,
                                             std::span<const BindingRef> bindings) const {
  TRY(CheckNotLost());
  if (bindings.empty() || bindings.size() > info_.limits.max_bindings_per_submission) {
    return Fail(ErrorCode::kResourceLimit, "a submission has from 1 to {} bindings, not {}",
                info_.limits.max_bindings_per_submission, bindings.size());
  }
  QueueObject& queue_object = *TRY(queues_.Find(queue));
  const std::shared_ptr<ProgramObject> program_object = TRY(programs_.Find(program));
  Claim claim = TRY(CheckBindings(queue_object, program_object, bindings, buffers_));
  claim.arena = claim.program->family->arena.Get();
  for (const std::shared_ptr<SharedMemory>& buffer : claim.arena)
    claim.bindings.push_back({buffer->memory.get()});
  return claim;
}

// An error is a rejection. All that can throw comes before the work is handed over.
Result<SubmitResult> VulkanBackend::Admit(Queue queue, Program program, std::span<const BindingRef> bindings,
                                          Timeout timeout) {
  const auto event = std::make_shared<EventObject>();
  Event handle{};
  {
    const std::lock_guard lock(mutex_);
    event->claim = TRY(CheckSubmission(queue, program, bindings));
    event->context = event->claim.queue->context;
    if (event->context->events >= info_.limits.max_events_per_context) {
      return Fail(ErrorCode::kResourceLimit, "the context has {} events, its limit", event->context->events);
    }
    TRY(CheckConflicts(event->claim));
    handle = events_.Add(nullptr);
    ++event->context->events;
    event->claim.Take();
  }
  const Finally conclude{mutex_, [&] {
                           if (event->run) {
                             events_.Set(handle, event);
                             counters_.direct_bindings += bindings.size();
                           } else {
                             events_.Remove(handle);
                             --event->context->events;
                             event->claim.Release();
                           }
                         }};
  vulkan::Admission admission = TRY(
      event->claim.program->executable->Submit(event->claim.bindings, vulkan::After(timeout.nanoseconds)));
  event->run = std::move(admission.run);
  if (!admission.indeterminate) return SubmitResult(handle);
  Result<> cause = Guard([&]() -> Result<> { return std::unexpected(event->run->Cause()); });
  return SubmitResult(std::unexpect, std::move(cause.error()), FailureKind::kIndeterminate, handle);
}

SubmitResult VulkanBackend::Submit(Queue queue, Program program, std::span<const BindingRef> bindings,
                                   Timeout timeout) {
  Result<SubmitResult> admitted = Serve([&] { return Admit(queue, program, bindings, timeout); });
  if (!admitted) return std::unexpected(SubmitFailure{std::move(admitted.error())});
  return std::move(*admitted);
}

Result<EventState> VulkanBackend::Settle(EventObject& event, Result<EventState> state) {
  if (state && state->status != EventStatus::kPending) {
    const std::lock_guard lock(mutex_);
    event.claim.Release();
  }
  return state;
}

Result<EventState> VulkanBackend::PollEvent(Event event) {
  return Serve([&]() -> Result<EventState> {
    const auto object = TRY(Find(events_, event));
    return Settle(*object, object->run->Poll());
  });
}

Result<EventState> VulkanBackend::WaitEvent(Event event, Timeout timeout) {
  return Serve([&]() -> Result<EventState> {
    std::unique_lock lock(mutex_);
    const auto object = TRY(events_.Find(event));
    // Another thread may see the end first, and unload the program while this one still waits.
    const std::shared_ptr<ProgramObject> program = object->claim.program;
    lock.unlock();
    return Settle(*object, object->run->Wait(vulkan::After(timeout.nanoseconds)));
  });
}

Result<> VulkanBackend::EventError(Event event) {
  return Serve([&]() -> Result<> {
    const auto object = TRY(Find(events_, event));
    if (TRY(Settle(*object, object->run->Poll())).status != EventStatus::kFailed) return {};
    return std::unexpected(object->run->Cause());
  });
}

Result<> VulkanBackend::CancelEvent(Event) {
  return Guard([]() -> Result<> { return Fail(ErrorCode::kUnsupported, "Vulkan cannot cancel work"); });
}

Result<> VulkanBackend::OpenGate(Event event) {
  return Serve([&]() -> Result<> { return TRY(Find(events_, event))->run->OpenGate(); });
}

Result<> VulkanBackend::StopRun(Event event) {
  return Serve([&]() -> Result<> {
    TRY(Find(events_, event))->run->Stop();
    return {};
  });
}

void VulkanBackend::SuspendRuns(bool suspended) {
  if (!origin_.IsInherited()) device_->SuspendRuns(suspended);
}

Result<> VulkanBackend::StopRuns() {
  return Serve([&]() -> Result<> {
    std::unique_lock lock(mutex_);
    const std::vector<Event> events = events_.Handles();
    lock.unlock();
    device_->StopRuns();
    for (const Event event : events) {
      const auto ended = OpenGate(event).and_then([&] { return WaitEvent(event, {}); });
      // Another thread may have destroyed it meanwhile.
      if (!ended && ended.error().code != ErrorCode::kInvalidArgument) return std::unexpected(ended.error());
    }
    return {};
  });
}

ReleaseResult VulkanBackend::DestroyEvent(Event event) {
  return AsRelease(Serve([&]() -> Result<> {
    if (TRY(PollEvent(event)).status == EventStatus::kPending) {
      return Fail(ErrorCode::kBusy, "the event is pending");
    }
    const std::lock_guard lock(mutex_);
    --TRY(events_.Find(event))->context->events;
    events_.Remove(event);
    return {};
  }));
}

Result<> VulkanBackend::ResetVariables(Program program) {
  return Serve([&]() -> Result<> {
    TRY(CheckNotLost());
    ProgramObject* object = nullptr;
    {
      const std::lock_guard lock(mutex_);
      object = TRY(programs_.Find(program)).get();
      if (object->family->InUse()) return Fail(ErrorCode::kBusy, "the program is in use");
      object->family->exclusive = true;
      ++object->pending;
    }
    const Finally release{mutex_, [&] {
                            object->family->exclusive = false;
                            --object->pending;
                          }};
    return object->executable->Reset();
  });
}

Result<std::vector<DispatchTiming>> VulkanBackend::Profile(Queue queue, Program program,
                                                           std::span<const BindingRef> bindings) {
  return Serve([&]() -> Result<std::vector<DispatchTiming>> {
    Claim claim;
    {
      const std::lock_guard lock(mutex_);
      claim = TRY(CheckSubmission(queue, program, bindings));
      TRY(CheckConflicts(claim));
      if (claim.program->family->InUse()) return Fail(ErrorCode::kBusy, "the program is in use");
      claim.Take();
      claim.program->family->exclusive = true;
    }
    const Finally release{mutex_, [&] {
                            claim.program->family->exclusive = false;
                            claim.Release();
                          }};
    return claim.program->executable->Profile(claim.bindings);
  });
}

}  // namespace tosavk::backend
