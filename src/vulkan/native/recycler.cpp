#include "vulkan/native/recycler.h"

#include <algorithm>

namespace tosavk::vulkan {

Result<> RecordingObjects::Begin() {
  Gpu& gpu = heaps_.gpu();
  commands_used_ = 0;
  if (!fence_) fence_ = TRY(gpu.CreateFence());
  if (pool_)
    return gpu.Check(gpu.device().resetCommandPool(*pool_, {}, gpu.api()), "resetting a command pool");
  pool_ = TRY(gpu.CreateCommandPool());
  return {};
}

Result<vk::CommandBuffer> RecordingObjects::NextCommands() {
  if (commands_used_ == commands_.size()) commands_.push_back(TRY(heaps_.gpu().AllocateCommands(*pool_)));
  return commands_[commands_used_++];
}

Result<vk::DescriptorPool> RecordingObjects::DescriptorPool(uint32_t sets, uint32_t buffers) {
  Gpu& gpu = heaps_.gpu();
  if (sets <= max_sets_ && buffers <= max_buffers_) {
    (void)gpu.device().resetDescriptorPool(*descriptors_, {}, gpu.api());  // It cannot fail.
    return *descriptors_;
  }
  const vk::DescriptorPoolSize size{vk::DescriptorType::eStorageBuffer, std::max(buffers, max_buffers_)};
  const vk::DescriptorPoolCreateInfo info{
      .maxSets = std::max(sets, max_sets_), .poolSizeCount = 1, .pPoolSizes = &size};
  descriptors_ = TRY(gpu.Check(gpu.device().createDescriptorPoolUnique(info, nullptr, gpu.api()),
                               "creating a descriptor pool"));
  max_sets_ = info.maxSets;
  max_buffers_ = size.descriptorCount;
  return *descriptors_;
}

Result<Storage*> RecordingObjects::Status(Purpose purpose) {
  return Reserve(purpose == Purpose::kHost ? host_status_ : local_status_, sizeof(uint32_t), purpose);
}

Result<Storage*> RecordingObjects::Reserve(std::unique_ptr<Storage>& storage, uint64_t bytes,
                                           Purpose purpose) {
  if (!storage || storage->bytes() < bytes) storage = TRY(heaps_.Allocate(bytes, purpose));
  return storage.get();
}

std::unique_ptr<RecordingObjects> Recycler::Take() {
  const std::lock_guard lock(mutex_);
  for (auto& objects : idle_) {
    if (objects) return std::move(objects);
  }
  return nullptr;
}

void Recycler::Keep(std::unique_ptr<RecordingObjects> objects) noexcept {
  const std::lock_guard lock(mutex_);
  if (const auto free = std::find(idle_.begin(), idle_.end(), nullptr); free != idle_.end())
    *free = std::move(objects);
}

}  // namespace tosavk::vulkan
