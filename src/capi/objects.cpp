// Contexts, buffers, programs, queues and events. Results are checked first, so that nothing is made
// that the caller could not receive.
#include <bit>

#include "capi/boundary.h"

using namespace tosavk;
using namespace tosavk::capi;

namespace {

// A number too large for the enumeration becomes zero, which the backend refuses, and not its low byte.
template <typename Enum>
Enum Narrow(uint32_t value) {
  return static_cast<Enum>(value <= UINT8_MAX ? value : 0);
}

template <typename Handle>
tosavk_outcome Release(tosavk_backend* backend, ReleaseResult (Accelerator::*release)(Handle),
                       uint64_t handle) {
  bool indeterminate = false;
  const tosavk_status status = Call([&]() -> Result<> {
    ReleaseResult result = (TRY(Unwrap(backend))->*release)(Handle{handle});
    if (result) return {};
    indeterminate = result.error().kind == FailureKind::kIndeterminate;
    return std::unexpected(std::move(result.error().error));
  });
  return {status, indeterminate};
}

Result<std::vector<BindingRef>> ToBindings(const Backend& backend, const tosavk_binding* bindings,
                                           size_t count) {
  const uint32_t limit = TRY(backend.GetDeviceInfo()).limits.max_bindings_per_submission;
  if (count > limit)
    return Fail(ErrorCode::kResourceLimit, "{} bindings are over the limit of {}", count, limit);
  if (count != 0) TRY(NotNull(bindings, "bindings"));
  std::vector<BindingRef> converted;
  converted.reserve(count);
  for (const tosavk_binding& binding : std::span(bindings, count)) {
    converted.push_back({binding.slot,
                         Buffer{binding.buffer},
                         {binding.offset, binding.bytes},
                         Narrow<AccessMode>(binding.access)});
  }
  return converted;
}

tosavk_event_state ToC(const EventState& state) {
  return {.state = std::to_underlying(state.status),
          .error = std::to_underlying(state.error),
          .external_code = state.external_code,
          .external_domain = state.external_domain};
}

}  // namespace

tosavk_status tosavk_create_context(tosavk_backend* backend, uint32_t flags, tosavk_context* context) {
  return Call([&]() -> Result<> {
    TRY(NotNull(context, "context"));
    Backend& device = *TRY(Unwrap(backend));
    *context = std::to_underlying(TRY(device.CreateContext(flags)));
    return {};
  });
}

tosavk_outcome tosavk_destroy_context(tosavk_backend* backend, tosavk_context context) {
  return Release(backend, &Accelerator::DestroyContext, context);
}

tosavk_status tosavk_allocate_buffer(tosavk_backend* backend, tosavk_context context,
                                     const tosavk_buffer_desc* desc, tosavk_buffer* buffer,
                                     tosavk_buffer_info* info) {
  return Call([&]() -> Result<> {
    const tosavk_buffer_desc given = TRY(Input(desc, "desc"));
    TRY(NotNull(buffer, "buffer"));
    if (info) TRY(CheckOutput(info, "info"));
    const BufferDesc converted{given.bytes, given.alignment, Narrow<MemoryDomain>(given.domain), given.usage};
    Backend& device = *TRY(Unwrap(backend));
    const Allocation made = TRY(device.AllocateBuffer(Context{context}, converted));
    *buffer = std::to_underlying(made.buffer);
    if (!info) return {};
    return Store(info, "info",
                 {.allocation_bytes = made.info.allocation_bytes,
                  .alignment = made.info.alignment,
                  .properties = made.info.properties});
  });
}

tosavk_status tosavk_write_buffer(tosavk_backend* backend, tosavk_buffer buffer, uint64_t offset,
                                  const tosavk_source* source) {
  return Call([&]() -> Result<> {
    const Source bytes = TRY(Source::From(source, "source"));
    return TRY(Unwrap(backend))->WriteBuffer(Buffer{buffer}, offset, bytes);
  });
}

tosavk_status tosavk_read_buffer(tosavk_backend* backend, tosavk_buffer buffer, uint64_t offset,
                                 const tosavk_sink* sink) {
  return Call([&]() -> Result<> {
    Sink bytes = TRY(Sink::From(sink));
    return TRY(Unwrap(backend))->ReadBuffer(Buffer{buffer}, offset, bytes);
  });
}

tosavk_outcome tosavk_free_buffer(tosavk_backend* backend, tosavk_buffer buffer) {
  return Release(backend, &Accelerator::FreeBuffer, buffer);
}

