#include "backend/virtio/client.h"

#include <unistd.h>

#include <algorithm>

#include "artifact/format.h"
#include "backend/virtio/open.h"
#include "base/guard.h"
#include "base/result.h"

namespace tosavk::virtio {

// As in rust/guest/src/ffi.rs. No call keeps a span, and all but the first two need a device that is open.
namespace abi {

template <typename T>
struct Span {
  T* data;
  size_t size;
};
using Text = Span<const char>;

struct Listener {
  void (*hear)(void* user, uint32_t status, Text text);
  void* user;
};

struct State {
  EventStatus status;
  uint16_t error;
};

// These go to Rust as they lie.
static_assert(sizeof(DeviceInfo) == 80 && sizeof(BindingRef) == 40);

extern "C" {
void virtio_client_find(Listener names);
Device* virtio_client_open(Text name, Listener errors);
void virtio_client_close(Device* device);
void virtio_client_info(const Device* device, DeviceInfo* info);
Context virtio_client_create_context(const Device* device, Listener errors);
Queue virtio_client_create_queue(const Device* device, Context context, Listener errors);
Buffer virtio_client_allocate(const Device* device, Context context, const BufferDesc* desc, Listener errors);
void virtio_client_write(const Device* device, Buffer buffer, uint64_t offset, Span<const std::byte> bytes,
                         Listener errors);
void virtio_client_read(const Device* device, Buffer buffer, uint64_t offset, Span<std::byte> bytes,
                        Listener errors);
Program virtio_client_load(const Device* device, Context context, uint32_t format, const uint32_t* target,
                           uint64_t resident_bytes, Span<const std::byte> artifact, Listener errors);
Event virtio_client_submit(const Device* device, Queue queue, Program program,
                           Span<const BindingRef> bindings, uint64_t nanoseconds, Listener errors);
State virtio_client_poll(const Device* device, Event event, Listener errors);
void virtio_client_release(const Device* device, uint64_t object, Listener errors);
}

}  // namespace abi

namespace {

// A block stays in the processor's cache between its two copies, and fits any frame that a driver has.
constexpr uint64_t kBlockBytes = 252 << 10;

template <typename T>
abi::Span<T> SpanOf(std::span<T> items) {
  return {items.data(), items.size()};
}

ErrorCode CodeOf(uint32_t status) {
  constexpr uint32_t kStaleObject = 11;
  if (status == kStaleObject) return ErrorCode::kInvalidArgument;
  return status < kStaleObject ? static_cast<ErrorCode>(status) : ErrorCode::kExternal;
}

// No exception may pass through Rust.
abi::Listener ListenFor(Result<>& outcome) {
  const auto hear = [](void* user, uint32_t status, abi::Text text) {
    *static_cast<Result<>*>(user) = Guard([&]() -> Result<> {
      return std::unexpected(Error{CodeOf(status), std::string(text.data, text.size)});
    });
  };
  return {hear, &outcome};
}

template <typename Function, typename... Arguments>
auto Call(Function function, Arguments... arguments)
    -> Result<std::invoke_result_t<Function, Arguments..., abi::Listener>> {
  Result<> outcome;
  if constexpr (std::is_void_v<std::invoke_result_t<Function, Arguments..., abi::Listener>>) {
    function(arguments..., ListenFor(outcome));
    return outcome;
  } else {
    const auto value = function(arguments..., ListenFor(outcome));
    return std::move(outcome).transform([&] { return value; });
  }
}

DeviceInfo InfoOf(const Device* device) {
  DeviceInfo info;
  abi::virtio_client_info(device, &info);
  return info;
}

}  // namespace

std::vector<std::string> Find() {
  std::vector<std::string> names;
  const auto hear = [](void* user, uint32_t /*status*/, abi::Text name) noexcept {
    static_cast<std::vector<std::string>*>(user)->emplace_back(name.data, name.size);
  };
  abi::virtio_client_find({hear, &names});
  return names;
}

Result<std::shared_ptr<Client>> Client::Open(const std::string& name) {
  OpenDevices& open = GetOpenDevices();
  const std::lock_guard lock(open.mutex);
  // Neither another release nor a forked child can use it.
  std::weak_ptr<Device>& entry = open.by_key[Format("{} {} {}", TOSAVK_VERSION, getpid(), name)];
  std::shared_ptr<Device> device = entry.lock();
  if (!device) {
    const Result<Device*> opened = Call(abi::virtio_client_open, abi::Text{name.data(), name.size()});
    if (!opened) return Fail(ErrorCode::kRuntimeUnavailable, "{}", opened.error().message);
    device.reset(*opened, [origin = Origin()](Device* closed) {
      if (!origin.IsInherited()) abi::virtio_client_close(closed);
    });
    entry = device;
  }
  return std::make_shared<Client>(std::move(device));
}

Client::Client(std::shared_ptr<Device> device)
    : owner_(std::move(device)), device_(owner_.get()), info_(InfoOf(device_)) {}

Result<Context> Client::CreateContext() { return Call(abi::virtio_client_create_context, device_); }

Result<Queue> Client::CreateQueue(Context context) {
  return Call(abi::virtio_client_create_queue, device_, context);
}

Result<Buffer> Client::Allocate(Context context, const BufferDesc& desc) {
  return Call(abi::virtio_client_allocate, device_, context, &desc);
}

Result<> Client::Write(Buffer buffer, uint64_t offset, std::span<const std::byte> bytes) {
  return Call(abi::virtio_client_write, device_, buffer, offset, SpanOf(bytes));
}

Result<> Client::Read(Buffer buffer, uint64_t offset, std::span<std::byte> bytes) {
  return Call(abi::virtio_client_read, device_, buffer, offset, SpanOf(bytes));
}

Result<> Client::Write(Buffer buffer, uint64_t offset, const ByteSource& source) {
  const uint64_t size = source.Size();
  std::vector<std::byte> block;
  uint64_t done = 0;
  do {
    block.resize(std::min(size - done, kBlockBytes));
    TRY(source.ReadAt(done, block));
    TRY(Write(buffer, offset + done, block));
  } while ((done += block.size()) < size);
  return {};
}

Result<> Client::Read(Buffer buffer, uint64_t offset, ByteSink& sink) {
  const uint64_t size = sink.Size();
  std::vector<std::byte> block;
  uint64_t done = 0;
  do {
    block.resize(std::min(size - done, kBlockBytes));
    TRY(Read(buffer, offset + done, block));
    TRY(sink.WriteAt(done, block));
  } while ((done += block.size()) < size);
  return {};
}

Result<Program> Client::Load(Context context, const TargetWords& target, uint64_t resident_bytes,
                             std::span<const std::byte> request) {
  return Call(abi::virtio_client_load, device_, context, artifact::kFormat, target.data(), resident_bytes,
              SpanOf(request));
}

SubmitResult Client::Submit(Queue queue, Program program, std::span<const BindingRef> bindings,
                            Timeout timeout) {
  Result<> outcome;
  const Event event = abi::virtio_client_submit(device_, queue, program, SpanOf(bindings),
                                                timeout.nanoseconds, ListenFor(outcome));
  if (outcome) return event;
  return std::unexpected(
      SubmitFailure{std::move(outcome).error(),
                    event == Event{} ? FailureKind::kRejected : FailureKind::kIndeterminate, event});
}

Result<EventState> Client::Poll(Event event) {
  const abi::State state = TRY(Call(abi::virtio_client_poll, device_, event));
  return EventState{state.status, state.status == EventStatus::kFailed ? CodeOf(state.error) : ErrorCode{}};
}

Result<> Client::ReleaseObject(uint64_t id) {
  TRY(origin_.RequireOwn());
  return Call(abi::virtio_client_release, device_, id);
}

}  // namespace tosavk::virtio
