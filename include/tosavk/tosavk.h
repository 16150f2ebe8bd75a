/* tosavk's C API: the virtio-accel Accelerator contract on Vulkan. accelerator.h and backend.h give the
 * rules of each operation.
 *
 * Any thread may make any call, at the same time as others, except tosavk_close and tosavk_model_destroy.
 * No call keeps a pointer that it is given. A failed call leaves its results untouched unless it says so.
 *
 * Zero a struct that starts with `struct_size`, set that to its sizeof, and then set its fields: zero is
 * always a field's default. Any other size, as from the header of another release, gives
 * TOSAVK_INVALID_ARGUMENT. */
#ifndef TOSAVK_TOSAVK_H_
#define TOSAVK_TOSAVK_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* "0.3.0". */
const char* tosavk_version(void);

/* ---- Errors ---- */

/* Numbered as on the wire. */
typedef uint32_t tosavk_status;
enum {
  TOSAVK_OK = 0,
  TOSAVK_UNSUPPORTED = 1,
  TOSAVK_INCOMPATIBLE = 2,
  TOSAVK_INVALID_ARGUMENT = 3,
  TOSAVK_OUT_OF_BOUNDS = 4,
  TOSAVK_BUSY = 5,
  TOSAVK_OUT_OF_MEMORY = 6,
  TOSAVK_RESOURCE_LIMIT = 7,
  TOSAVK_DEADLINE_EXPIRED = 8,
  TOSAVK_DEVICE_LOST = 9,
  TOSAVK_PERMISSION_DENIED = 10,
  TOSAVK_EXTERNAL = 65535,
  TOSAVK_RUNTIME_UNAVAILABLE = 65536 /* No loader, driver or matching device. Not on the wire. */
};

/* How a submission or a release ended. A failure that is not indeterminate was rejected: nothing changed,
 * and the call may be tried again. After an indeterminate release the handle is gone, and the caller
 * closes the backend. */
typedef struct tosavk_outcome {
  tosavk_status status;
  uint32_t indeterminate; /* 0 or 1, and 0 with TOSAVK_OK. */
} tosavk_outcome;

/* One line that names the cause of this thread's latest failure. Never null; valid until its next one. */
const char* tosavk_last_error_message(void);

/* If that failure was TOSAVK_EXTERNAL: who failed, and their own code. Otherwise zero. */
uint32_t tosavk_last_error_external_domain(void);
int64_t tosavk_last_error_external_code(void);

/* Empties the message. A host whose own code can refuse a request too then knows whose failure it was. */
void tosavk_clear_last_error(void);

/* ---- Bytes that the caller owns ---- */

/* Give `data` if the bytes lie in one piece, and `read_at` otherwise. It is called on the caller's thread,
 * only for ranges inside `size`, and must fill all of `out`. Its failure becomes the call's. */
typedef struct tosavk_source {
  size_t struct_size;
  uint64_t size;
  const void* data;
  tosavk_status (*read_at)(void* user, uint64_t offset, void* out, size_t bytes);
  void* user;
} tosavk_source;

/* The same, for bytes that are written. */
typedef struct tosavk_sink {
  size_t struct_size;
  uint64_t size;
  void* data;
  tosavk_status (*write_at)(void* user, uint64_t offset, const void* in, size_t bytes);
  void* user;
} tosavk_sink;

/* ---- Devices ---- */

typedef struct tosavk_backend tosavk_backend;

enum { TOSAVK_CLASS_OTHER = 0, TOSAVK_CLASS_NPU = 1, TOSAVK_CLASS_GPU = 2, TOSAVK_CLASS_DSP = 3 };

enum {
  TOSAVK_CAPABILITY_HOST_VISIBLE_MEMORY = 0x1,
  TOSAVK_CAPABILITY_DEVICE_LOCAL_MEMORY = 0x2,
  TOSAVK_CAPABILITY_EVENT_CANCELLATION = 0x4,
  TOSAVK_CAPABILITY_SHARED_MEMORY = 0x20
};

typedef struct tosavk_device_description {
  size_t struct_size;
  const char* name;
  const char* driver;
  uint32_t index; /* In decimal, it chooses this device in tosavk_options. */
  uint32_t device_class;
} tosavk_device_description;

/* Calls `visit` for each device that can run programs. The description lives for that call. */
tosavk_status tosavk_list_devices(void (*visit)(void* user, const tosavk_device_description* device),
                                  void* user);

