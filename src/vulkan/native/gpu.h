// The logical device and its one queue: what all other native objects are made from.
#pragma once

#include <vk_mem_alloc.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <span>

#include "vulkan/native/adapter.h"

namespace tosavk::vulkan {

class Gpu {
 public:
  static Result<std::unique_ptr<Gpu>> Create(std::unique_ptr<Instance> instance, Adapter adapter, bool gated);
  ~Gpu();

  const Adapter& adapter() const { return adapter_; }
  const Dispatcher& api() const { return api_; }
  vk::Device device() const { return *device_; }
  VmaAllocator allocator() const { return allocator_; }
  bool lost() const { return lost_; }

  // Every result of a call on this device crosses one of these, so that its loss latches.
  vk::Result Note(vk::Result result);
  Result<> Check(vk::Result result, std::string_view doing);
  template <typename T>
  Result<T> Check(vk::ResultValue<T> made, std::string_view doing) {
    TRY(Check(made.result, doing));
    return std::move(made.value);
  }

  Result<Owned<vk::Fence>> CreateFence();
  Result<Owned<vk::CommandPool>> CreateCommandPool();
  Result<vk::CommandBuffer> AllocateCommands(vk::CommandPool pool);

  // Orders all earlier dispatches and copies before all later ones, in later submissions too. Every
  // command buffer ends with one, so none needs one at its start.
  void FullBarrier(vk::CommandBuffer commands, bool for_host = true) const;

  // Resets the fence and submits. After a failure the device is not using the commands. A ticket
  // holds them at the gate.
  vk::Result Submit(std::span<const vk::CommandBuffer> commands, vk::Fence fence, uint64_t ticket = 0);
  // eSuccess, eNotReady or an error. A fence that has signalled on a lost device gives its loss.
  vk::Result Poll(vk::Fence fence);
  vk::Result Wait(vk::Fence fence, Deadline deadline);
  // Returns only once the device has let go, whatever waiting gives meanwhile: eSuccess or its loss.
  vk::Result Finish(vk::Fence fence);

  // Begins teardown: opens the gate, and tells walks to stop.
  void Close();
  bool closing() const { return closing_; }
  // For a process that is exiting: stops the walks, and with `drain` waits for all that was submitted.
  void Quiet(Deadline deadline, bool drain);
  std::atomic<uint32_t> walks = 0;  // Threads that are advancing a walk.
  // Waits for all that was submitted, unless some is held at the gate. The lock keeps further work out.
  std::unique_lock<std::mutex> HoldQueue();

  // Zero without the gate.
  uint64_t TakeTicket() { return gate_ ? ++tickets_ : 0; }
  // Lets this ticket and all earlier ones through.
  vk::Result OpenGate(uint64_t ticket);
  bool IsLetThrough(uint64_t ticket) const { return ticket <= opened_; }

 private:
  std::unique_ptr<Instance> instance_;
  Adapter adapter_;
  Dispatcher api_;
  Owned<vk::Device> device_;
  VmaAllocator allocator_ = nullptr;
  std::atomic<bool> lost_ = false, closing_ = false;

  std::mutex queue_mutex_;
  vk::Queue queue_;

  Owned<vk::Semaphore> gate_;
  std::atomic<uint64_t> tickets_ = 0;
  std::mutex gate_mutex_;
  std::atomic<uint64_t> opened_ = 0;
};

}  // namespace tosavk::vulkan