tosavk_status tosavk_load_program(tosavk_backend* backend, tosavk_context context,
                                  const tosavk_artifact* artifact, tosavk_program* program) {
  return Call([&]() -> Result<> {
    TRY(NotNull(program, "program"));
    const tosavk_artifact given = TRY(Input(artifact, "artifact"));
    // If any value passed, no later release could give it a meaning.
    if (given.reserved) return Fail(ErrorCode::kUnsupported, "artifact sets its reserved field");
    const Source payload = TRY(Source::From(given.payload, "payload"));
    const ArtifactRef converted{given.format, std::bit_cast<TargetWords>(given.target), payload,
                                given.resident_bytes};
    Backend& device = *TRY(Unwrap(backend));
    *program = std::to_underlying(TRY(device.LoadProgram(Context{context}, converted)));
    return {};
  });
}

tosavk_outcome tosavk_unload_program(tosavk_backend* backend, tosavk_program program) {
  return Release(backend, &Accelerator::UnloadProgram, program);
}

tosavk_status tosavk_reset_variables(tosavk_backend* backend, tosavk_program program) {
  return Call([&]() -> Result<> { return TRY(Unwrap(backend))->ResetVariables(Program{program}); });
}

tosavk_status tosavk_create_queue(tosavk_backend* backend, tosavk_context context, uint32_t flags,
                                  tosavk_queue* queue) {
  return Call([&]() -> Result<> {
    TRY(NotNull(queue, "queue"));
    Backend& device = *TRY(Unwrap(backend));
    *queue = std::to_underlying(TRY(device.CreateQueue(Context{context}, flags)));
    return {};
  });
}

tosavk_outcome tosavk_destroy_queue(tosavk_backend* backend, tosavk_queue queue) {
  return Release(backend, &Accelerator::DestroyQueue, queue);
}

tosavk_outcome tosavk_submit(tosavk_backend* backend, tosavk_queue queue, tosavk_program program,
                             const tosavk_binding* bindings, size_t binding_count, uint64_t timeout_ns,
                             tosavk_event* event) {
  bool indeterminate = false;
  const tosavk_status status = Call([&]() -> Result<> {
    TRY(NotNull(event, "event"));
    Backend& device = *TRY(Unwrap(backend));
    const std::vector<BindingRef> converted = TRY(ToBindings(device, bindings, binding_count));
    SubmitResult result = device.Submit(Queue{queue}, Program{program}, converted, {timeout_ns});
    if (result) {
      *event = std::to_underlying(*result);
      return {};
    }
    indeterminate = result.error().kind == FailureKind::kIndeterminate;
    if (indeterminate) *event = std::to_underlying(result.error().event);
    return std::unexpected(std::move(result.error().error));
  });
  return {status, indeterminate};
}

tosavk_status tosavk_poll_event(tosavk_backend* backend, tosavk_event event, tosavk_event_state* state) {
  return Call([&]() -> Result<> {
    Backend& device = *TRY(Unwrap(backend));
    const EventState seen = TRY(device.PollEvent(Event{event}));
    return Store(state, "state", ToC(seen));
  });
}

tosavk_status tosavk_wait_event(tosavk_backend* backend, tosavk_event event, uint64_t timeout_ns,
                                tosavk_event_state* state) {
  return Call([&]() -> Result<> {
    TRY(CheckOutput(state, "state"));
    Backend& device = *TRY(Unwrap(backend));
    const EventState seen = TRY(device.WaitEvent(Event{event}, {timeout_ns}));
    return Store(state, "state", ToC(seen));
  });
}

tosavk_status tosavk_event_error(tosavk_backend* backend, tosavk_event event) {
  return Call([&]() -> Result<> { return TRY(Unwrap(backend))->EventError(Event{event}); });
}

tosavk_status tosavk_open_gate(tosavk_backend* backend, tosavk_event event) {
  return Call([&]() -> Result<> { return TRY(Unwrap(backend))->OpenGate(Event{event}); });
}

tosavk_status tosavk_stop_runs(tosavk_backend* backend) {
  return Call([&]() -> Result<> { return TRY(Unwrap(backend))->StopRuns(); });
}

tosavk_status tosavk_suspend_runs(tosavk_backend* backend, int suspended) {
  return Call([&]() -> Result<> {
    TRY(Unwrap(backend))->SuspendRuns(suspended != 0);
    return {};
  });
}

tosavk_status tosavk_cancel_event(tosavk_backend* backend, tosavk_event event) {
  return Call([&]() -> Result<> { return TRY(Unwrap(backend))->CancelEvent(Event{event}); });
}

tosavk_outcome tosavk_destroy_event(tosavk_backend* backend, tosavk_event event) {
  return Release(backend, &Accelerator::DestroyEvent, event);
}