enum {
  TOSAVK_OPEN_ALLOW_SOFTWARE = 0x1,   /* "auto" may take a software driver when there is no hardware. */
  TOSAVK_OPEN_VALIDATION = 0x2,       /* Core, synchronization and SPIR-V validation. */
  TOSAVK_OPEN_POISON = 0x4,           /* NaNs in unwritten memory, and guard bands between tensors. */
  TOSAVK_OPEN_GATE_SUBMISSIONS = 0x8, /* Each submission stays pending until tosavk_open_gate. */
  TOSAVK_OPEN_SHORT_PIECES = 0x10,    /* Long runs stop sooner, and hold others up less. */
  TOSAVK_OPEN_UNTRUSTED = 0x20,       /* For a host of guests: kernels are proved to stay in bounds. */
  TOSAVK_OPEN_ONE_GUEST = 0x40        /* One guest has the whole backend, and may use the second format. */
};

typedef struct tosavk_options {
  size_t struct_size;
  const char* device;       /* "auto", "gpu", "software", an index or part of a name. */
  const char* without;      /* Features to leave unused, such as "matrix,subgroups", or "all". */
  const char* cache_folder; /* For compiled pipelines. There is none by default. */
  uint64_t flags;           /* TOSAVK_OPEN_*. */

  /* Gets each report of validation, from any thread, until tosavk_close returns; `user` must live as long.
   * By default reports go to standard error. */
  void (*on_validation_message)(void* user, const char* message);
  void* user;

  /* As in ObjectLimits of backend.h. */
  uint32_t max_contexts;
  uint32_t max_buffers_per_context;
  uint32_t max_programs_per_context;
  uint32_t max_queues_per_context;
  uint32_t max_events_per_context;
  uint32_t max_bindings_per_submission;
  uint64_t max_buffer_bytes;

  /* As in ProgramLimits of limits.h. */
  uint64_t max_artifact_bytes;
  uint64_t max_operators;
  uint64_t max_nesting;
  uint64_t max_kernels;
  uint64_t max_dispatches;
  uint64_t max_source_bytes;
  uint64_t max_work;
  uint64_t max_memory_bytes;
  uint64_t max_loop_iterations;

  /* As in Budget of backend.h. */
  uint64_t budget_memory_bytes;
  uint64_t budget_run_nanoseconds;
  uint64_t budget_load_nanoseconds;

  /* Called with `user` as the kernels of a load become ready: from any thread, but for one load one call at
   * a time. It must not call the backend. Giving zero ends the load with TOSAVK_DEADLINE_EXPIRED. */
  int (*on_load_progress)(void* user, uint32_t done, uint32_t total);
} tosavk_options;

/* `options` may be null. */
tosavk_status tosavk_open(const tosavk_options* options, tosavk_backend** backend);

/* Stops the runs, waits for the device, and releases whatever is left. `backend` may be null. */
void tosavk_close(tosavk_backend* backend);

/* The strings live as long as the backend. */
tosavk_status tosavk_describe_device(const tosavk_backend* backend, tosavk_device_description* description);

/* ---- The contract ---- */

/* Zero is never a handle. One that was released, is of another kind or comes from another backend gives
 * TOSAVK_INVALID_ARGUMENT and changes nothing. */
typedef uint64_t tosavk_context;
typedef uint64_t tosavk_buffer;
typedef uint64_t tosavk_program;
typedef uint64_t tosavk_queue;
typedef uint64_t tosavk_event;

typedef struct tosavk_device_info {
  size_t struct_size;
  uint8_t uuid[16];
  uint32_t device_class;
  uint32_t vendor_id;
  uint32_t device_id;
  uint32_t reserved;
  uint64_t capabilities;
  uint32_t max_contexts;
  uint32_t max_buffers_per_context;
  uint32_t max_programs_per_context;
  uint32_t max_queues_per_context;
  uint32_t max_events_per_context;
  uint32_t max_bindings_per_submission;
  uint64_t max_buffer_bytes;
  uint64_t max_artifact_bytes;
} tosavk_device_info;

tosavk_status tosavk_get_device_info(const tosavk_backend* backend, tosavk_device_info* info);

/* Any flag gives TOSAVK_UNSUPPORTED, here and for queues. */
tosavk_status tosavk_create_context(tosavk_backend* backend, uint32_t flags, tosavk_context* context);
tosavk_outcome tosavk_destroy_context(tosavk_backend* backend, tosavk_context context);

enum { TOSAVK_DOMAIN_HOST = 1, TOSAVK_DOMAIN_DEVICE = 2, TOSAVK_DOMAIN_SHARED = 3 };

enum {
  TOSAVK_USAGE_TRANSFER_SOURCE = 0x1,
  TOSAVK_USAGE_TRANSFER_DESTINATION = 0x2,
  TOSAVK_USAGE_PROGRAM_INPUT = 0x4,
  TOSAVK_USAGE_PROGRAM_OUTPUT = 0x8,
  TOSAVK_USAGE_MUTABLE_STATE = 0x10
};

