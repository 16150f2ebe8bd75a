#include "vulkan/native/gpu.h"

#include <algorithm>
#include <thread>

namespace tosavk::vulkan {

using namespace std::chrono_literals;

Result<std::unique_ptr<Gpu>> Gpu::Create(std::unique_ptr<Instance> instance, Adapter adapter, bool gated) {
  auto self = std::make_unique<Gpu>();
  self->instance_ = std::move(instance);
  self->adapter_ = std::move(adapter);
  Dispatcher& api = self->api_ = self->instance_->api();
  const vk::Device device = TRY(CreateDevice(*self->instance_, self->adapter_, gated));
  api.init(device);
  self->device_ = Owned<vk::Device>(device, {nullptr, api});
  self->queue_ = device.getQueue(self->adapter_.queue_family, 0, api);

  const VmaVulkanFunctions functions{.vkGetInstanceProcAddr = api.vkGetInstanceProcAddr,
                                     .vkGetDeviceProcAddr = api.vkGetDeviceProcAddr};
  const VmaAllocatorCreateInfo allocator{
      .flags = self->adapter_.caps.addresses ? uint32_t{VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT} : 0u,
      .physicalDevice = self->adapter_.handle,
      .device = device,
      // Some drivers hand out more than a heap holds, and then page or kill the process.
      .pHeapSizeLimit = self->adapter_.heap_bytes.data(),
      .pVulkanFunctions = &functions,
      .instance = self->instance_->handle(),
      .vulkanApiVersion = vk::ApiVersion11};
  TRY(self->Check(vk::Result(vmaCreateAllocator(&allocator, &self->allocator_)), "starting the allocator"));

  if (gated) {
    const vk::SemaphoreTypeCreateInfo timeline{.semaphoreType = vk::SemaphoreType::eTimeline};
    self->gate_ = TRY(
        self->Check(device.createSemaphoreUnique({.pNext = &timeline}, nullptr, api), "creating the gate"));
  }
  return self;
}

Gpu::~Gpu() { vmaDestroyAllocator(allocator_); }

vk::Result Gpu::Note(vk::Result result) {
  if (result == vk::Result::eErrorDeviceLost) lost_ = true;
  return result;
}

Result<> Gpu::Check(vk::Result result, std::string_view doing) {
  if (Note(result) != vk::Result::eSuccess) return Failure(result, doing);
  return {};
}

Result<Owned<vk::Fence>> Gpu::CreateFence() {
  return Check(device_->createFenceUnique({}, nullptr, api_), "creating a fence");
}

Result<Owned<vk::CommandPool>> Gpu::CreateCommandPool() {
  return Check(device_->createCommandPoolUnique({.queueFamilyIndex = adapter_.queue_family}, nullptr, api_),
               "creating a command pool");
}

Result<vk::CommandBuffer> Gpu::AllocateCommands(vk::CommandPool pool) {
  const vk::CommandBufferAllocateInfo info{.commandPool = pool, .commandBufferCount = 1};
  vk::CommandBuffer commands;
  TRY(Check(device_->allocateCommandBuffers(&info, &commands, api_), "allocating a command buffer"));
  return commands;
}

void Gpu::FullBarrier(vk::CommandBuffer commands, bool for_host) const {
  using Access = vk::AccessFlagBits;
  using Stage = vk::PipelineStageFlagBits;
  constexpr auto kStages = Stage::eComputeShader | Stage::eTransfer;
  constexpr auto kWrites = Access::eShaderWrite | Access::eTransferWrite;
  vk::MemoryBarrier barrier{.srcAccessMask = kWrites,
                            .dstAccessMask = kWrites | Access::eShaderRead | Access::eTransferRead};
  // A fence alone does not make writes visible to the host, even in coherent memory.
  if (for_host) barrier.dstAccessMask |= Access::eHostRead | Access::eHostWrite;
  commands.pipelineBarrier(kStages, for_host ? kStages | Stage::eHost : kStages, {}, barrier, {}, {}, api_);
}

vk::Result Gpu::Submit(std::span<const vk::CommandBuffer> commands, vk::Fence fence, uint64_t ticket) {
  if (lost_) return vk::Result::eErrorDeviceLost;
  if (const vk::Result reset = device_->resetFences(1, &fence, api_); reset != vk::Result::eSuccess) {
    return Note(reset);
  }
  vk::SubmitInfo info{.commandBufferCount = static_cast<uint32_t>(commands.size()),
                      .pCommandBuffers = commands.data()};
  const vk::TimelineSemaphoreSubmitInfo value{.waitSemaphoreValueCount = 1, .pWaitSemaphoreValues = &ticket};
  const vk::PipelineStageFlags stages = vk::PipelineStageFlagBits::eAllCommands;
  if (ticket) {
    info.pNext = &value;
    info.waitSemaphoreCount = 1;
    info.pWaitSemaphores = &*gate_;
    info.pWaitDstStageMask = &stages;
  }
  const std::lock_guard lock(queue_mutex_);
  const vk::Result result = Note(queue_.submit(1, &info, fence, api_));
  // The commands may have been taken, and count as pending until a wait ends. On a lost device it does.
  if (result == vk::Result::eErrorDeviceLost) (void)queue_.waitIdle(api_);
  return result;
}

vk::Result Gpu::Poll(vk::Fence fence) {
  const vk::Result status = Note(device_->getFenceStatus(fence, api_));
  return status == vk::Result::eSuccess && lost_ ? vk::Result::eErrorDeviceLost : status;
}

vk::Result Gpu::Wait(vk::Fence fence, Deadline deadline) {
  // Waking from a sleep in the driver can take longer than a small graph runs, so spin first. A
  // software driver needs the core for the work itself.
  const Deadline start = Clock::now();
  if (adapter_.description.identity.device_class == AcceleratorClass::kGpu) {
    const Deadline end = std::min(deadline, start + 5ms);
    do {
      if (const vk::Result status = Poll(fence); status != vk::Result::eNotReady) return status;
    } while (Clock::now() < end);
  }
  // In a sandbox, a driver may not be woken until its sleep ends. So each is short beside the wait.
  constexpr int kWaitOverSleep = 32;
  for (Deadline now = Clock::now();;) {
    const auto sleep = std::max<std::chrono::nanoseconds>((now - start) / kWaitOverSleep, 100us);
    const auto timeout = std::clamp<std::chrono::nanoseconds>(deadline - now, 0ns, sleep);
    const vk::Result status = Note(device_->waitForFences(1, &fence, true, timeout.count(), api_));
    if (status != vk::Result::eTimeout)
      return status == vk::Result::eSuccess && lost_ ? vk::Result::eErrorDeviceLost : status;
    if (now = Clock::now(); now >= deadline) return vk::Result::eNotReady;
  }
}

vk::Result Gpu::Finish(vk::Fence fence) {
  // A wait can fail for want of memory while the work goes on. Returning then would free what it uses.
  for (int attempt = 0; attempt < 1000; ++attempt) {
    const vk::Result status = Wait(fence, kNever);
    if (status == vk::Result::eSuccess || status == vk::Result::eErrorDeviceLost) return status;
    std::this_thread::sleep_for(1ms);
  }
  const std::lock_guard lock(queue_mutex_);
  (void)queue_.waitIdle(api_);
  return Note(vk::Result::eErrorDeviceLost);
}

void Gpu::Close() {
  closing_ = true;
  (void)OpenGate(TakeTicket());
}

void Gpu::Quiet(Deadline deadline, bool drain) {
  Close();
  while (walks && Clock::now() < deadline) std::this_thread::sleep_for(1ms);
  if (!drain) return;
  auto fence = device_->createFenceUnique({}, nullptr, api_);
  if (fence.result != vk::Result::eSuccess || Submit({}, *fence.value) != vk::Result::eSuccess) return;
  if (Wait(*fence.value, deadline) != vk::Result::eSuccess) fence.value.release();
}

std::unique_lock<std::mutex> Gpu::HoldQueue() {
  std::unique_lock lock(queue_mutex_);
  if (IsLetThrough(tickets_)) (void)Note(queue_.waitIdle(api_));
  return lock;
}

vk::Result Gpu::OpenGate(uint64_t ticket) {
  const std::lock_guard lock(gate_mutex_);
  if (!gate_ || ticket <= opened_) return vk::Result::eSuccess;
  const vk::Result result = Note(device_->signalSemaphore({.semaphore = *gate_, .value = ticket}, api_));
  if (result == vk::Result::eSuccess) opened_ = ticket;
  return result;
}

}  // namespace tosavk::vulkan
