// The virtio-accel `Accelerator` contract. Enumerators and flags have the numbers of its wire format.
#pragma once

#include <array>
#include <cstdint>
#include <expected>
#include <span>

#include "tosavk/bytes.h"
#include "tosavk/error.h"

namespace tosavk {

// Handles are numbers, not pointers, and zero is never one. A handle that was released, is of another
// kind or comes from another accelerator gives kInvalidArgument and changes nothing.
enum class Context : uint64_t {};
enum class Buffer : uint64_t {};
enum class Program : uint64_t {};
enum class Queue : uint64_t {};
enum class Event : uint64_t {};

// An open set. Hardware is kGpu, and a software driver is kOther.
enum class AcceleratorClass : uint16_t { kOther = 0, kNpu = 1, kGpu = 2, kDsp = 3 };

using Capabilities = uint64_t;
inline constexpr Capabilities kHostVisibleMemory = 0x1;  // MemoryDomain::kHost exists.
inline constexpr Capabilities kDeviceLocalMemory = 0x2;  // MemoryDomain::kDevice exists.
inline constexpr Capabilities kEventCancellation = 0x4;  // CancelEvent works.
inline constexpr Capabilities kSharedMemory = 0x20;      // MemoryDomain::kShared exists.

struct DeviceIdentity {
  std::array<uint8_t, 16> uuid{};
  AcceleratorClass device_class = AcceleratorClass::kOther;
  uint32_t vendor_id = 0, device_id = 0;
  bool operator==(const DeviceIdentity&) const = default;
};

// None is zero. Past one, a call fails with kResourceLimit.
struct DeviceLimits {
  uint32_t max_contexts = 0;
  uint32_t max_buffers_per_context = 0;
  uint32_t max_programs_per_context = 0;
  uint32_t max_queues_per_context = 0;
  uint32_t max_events_per_context = 0;  // Also the bound on its submissions in flight.
  uint32_t max_bindings_per_submission = 0;
  uint64_t max_buffer_bytes = 0;
  uint64_t max_artifact_bytes = 0;
  bool operator==(const DeviceLimits&) const = default;
};

struct DeviceInfo {
  DeviceIdentity identity;
  Capabilities capabilities = 0;
  DeviceLimits limits;
  bool operator==(const DeviceInfo&) const = default;
};

// Both flags are reserved: any flag gives kUnsupported.
inline constexpr uint32_t kContextSecure = 0x1, kQueueInOrder = 0x1;

enum class MemoryDomain : uint8_t {
  kHost = 1,    // Host-visible.
  kDevice = 2,  // Device-local.
  kShared = 3,  // Host-visible, and device-local while there is room.
};

using BufferUsage = uint32_t;
inline constexpr BufferUsage kTransferSource = 0x1;       // ReadBuffer.
inline constexpr BufferUsage kTransferDestination = 0x2;  // WriteBuffer.
inline constexpr BufferUsage kProgramInput = 0x4;         // AccessMode::kRead.
inline constexpr BufferUsage kProgramOutput = 0x8;        // AccessMode::kWrite.
inline constexpr BufferUsage kMutableState = 0x10;        // Any AccessMode.
inline constexpr BufferUsage kAnyUsage = 0x1f;

using BufferProperties = uint32_t;
inline constexpr BufferProperties kHostVisible = 0x1, kDeviceLocal = 0x2;
inline constexpr BufferProperties kDirectBinding = 0x4;  // Programs use this very allocation.

struct BufferDesc {
  uint64_t bytes = 0;      // Not zero.
  uint64_t alignment = 1;  // A power of two.
  MemoryDomain domain = MemoryDomain::kDevice;
  BufferUsage usage = kAnyUsage;  // Not empty.
  bool operator==(const BufferDesc&) const = default;
};

struct BufferInfo {
  BufferDesc desc;                // As requested.
  uint64_t allocation_bytes = 0;  // With padding.
  uint64_t alignment = 0;         // At least the requested one.
  BufferProperties properties = 0;
};

struct Allocation {
  Buffer buffer{};
  BufferInfo info;
};

inline constexpr uint32_t kTosaFormat = 0x544f5341;

// The TOSA version, profiles, level and extensions that an artifact may use. See model.h.
using TargetWords = std::array<uint32_t, 12>;

struct ArtifactRef {
  uint32_t format = kTosaFormat;
  TargetWords target{};
  const ByteSource& payload;             // A bare TOSA FlatBuffer.
  uint64_t resident_bytes = UINT64_MAX;  // The most that the program may retain.
  // Beside the contract: the values of the graph's last inputs, which become constants and have no slots.
  std::span<const std::span<const std::byte>> weights{};
  // Likewise: a program of the same context. Each variable with the name of one of its own is that variable,
  // and keeps its value. The runs of both then take effect in the order of their admission.
  Program variables_of{};
  // Likewise: unless it is zero, the context's programs with this number share one arena, which grows to the
  // largest, and their runs take effect in the order of their admission. They may have no variables.
  uint64_t arena_id = 0;
};

enum class AccessMode : uint8_t { kRead = 1, kWrite = 2, kReadWrite = 3 };

inline constexpr uint64_t kBindingAlignment = 16;

struct BufferRange {
  uint64_t offset = 0;  // A multiple of kBindingAlignment.
  uint64_t bytes = 0;   // Exactly the tensor's size.
};

// With n graph inputs, input i is slot i with kRead, and output j is slot n + j with kWrite.
struct BindingRef {
  uint32_t slot = 0;
  Buffer buffer{};
  BufferRange range;
  AccessMode access = AccessMode::kRead;
};

struct Timeout {
  uint64_t nanoseconds = 0;  // Zero is infinite, as on the wire.
  constexpr bool infinite() const { return nanoseconds == 0; }
};

enum class EventStatus : uint8_t { kPending = 0, kComplete = 1, kFailed = 2, kCancelled = 3 };

// Holds no message, so that polling allocates nothing. All but kPending are terminal: they never
// change, and the device has let go of the submission's buffers.
struct EventState {
  EventStatus status = EventStatus::kPending;
  // With kFailed, as in Error.
  ErrorCode error{};
  uint32_t external_domain = 0;
  int64_t external_code = 0;
  bool operator==(const EventState&) const = default;
};

enum class FailureKind : uint8_t {
  kRejected,       // Nothing changed, and the call may be tried again.
  kIndeterminate,  // The call may have taken effect.
};

struct SubmitFailure {
  Error error;
  FailureKind kind = FailureKind::kRejected;
  Event event{};  // If indeterminate, it holds the resources: poll and destroy it, and do not resubmit.
};

// If rejected, the object and its handle are intact. If indeterminate, the handle is gone and the
// caller discards the whole accelerator.
struct ReleaseFailure {
  Error error;
  FailureKind kind = FailureKind::kRejected;
};

using SubmitResult = std::expected<Event, SubmitFailure>;
using ReleaseResult = std::expected<void, ReleaseFailure>;

// No call throws, and a failed creation leaves nothing behind. After kDeviceLost only polls and
// releases work. Releases never wait: they reject with kBusy an object that is still in use.
class Accelerator {
 public:
  // Stops the runs, waits until the device has let go, and releases whatever is left.
  virtual ~Accelerator() = default;

