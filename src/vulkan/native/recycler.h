// The Vulkan objects of a recording. Making them takes longer than recording a small model, so those of one
// shape go on to the next.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "vulkan/native/storage.h"

namespace tosavk::vulkan {

// Makes each object when it is first asked for, or has become too small.
class RecordingObjects {
 public:
  explicit RecordingObjects(Heaps& heaps) : heaps_(heaps) {}

  // Before the rest, for each recording. The device may not be using an earlier one.
  Result<> Begin();
  vk::Fence fence() const { return *fence_; }
  // Another one at each call.
  Result<vk::CommandBuffer> NextCommands();
  // An empty pool with room for so many sets and storage buffers.
  Result<vk::DescriptorPool> DescriptorPool(uint32_t sets, uint32_t buffers);
  // These two hold whatever an earlier recording left.
  Result<Storage*> Table(uint64_t bytes) { return Reserve(table_, bytes, Purpose::kTable); }
  Result<Storage*> Status(Purpose purpose);

 private:
  Result<Storage*> Reserve(std::unique_ptr<Storage>& storage, uint64_t bytes, Purpose purpose);

  Heaps& heaps_;
  std::unique_ptr<Storage> table_, local_status_, host_status_;
  Owned<vk::DescriptorPool> descriptors_;
  uint32_t max_sets_ = 0, max_buffers_ = 0;
  Owned<vk::CommandPool> pool_;
  std::vector<vk::CommandBuffer> commands_;
  size_t commands_used_ = 0;
  Owned<vk::Fence> fence_;
};

// Any thread may use it.
class Recycler {
 public:
  // Null if there are none.
  std::unique_ptr<RecordingObjects> Take();
  void Keep(std::unique_ptr<RecordingObjects> objects) noexcept;

 private:
  std::mutex mutex_;
  std::array<std::unique_ptr<RecordingObjects>, 4> idle_;
};

}  // namespace tosavk::vulkan
