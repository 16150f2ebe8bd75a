// Backends: how to open one, and what it offers beside the contract.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tosavk/accelerator.h"
#include "tosavk/limits.h"
#include "tosavk/model.h"
#include "tosavk/plan.h"
#include "tosavk/tuning.h"

namespace tosavk {

struct DeviceDescription {
  uint32_t index = 0;  // Chooses this device in BackendOptions::device.
  std::string name;
  std::string driver;          // Its name and version.
  std::string vulkan_version;  // "1.4.341".
  std::string type;            // "discrete", "integrated", "virtual", "software" or "other".
  DeviceIdentity identity;
  Capabilities capabilities = 0;  // Says which memory domains exist.
  // Those in use, named as in BackendOptions::without: "matrix", "subgroups", and so on.
  std::vector<std::string> features;
  uint64_t memory_bytes = 0;  // Of all its device-local heaps, whoever uses them.
};

// The backend may lower these to what the device allows. DeviceInfo has the outcome.
struct ObjectLimits {
  uint32_t max_contexts = 64;
  uint32_t max_buffers_per_context = 16384;
  uint32_t max_programs_per_context = 256;
  uint32_t max_queues_per_context = 16;
  uint32_t max_events_per_context = 64;
  uint32_t max_bindings_per_submission = 4096;
  uint64_t max_buffer_bytes = UINT64_MAX;
};

// What a host lets all of a backend's callers take. Zero is no limit.
struct Budget {
  // Buffers and programs together, with what a load takes on the way: its copy of the file, and the weights
  // before they are packed. Past it, a call gives kResourceLimit. What programs share counts once.
  uint64_t memory_bytes = 0;
  // Once its own submissions have taken this long, a run fails with kDeadlineExpired in place of the next.
  uint64_t run_nanoseconds = 0;
  // Likewise for a load, between its stages, its kernels, and the submissions that pack its weights.
  uint64_t load_nanoseconds = 0;
};

// Front ends read options from the environment. The library reads only three switches for debugging:
// TOSAVK_VALIDATE=1, TOSAVK_POISON=1 and TOSAVK_SERIALIZE=1 turn on the options of those names.
struct BackendOptions {
  // "auto" (discrete, then integrated, then virtual), "gpu" (never software), "software", an index, or part
  // of a name in any letter case. "virtio" is a guest's device, and "virtio:" may go on to name its node, its
  // PCI address or a daemon's socket. Of the other options, a guest follows only `checks`: its host has its
  // own.
  std::string device = "auto";
  // Lets "auto" take a software driver when there is no hardware.
  bool allow_software = false;
  // Features to leave unused, separated by commas: fusion, matrix, subgroups, narrow-types, int64,
  // addresses, fitted-costs, or all for the least device that Vulkan 1.1 allows.
  std::string without;

  // Where compiled pipelines, tuned choices and measured rates are kept between processes. Made if missing.
  // Empty for none.
  std::string cache_folder;
  ProgramLimits program_limits;
  ObjectLimits object_limits;
  // Called during LoadProgram as kernels become ready: from any thread, but one call at a time. It
  // must not throw or call the backend. Giving false ends the load with kDeadlineExpired.
  std::function<bool(uint32_t done, uint32_t total)> on_load_progress;

  // Turns on core and synchronization validation, and passes every kernel through the SPIR-V
  // validator. Opening fails if the validation layer is missing.
  bool validation = false;
  // Gets each warning and error of validation, from any thread and through teardown. If empty, they
  // go to standard error.
  std::function<void(std::string_view message)> on_validation_message;
  // Fills unwritten memory with NaNs and puts guard bands between tensors, to expose stray accesses.
  bool poison = false;
  // For conformance tests: each submission stays pending until OpenGate is called for it. It holds up
  // the device's queue, so until then loading, and allocating or copying device memory, block.
  bool gate_submissions = false;
  // Puts a barrier before every dispatch: the baseline against which a missing one shows.
  bool serialize = false;
  // False is for timing a model on made-up inputs: a run that fails a check, such as that of an index, then
  // completes, with results that mean nothing.
  bool checks = true;

