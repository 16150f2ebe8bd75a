// `struct_size` shows a struct that has grown, but not one whose fields have moved. So none may move.
#include <gtest/gtest.h>

#include "tosavk/tosavk.h"

namespace {

void At(const char* field, size_t offset, size_t released) { EXPECT_EQ(offset, released) << field; }
#define AT(field, released) At(#field, offsetof(T, field), released)

TEST(Abi, NoFieldHasMoved) {
  {
    using T = tosavk_outcome;
    EXPECT_EQ(sizeof(T), 8);
    AT(status, 0), AT(indeterminate, 4);
  }
  {
    using T = tosavk_source;
    EXPECT_GE(sizeof(T), 40);
    AT(size, 8), AT(data, 16), AT(read_at, 24), AT(user, 32);
  }
  {
    using T = tosavk_sink;
    EXPECT_GE(sizeof(T), 40);
    AT(size, 8), AT(data, 16), AT(write_at, 24), AT(user, 32);
  }
  {
    using T = tosavk_device_description;
    EXPECT_GE(sizeof(T), 32);
    AT(name, 8), AT(driver, 16), AT(index, 24), AT(device_class, 28);
  }
  {
    using T = tosavk_options;
    EXPECT_GE(sizeof(T), 160);
    AT(device, 8), AT(without, 16), AT(cache_folder, 24), AT(flags, 32), AT(on_validation_message, 40),
        AT(user, 48), AT(max_contexts, 56), AT(max_buffers_per_context, 60), AT(max_programs_per_context, 64),
        AT(max_queues_per_context, 68), AT(max_events_per_context, 72), AT(max_bindings_per_submission, 76),
        AT(max_buffer_bytes, 80), AT(max_artifact_bytes, 88), AT(max_operators, 96), AT(max_nesting, 104),
        AT(max_kernels, 112), AT(max_dispatches, 120), AT(max_source_bytes, 128), AT(max_work, 136),
        AT(max_memory_bytes, 144), AT(max_loop_iterations, 152), AT(budget_memory_bytes, 160),
        AT(budget_run_nanoseconds, 168), AT(budget_load_nanoseconds, 176), AT(on_load_progress, 184);
  }
  {
    using T = tosavk_device_info;
    EXPECT_GE(sizeof(T), 88);
    AT(uuid, 8), AT(device_class, 24), AT(vendor_id, 28), AT(device_id, 32), AT(capabilities, 40),
        AT(max_contexts, 48), AT(max_buffers_per_context, 52), AT(max_programs_per_context, 56),
        AT(max_queues_per_context, 60), AT(max_events_per_context, 64), AT(max_bindings_per_submission, 68),
        AT(max_buffer_bytes, 72), AT(max_artifact_bytes, 80);
  }
  {
    using T = tosavk_buffer_desc;
    EXPECT_GE(sizeof(T), 32);
    AT(bytes, 8), AT(alignment, 16), AT(domain, 24), AT(usage, 28);
  }
  {
    using T = tosavk_buffer_info;
    EXPECT_GE(sizeof(T), 32);
    AT(allocation_bytes, 8), AT(alignment, 16), AT(properties, 24);
  }
  {
    using T = tosavk_target;
    EXPECT_EQ(sizeof(T), 48);
    AT(words, 0);
  }
  {
    using T = tosavk_artifact;
    EXPECT_GE(sizeof(T), 80);
    AT(payload, 8), AT(resident_bytes, 16), AT(target, 24), AT(format, 72);
  }
  {
    using T = tosavk_binding;
    EXPECT_EQ(sizeof(T), 32);
    AT(slot, 0), AT(access, 4), AT(buffer, 8), AT(offset, 16), AT(bytes, 24);
  }
  {
    using T = tosavk_event_state;
    EXPECT_GE(sizeof(T), 32);
    AT(state, 8), AT(error, 12), AT(external_code, 16), AT(external_domain, 24);
  }
  {
    using T = tosavk_resource_counts;
    EXPECT_GE(sizeof(T), 48);
    AT(contexts, 8), AT(buffers, 16), AT(programs, 24), AT(queues, 32), AT(events, 40);
  }
  {
    using T = tosavk_path_counters;
    EXPECT_GE(sizeof(T), 48);
    AT(direct_bindings, 8), AT(shared_imported_bindings, 16), AT(staged_direct_bindings, 24),
        AT(staged_direct_bytes, 32), AT(explicit_transfer_bytes, 40);
  }
  {
    using T = tosavk_usage;
    EXPECT_GE(sizeof(T), 40);
    AT(memory_bytes, 8), AT(peak_memory_bytes, 16), AT(run_nanoseconds, 24), AT(pending_runs, 32);
  }
  {
    using T = tosavk_model_info;
    EXPECT_GE(sizeof(T), 64);
    AT(input_count, 8), AT(output_count, 12), AT(target, 16);
  }
  {
    using T = tosavk_tensor_info;
    EXPECT_GE(sizeof(T), 40);
    AT(name, 8), AT(shape, 16), AT(rank, 24), AT(dtype, 28), AT(bytes, 32);
  }
}

}  // namespace