  // The same for the life of the accelerator.
  virtual Result<DeviceInfo> GetDeviceInfo() const = 0;

  virtual Result<Context> CreateContext(uint32_t flags = 0) = 0;
  virtual ReleaseResult DestroyContext(Context context) = 0;

  // New memory reads as zero.
  virtual Result<Allocation> AllocateBuffer(Context context, const BufferDesc& desc) = 0;
  // These two alone copy a buffer's contents: all of `source` or `sink`, at `offset` in the buffer.
  // They may block, and give kBusy while a pending submission holds the buffer.
  virtual Result<> WriteBuffer(Buffer buffer, uint64_t offset, const ByteSource& source) = 0;
  virtual Result<> ReadBuffer(Buffer buffer, uint64_t offset, ByteSink& sink) = 0;
  virtual ReleaseResult FreeBuffer(Buffer buffer) = 0;

  // May block, and keeps no pointer into the payload. Gives kInvalidArgument for what is not valid
  // TOSA under the target, kIncompatible for malformed target words, kUnsupported or kResourceLimit.
  virtual Result<Program> LoadProgram(Context context, const ArtifactRef& artifact) = 0;
  virtual ReleaseResult UnloadProgram(Program program) = 0;

  virtual Result<Queue> CreateQueue(Context context, uint32_t flags = 0) = 0;
  virtual ReleaseResult DestroyQueue(Queue queue) = 0;

  // Admits one run and returns without waiting. Every slot is bound once, in any order. Readers may
  // share a buffer; a writer holds it alone. The timeout counts from admission.
  virtual SubmitResult Submit(Queue queue, Program program, std::span<const BindingRef> bindings,
                              Timeout timeout = {}) = 0;
  // Does not block or allocate. An error is not a state: it says that the poll itself failed.
  virtual Result<EventState> PollEvent(Event event) = 0;
  // Gives kUnsupported without kEventCancellation.
  virtual Result<> CancelEvent(Event event) = 0;
  virtual ReleaseResult DestroyEvent(Event event) = 0;
};

}  // namespace tosavk
