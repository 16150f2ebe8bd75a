// Gives a device the memory types of one that we do not own. New memory is dirty, and a type that is
// not coherent maps a copy, which only flushing and invalidating bring in step.
#pragma once

#include "tests/vulkan/support/shim.h"

namespace tosavk::test {

class FakeMemory {
 public:
  static constexpr VkDeviceSize kAtom = 256;

  FakeMemory(Shim& shim, const std::vector<VkMemoryType>& types, const std::vector<VkDeviceSize>& heaps,
             uint32_t max_allocations = 4096);

  VkDeviceSize UsedOfHeap(uint32_t heap) const;
  size_t allocations() const { return blocks_.size(); }

 private:
  struct Block {
    VkMemoryType type;
    VkDeviceSize bytes;
    std::byte* real = nullptr;
    std::vector<std::byte> copy;
  };

  VkResult Copy(uint32_t count, const VkMappedMemoryRange* ranges, bool flush);

  VkPhysicalDeviceMemoryProperties table_{};
  uint32_t real_type_ = 0;
  std::map<VkDeviceMemory, Block> blocks_;
};

}  // namespace tosavk::test