enum {
  TOSAVK_PROPERTY_HOST_VISIBLE = 0x1,
  TOSAVK_PROPERTY_DEVICE_LOCAL = 0x2,
  TOSAVK_PROPERTY_DIRECT_BINDING = 0x4
};

/* None of these has a default. */
typedef struct tosavk_buffer_desc {
  size_t struct_size;
  uint64_t bytes;
  uint64_t alignment; /* A power of two. */
  uint32_t domain;
  uint32_t usage;
} tosavk_buffer_desc;

typedef struct tosavk_buffer_info {
  size_t struct_size;
  uint64_t allocation_bytes; /* With padding. */
  uint64_t alignment;
  uint32_t properties;
  uint32_t reserved;
} tosavk_buffer_info;

/* New memory reads as zero. `info` may be null. */
tosavk_status tosavk_allocate_buffer(tosavk_backend* backend, tosavk_context context,
                                     const tosavk_buffer_desc* desc, tosavk_buffer* buffer,
                                     tosavk_buffer_info* info);
/* Each copies all of `source` or `sink`, at `offset` in the buffer. After a failure the bytes that it
 * would have written are unspecified. */
tosavk_status tosavk_write_buffer(tosavk_backend* backend, tosavk_buffer buffer, uint64_t offset,
                                  const tosavk_source* source);
tosavk_status tosavk_read_buffer(tosavk_backend* backend, tosavk_buffer buffer, uint64_t offset,
                                 const tosavk_sink* sink);
tosavk_outcome tosavk_free_buffer(tosavk_backend* backend, tosavk_buffer buffer);

enum { TOSAVK_FORMAT_TOSA = 0x544f5341 };

/* The TOSA version, profiles, level and extensions that an artifact may use. */
typedef struct tosavk_target {
  uint32_t words[12];
} tosavk_target;

/* None of these has a default. */
typedef struct tosavk_artifact {
  size_t struct_size;
  const tosavk_source* payload;
  uint64_t resident_bytes; /* The most that the program may retain, or UINT64_MAX. */
  tosavk_target target;
  uint32_t format;
  uint32_t reserved; /* Zero. */
} tosavk_artifact;

tosavk_status tosavk_load_program(tosavk_backend* backend, tosavk_context context,
                                  const tosavk_artifact* artifact, tosavk_program* program);
tosavk_outcome tosavk_unload_program(tosavk_backend* backend, tosavk_program program);

tosavk_status tosavk_create_queue(tosavk_backend* backend, tosavk_context context, uint32_t flags,
                                  tosavk_queue* queue);
tosavk_outcome tosavk_destroy_queue(tosavk_backend* backend, tosavk_queue queue);

enum { TOSAVK_ACCESS_READ = 1, TOSAVK_ACCESS_WRITE = 2, TOSAVK_ACCESS_READ_WRITE = 3 };

/* With n graph inputs, input i is slot i and is read, and output j is slot n + j and is written. */
typedef struct tosavk_binding {
  uint32_t slot;
  uint32_t access;
  tosavk_buffer buffer;
  uint64_t offset; /* A multiple of 16. */
  uint64_t bytes;  /* Exactly the tensor's size. */
} tosavk_binding;

/* Returns without waiting. A timeout of zero is infinite. `*event` is also set by an indeterminate failure:
 * the work may have been accepted, so poll and destroy the event, and do not resubmit. */
tosavk_outcome tosavk_submit(tosavk_backend* backend, tosavk_queue queue, tosavk_program program,
                             const tosavk_binding* bindings, size_t binding_count, uint64_t timeout_ns,
                             tosavk_event* event);

enum {
  TOSAVK_EVENT_PENDING = 0,
  TOSAVK_EVENT_COMPLETE = 1,
  TOSAVK_EVENT_FAILED = 2,
  TOSAVK_EVENT_CANCELLED = 3
};

typedef struct tosavk_event_state {
  size_t struct_size;
  uint32_t state;
  tosavk_status error; /* With TOSAVK_EVENT_FAILED, as are the next two. */
  int64_t external_code;
  uint32_t external_domain;
  uint32_t reserved;
} tosavk_event_state;

/* Does not block or allocate. A failed run is a state, and the poll that sees it gives TOSAVK_OK. */
tosavk_status tosavk_poll_event(tosavk_backend* backend, tosavk_event event, tosavk_event_state* state);
tosavk_status tosavk_cancel_event(tosavk_backend* backend, tosavk_event event);
tosavk_outcome tosavk_destroy_event(tosavk_backend* backend, tosavk_event event);

/* ---- Beside the contract ---- */

/* Blocks until the event is terminal. If a timeout other than zero passes first, the state is pending. */
tosavk_status tosavk_wait_event(tosavk_backend* backend, tosavk_event event, uint64_t timeout_ns,
                                tosavk_event_state* state);

