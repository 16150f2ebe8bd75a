// The protocol's operations, which rust/guest performs. Any thread may make any call, and they take turns.
#pragma once

#include <memory>

#include "backend/virtio/open_devices.h"
#include "base/origin.h"
#include "tosavk/accelerator.h"

namespace tosavk::virtio {

class Client {
 public:
  // The process's first client of a device resets it, and so does the end of its last.
  static Result<std::shared_ptr<Client>> Open(const std::string& name);
  explicit Client(std::shared_ptr<Device> device);

  const DeviceInfo& info() const { return info_; }
  const Origin& origin() const { return origin_; }

  Result<Context> CreateContext();
  Result<Queue> CreateQueue(Context context);
  Result<Buffer> Allocate(Context context, const BufferDesc& desc);
  // In as many frames as it takes.
  Result<> Write(Buffer buffer, uint64_t offset, std::span<const std::byte> bytes);
  Result<> Read(Buffer buffer, uint64_t offset, std::span<std::byte> bytes);
  Result<> Write(Buffer buffer, uint64_t offset, const ByteSource& source);
  Result<> Read(Buffer buffer, uint64_t offset, ByteSink& sink);
  // `request` is an artifact of the second format.
  Result<Program> Load(Context context, const TargetWords& target, uint64_t resident_bytes,
                       std::span<const std::byte> request);
  SubmitResult Submit(Queue queue, Program program, std::span<const BindingRef> bindings, Timeout timeout);
  // The device holds a run's buffers until its event is released, even once it has ended.
  Result<EventState> Poll(Event event);

  template <typename Handle>
  Result<> Release(Handle handle) {
    return ReleaseObject(static_cast<uint64_t>(handle));
  }

 private:
  Result<> ReleaseObject(uint64_t id);

  const Origin origin_;
  const std::shared_ptr<Device> owner_;
  const Device* const device_;
  const DeviceInfo info_;
};

}  // namespace tosavk::virtio
