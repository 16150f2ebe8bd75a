// Opening a backend, and asking about it.
#include <algorithm>

#include "capi/boundary.h"

using namespace tosavk;
using namespace tosavk::capi;

namespace {

template <typename T>
void Override(T& limit, T given) {
  if (given != 0) limit = given;
}

Result<BackendOptions> ToOptions(const tosavk_options& given) {
  constexpr uint64_t kKnownFlags = TOSAVK_OPEN_ALLOW_SOFTWARE | TOSAVK_OPEN_VALIDATION | TOSAVK_OPEN_POISON |
                                   TOSAVK_OPEN_GATE_SUBMISSIONS | TOSAVK_OPEN_SHORT_PIECES |
                                   TOSAVK_OPEN_UNTRUSTED | TOSAVK_OPEN_ONE_GUEST;
  if (given.flags & ~kKnownFlags) {
    return Fail(ErrorCode::kUnsupported, "options has the unknown flags {:#x}", given.flags & ~kKnownFlags);
  }
  BackendOptions options;
  if (given.device) options.device = given.device;
  if (given.without) options.without = given.without;
  if (given.cache_folder) options.cache_folder = given.cache_folder;
  options.allow_software = given.flags & TOSAVK_OPEN_ALLOW_SOFTWARE;
  options.validation = given.flags & TOSAVK_OPEN_VALIDATION;
  options.poison = given.flags & TOSAVK_OPEN_POISON;
  options.gate_submissions = given.flags & TOSAVK_OPEN_GATE_SUBMISSIONS;
  options.short_pieces = given.flags & TOSAVK_OPEN_SHORT_PIECES;
  options.untrusted = given.flags & TOSAVK_OPEN_UNTRUSTED;
  options.one_guest = given.flags & TOSAVK_OPEN_ONE_GUEST;
  options.budget = {given.budget_memory_bytes, given.budget_run_nanoseconds, given.budget_load_nanoseconds};
  if (given.on_load_progress) {
    options.on_load_progress = [report = given.on_load_progress, user = given.user](
                                   uint32_t done, uint32_t total) { return report(user, done, total) != 0; };
  }
  if (given.on_validation_message) {
    options.on_validation_message = [report = given.on_validation_message,
                                     user = given.user](std::string_view message) {
      report(user, std::string(message).c_str());
    };
  }

  ObjectLimits& objects = options.object_limits;
  Override(objects.max_contexts, given.max_contexts);
  Override(objects.max_buffers_per_context, given.max_buffers_per_context);
  Override(objects.max_programs_per_context, given.max_programs_per_context);
  Override(objects.max_queues_per_context, given.max_queues_per_context);
  Override(objects.max_events_per_context, given.max_events_per_context);
  Override(objects.max_bindings_per_submission, given.max_bindings_per_submission);
  Override(objects.max_buffer_bytes, given.max_buffer_bytes);

  ProgramLimits& programs = options.program_limits;
  Override(programs.max_artifact_bytes, given.max_artifact_bytes);
  Override(programs.max_operators, given.max_operators);
  Override(programs.max_nesting, given.max_nesting);
  Override(programs.max_kernels, given.max_kernels);
  Override(programs.max_dispatches, given.max_dispatches);
  Override(programs.max_source_bytes, given.max_source_bytes);
  Override(programs.max_work, given.max_work);
  Override(programs.max_memory_bytes, given.max_memory_bytes);
  Override(programs.max_loop_iterations, given.max_loop_iterations);
  return options;
}

tosavk_device_description ToC(const DeviceDescription& device) {
  return {.struct_size = sizeof(tosavk_device_description),
          .name = device.name.c_str(),
          .driver = device.driver.c_str(),
          .index = device.index,
          .device_class = std::to_underlying(device.identity.device_class)};
}

}  // namespace

tosavk_status tosavk_list_devices(void (*visit)(void*, const tosavk_device_description*), void* user) {
  return Call([&]() -> Result<> {
    TRY(NotNull(visit, "visit"));
    for (const DeviceDescription& device : TRY(ListDevices())) {
      const tosavk_device_description description = ToC(device);
      visit(user, &description);
    }
    return {};
  });
}

tosavk_status tosavk_open(const tosavk_options* options, tosavk_backend** backend) {
  return Call([&]() -> Result<> {
    TRY(NotNull(backend, "backend"));
    const tosavk_options given = options ? TRY(Input(options, "options")) : tosavk_options{};
    const BackendOptions converted = TRY(ToOptions(given));
    *backend = reinterpret_cast<tosavk_backend*>(TRY(OpenBackend(converted)).release());
    return {};
  });
}

void tosavk_close(tosavk_backend* backend) { delete reinterpret_cast<Backend*>(backend); }

tosavk_status tosavk_describe_device(const tosavk_backend* backend, tosavk_device_description* description) {
  return Call([&]() -> Result<> {
    return Store(description, "description", ToC(TRY(Unwrap(backend))->Description()));
  });
}

tosavk_status tosavk_get_device_info(const tosavk_backend* backend, tosavk_device_info* info) {
  return Call([&]() -> Result<> {
    const Backend& device = *TRY(Unwrap(backend));
    const auto [identity, capabilities, limits] = TRY(device.GetDeviceInfo());
    tosavk_device_info result{.device_class = std::to_underlying(identity.device_class),
                              .vendor_id = identity.vendor_id,
                              .device_id = identity.device_id,
                              .capabilities = capabilities,
                              .max_contexts = limits.max_contexts,
                              .max_buffers_per_context = limits.max_buffers_per_context,
                              .max_programs_per_context = limits.max_programs_per_context,
                              .max_queues_per_context = limits.max_queues_per_context,
                              .max_events_per_context = limits.max_events_per_context,
                              .max_bindings_per_submission = limits.max_bindings_per_submission,
                              .max_buffer_bytes = limits.max_buffer_bytes,
                              .max_artifact_bytes = limits.max_artifact_bytes};
    std::ranges::copy(identity.uuid, result.uuid);
    return Store(info, "info", result);
  });
}

tosavk_status tosavk_get_resource_counts(const tosavk_backend* backend, tosavk_resource_counts* counts) {
  return Call([&]() -> Result<> {
    const ResourceCounts live = TRY(Unwrap(backend))->GetResourceCounts();
    return Store(counts, "counts",
                 {.contexts = live.contexts,
                  .buffers = live.buffers,
                  .programs = live.programs,
                  .queues = live.queues,
                  .events = live.events});
  });
}

tosavk_status tosavk_get_path_counters(const tosavk_backend* backend, tosavk_path_counters* counters) {
  return Call([&]() -> Result<> {
    const PathCounters paths = TRY(Unwrap(backend))->GetPathCounters();
    return Store(counters, "counters",
                 {.direct_bindings = paths.direct_bindings,
                  .shared_imported_bindings = paths.shared_imported_bindings,
                  .staged_direct_bindings = paths.staged_direct_bindings,
                  .staged_direct_bytes = paths.staged_direct_bytes,
                  .explicit_transfer_bytes = paths.explicit_transfer_bytes});
  });
}

tosavk_status tosavk_get_usage(tosavk_backend* backend, tosavk_usage* usage) {
  return Call([&]() -> Result<> {
    const Usage used = TRY(Unwrap(backend))->GetUsage();
    return Store(usage, "usage",
                 {.memory_bytes = used.memory_bytes,
                  .peak_memory_bytes = used.peak_memory_bytes,
                  .run_nanoseconds = used.run_nanoseconds,
                  .pending_runs = used.pending_runs});
  });
}