  Budget budget;
  // Long work goes to the device in Vulkan submissions that keep clear of its watchdog. This makes them a
  // sixteenth as long, so that a run stops sooner and others wait less.
  bool short_pieces = false;
  // For a host of guests: each load proves that its kernels stay in bounds, and on a software driver kernels
  // get descriptors with robust access, never addresses.
  bool untrusted = false;
  // Takes artifacts of tosavk's second format too. They name objects of any context by their handles, so this
  // is only for a host that gives the whole backend to one guest.
  bool one_guest = false;
};

struct ProgramInfo {
  ModelInfo model;
  PlanSummary plan;             // At PlanDetail::kSummary.
  uint64_t resident_bytes = 0;  // What the program retains, as ArtifactRef::resident_bytes counts it.
  uint32_t kernels_compiled = 0, kernels_from_cache = 0;
  // Each faster way that was given up because the driver refused it or got it wrong, and why.
  std::vector<std::string> fallbacks;
  // Of `resident_bytes`: the weights and variables that other programs of the context had already.
  uint64_t shared_bytes = 0;
  uint64_t uploaded_bytes = 0;  // The constants that its load copied to the device.
};

// Objects that are live, or whose release was indeterminate.
struct ResourceCounts {
  uint64_t contexts = 0, buffers = 0, programs = 0, queues = 0, events = 0;
  bool operator==(const ResourceCounts&) const = default;
};

// How bytes have reached the device since the backend was opened.
struct PathCounters {
  uint64_t direct_bindings = 0;           // Counted at admission.
  uint64_t shared_imported_bindings = 0;  // Reserved by the contract.
  uint64_t staged_direct_bindings = 0;    // Bindings that went through a copy, and their bytes.
  uint64_t staged_direct_bytes = 0;
  uint64_t explicit_transfer_bytes = 0;  // Through WriteBuffer and ReadBuffer.
  bool operator==(const PathCounters&) const = default;
};

struct Usage {
  uint64_t memory_bytes = 0;       // As Budget::memory_bytes counts them.
  uint64_t peak_memory_bytes = 0;  // Since the backend was opened, as is the next.
  // During which the device had a run's work. A run of one submission counts until its end is seen, by a
  // poll, a wait or GetUsage.
  uint64_t run_nanoseconds = 0;
  uint64_t pending_runs = 0;
};

// Bytes for the start of a buffer, and room for those from there.
struct BufferWrite {
  Buffer buffer{};
  std::span<const std::byte> data;
};
struct BufferRead {
  Buffer buffer{};
  std::span<std::byte> data;
};

// The contract, and what a `Session` needs beside it. There are two: Vulkan's, and that of a guest, which
// asks its host over virtio.
//
// Any thread may make any call, at the same time as others. In a forked child, calls give kDeviceLost, and
// destroying it does nothing. Do not derive from it: releases add methods.
class Backend : public Accelerator {
 public:
  virtual const DeviceDescription& Description() const = 0;
  virtual Usage GetUsage() = 0;

  // As WriteBuffer and ReadBuffer for each, but small copies may share one trip to the device. No buffer may
  // be written twice.
  virtual Result<> WriteBuffers(std::span<const BufferWrite> writes) = 0;
  virtual Result<> ReadBuffers(std::span<const BufferRead> reads) = 0;

  // Compiles as LoadProgram would, but makes no pipeline and takes no device memory.
  virtual Result<PlanSummary> PlanProgram(const ArtifactRef& artifact,
                                          PlanDetail detail = PlanDetail::kSummary) = 0;
  virtual Result<ProgramInfo> DescribeProgram(Program program) = 0;
  // For a program that has an `arena_id` and PlanSummary::dimensions, as `Session` loads them: a program for
  // other values of those, which shares its kernels, constants and arena. kIncompatible outside its class.
  virtual Result<Program> SpecializeProgram(Program program, std::span<const int64_t> dimensions) = 0;
  // Gives the program's variables their initial values. Blocks. kBusy while a run that could use one is
  // pending.
  virtual Result<> ResetVariables(Program program) = 0;

  // Blocks until the event is terminal. If `timeout` passes first, it gives kPending and the run goes on.
  virtual Result<EventState> WaitEvent(Event event, Timeout timeout = {}) = 0;
  // The cause, with its message, if the event has failed or the handle is bad. Otherwise success.
  virtual Result<> EventError(Event event) = 0;
  // Fails this run with kDeadlineExpired in place of its next submission, if it has one. Does not wait. What
  // the run has done to its outputs and variables stays done.
  virtual Result<> StopRun(Event event) = 0;

  // The rest are for whoever owns the GPU, and no run needs them. In a guest they give kUnsupported, or else
  // count and do nothing.

  // Makes one run as Submit would, with a barrier and a timestamp after each dispatch, and blocks until
  // it ends. A dispatch in a loop may appear more than once. kUnsupported on a device with no clock.
  virtual Result<std::vector<DispatchTiming>> Profile(Queue /*queue*/, Program /*program*/,
                                                      std::span<const BindingRef> /*bindings*/) {
    return OnlyOnHost("profile a run");
  }
  // Times other configs of the artifact's costly kernels, on `inputs` in slot order, and keeps in the cache
  // folder those that make it clearly faster. Later loads take them. Blocks, and holds the program twice.
  virtual Result<TuneReport> TuneProgram(const ArtifactRef& /*artifact*/,
                                         std::span<const std::span<const std::byte>> /*inputs*/,
                                         const TuneOptions& /*options*/ = {}) {
    return OnlyOnHost("tune a model");
  }

  // Fails each pending run with kDeadlineExpired, unless the device has its last submission already. Blocks
  // until all have ended.
  virtual Result<> StopRuns() { return OnlyOnHost("stop all runs"); }
  // While suspended, runs stay pending in place of going on to a further submission. Does not wait.
  virtual void SuspendRuns(bool /*suspended*/) {}

  virtual ResourceCounts GetResourceCounts() const { return {}; }
  virtual PathCounters GetPathCounters() const { return {}; }
  // With `gate_submissions`: lets this submission, and all that were admitted before it, run. Does not
  // wait. Without the option it does nothing.
  virtual Result<> OpenGate(Event /*event*/) { return OnlyOnHost("hold back a submission"); }

 private:
  static std::unexpected<Error> OnlyOnHost(const std::string& what) {
    return std::unexpected(Error{ErrorCode::kUnsupported, "a guest cannot " + what + "; only its host can"});
  }
};

// Every device that can run programs, with the features that `without` leaves. Gives
// kRuntimeUnavailable if there is none, and kInvalidArgument for a bad list.
Result<std::vector<DeviceDescription>> ListDevices(std::string_view without = {});

// Gives kRuntimeUnavailable if no device matches, and kInvalidArgument for a bad option.
Result<std::unique_ptr<Backend>> OpenBackend(const BackendOptions& options = {});

}  // namespace tosavk