/* Fails as the event has, and so sets the last error's message. TOSAVK_OK if it has not failed. */
tosavk_status tosavk_event_error(tosavk_backend* backend, tosavk_event event);

/* With TOSAVK_OPEN_GATE_SUBMISSIONS: lets this submission, and all before it, run. Does not wait. */
tosavk_status tosavk_open_gate(tosavk_backend* backend, tosavk_event event);

/* Gives the program's variables their initial values. */
tosavk_status tosavk_reset_variables(tosavk_backend* backend, tosavk_program program);

/* Objects that are live, or whose release was indeterminate. */
typedef struct tosavk_resource_counts {
  size_t struct_size;
  uint64_t contexts;
  uint64_t buffers;
  uint64_t programs;
  uint64_t queues;
  uint64_t events;
} tosavk_resource_counts;

tosavk_status tosavk_get_resource_counts(const tosavk_backend* backend, tosavk_resource_counts* counts);

/* How bytes have reached the device since the backend was opened. */
typedef struct tosavk_path_counters {
  size_t struct_size;
  uint64_t direct_bindings;
  uint64_t shared_imported_bindings;
  uint64_t staged_direct_bindings;
  uint64_t staged_direct_bytes;
  uint64_t explicit_transfer_bytes;
} tosavk_path_counters;

tosavk_status tosavk_get_path_counters(const tosavk_backend* backend, tosavk_path_counters* counters);

/* As in Usage of backend.h. */
typedef struct tosavk_usage {
  size_t struct_size;
  uint64_t memory_bytes;
  uint64_t peak_memory_bytes;
  uint64_t run_nanoseconds;
  uint64_t pending_runs;
} tosavk_usage;

tosavk_status tosavk_get_usage(tosavk_backend* backend, tosavk_usage* usage);

/* Fails each pending run with TOSAVK_DEADLINE_EXPIRED, unless the device has its last submission already.
 * Blocks until all have ended. */
tosavk_status tosavk_stop_runs(tosavk_backend* backend);

/* While `suspended` is not zero, runs stay pending in place of going on to a further submission. */
tosavk_status tosavk_suspend_runs(tosavk_backend* backend, int suspended);

/* ---- Models; only tosavk_describe_program needs a device ---- */

/* Reads a target such as "TOSA-1.0+INT+FP+bf16". */
tosavk_status tosavk_parse_target(const char* text, tosavk_target* target);

/* The least target for a .tosa file. */
tosavk_status tosavk_infer_target(const tosavk_source* file, tosavk_target* target);

/* The names, types and shapes of a model's tensors. */
typedef struct tosavk_model tosavk_model;

/* Reads and verifies a file under `target` or, if that is null, under the inferred one. */
tosavk_status tosavk_describe_model(const tosavk_source* file, const tosavk_target* target,
                                    tosavk_model** model);
tosavk_status tosavk_describe_program(tosavk_backend* backend, tosavk_program program, tosavk_model** model);

/* `model` may be null. */
void tosavk_model_destroy(tosavk_model* model);

typedef struct tosavk_model_info {
  size_t struct_size;
  uint32_t input_count;
  uint32_t output_count;
  tosavk_target target; /* The least one under which the graph is valid. */
} tosavk_model_info;

tosavk_status tosavk_model_get_info(const tosavk_model* model, tosavk_model_info* info);

/* Numbered as in a TOSA file. dtype.h says how each lies in a buffer. */
enum {
  TOSAVK_DTYPE_BOOL = 1,
  TOSAVK_DTYPE_INT4 = 2,
  TOSAVK_DTYPE_INT8 = 3,
  TOSAVK_DTYPE_INT16 = 4,
  TOSAVK_DTYPE_INT32 = 5,
  TOSAVK_DTYPE_INT48 = 6,
  TOSAVK_DTYPE_FP32 = 7,
  TOSAVK_DTYPE_FP16 = 8,
  TOSAVK_DTYPE_BF16 = 9,
  TOSAVK_DTYPE_FP8E4M3 = 11,
  TOSAVK_DTYPE_FP8E5M2 = 12
};

/* The pointers live as long as the model. */
typedef struct tosavk_tensor_info {
  size_t struct_size;
  const char* name; /* The model's own bytes, which need not be UTF-8. */
  const int64_t* shape;
  uint32_t rank;
  uint32_t dtype;
  uint64_t bytes; /* The length of its binding. */
} tosavk_tensor_info;

tosavk_status tosavk_model_get_tensor(const tosavk_model* model, uint32_t slot, tosavk_tensor_info* info);

#ifdef __cplusplus
}
#endif

#endif /* TOSAVK_TOSAVK_H_ */
