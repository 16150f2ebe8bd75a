#include "tests/vulkan/support/fake_memory.h"

#include <gtest/gtest.h>

#include <cstring>

namespace tosavk::test {

FakeMemory::FakeMemory(Shim& shim, const std::vector<VkMemoryType>& types,
                       const std::vector<VkDeviceSize>& heaps, uint32_t max_allocations) {
  for (const VkMemoryType& type : types) table_.memoryTypes[table_.memoryTypeCount++] = type;
  for (const VkDeviceSize bytes : heaps) table_.memoryHeaps[table_.memoryHeapCount++] = {bytes};

  // The last device to be asked is the one that was opened, since its allocator asks again.
  REPLACE(shim, vkGetPhysicalDeviceMemoryProperties, [this](auto real, auto device, auto* table) {
    constexpr uint32_t kNeeded = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    real(device, table);
    for (real_type_ = 0; (table->memoryTypes[real_type_].propertyFlags & kNeeded) != kNeeded;) ++real_type_;
    *table = table_;
  });
  REPLACE(shim, vkGetPhysicalDeviceProperties, [=](auto real, auto device, auto* properties) {
    real(device, properties);
    properties->limits.nonCoherentAtomSize = kAtom;
    properties->limits.maxMemoryAllocationCount = max_allocations;
  });
  REPLACE(shim, vkGetBufferMemoryRequirements2, [this](auto real, auto device, auto* info, auto* needs) {
    real(device, info, needs);
    needs->memoryRequirements.memoryTypeBits = (1u << table_.memoryTypeCount) - 1;
  });
  REPLACE(shim, vkAllocateMemory, [=, this](auto real, auto device, auto* asked, auto*, auto* memory) {
    const VkMemoryType type = table_.memoryTypes[asked->memoryTypeIndex];
    EXPECT_LT(blocks_.size(), max_allocations);
    EXPECT_LE(UsedOfHeap(type.heapIndex) + asked->allocationSize, table_.memoryHeaps[type.heapIndex].size);
    VkMemoryAllocateInfo info = *asked;
    info.memoryTypeIndex = real_type_;
    const VkResult result = real(device, &info, nullptr, memory);
    if (result == VK_SUCCESS) blocks_[*memory] = {type, info.allocationSize};
    return result;
  });
  REPLACE(shim, vkFreeMemory, [this](auto real, auto device, auto memory, auto*) {
    blocks_.erase(memory);
    real(device, memory, nullptr);
  });
  REPLACE(shim, vkMapMemory,
          [this](auto real, auto device, auto memory, auto, auto, auto flags, void** data) {
            Block& block = blocks_.at(memory);
            EXPECT_TRUE(block.type.propertyFlags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT);
            const VkResult result = real(device, memory, 0, VK_WHOLE_SIZE, flags, data);
            if (result != VK_SUCCESS) return result;
            if (!block.real) std::memset(*data, 0xcd, block.bytes);
            block.real = static_cast<std::byte*>(*data);
            if (!(block.type.propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)) {
              block.copy.assign(block.bytes, std::byte{0xee});
              *data = block.copy.data();
            }
            return result;
          });
  REPLACE(shim, vkFlushMappedMemoryRanges,
          [this](auto, auto, auto count, auto* ranges) { return Copy(count, ranges, true); });
  REPLACE(shim, vkInvalidateMappedMemoryRanges,
          [this](auto, auto, auto count, auto* ranges) { return Copy(count, ranges, false); });
}

VkDeviceSize FakeMemory::UsedOfHeap(uint32_t heap) const {
  VkDeviceSize used = 0;
  for (const auto& [memory, block] : blocks_) used += block.type.heapIndex == heap ? block.bytes : 0;
  return used;
}

VkResult FakeMemory::Copy(uint32_t count, const VkMappedMemoryRange* ranges, bool flush) {
  for (const VkMappedMemoryRange& range : std::span(ranges, count)) {
    Block& block = blocks_.at(range.memory);
    EXPECT_EQ(range.offset % kAtom, 0u);
    EXPECT_TRUE(range.size % kAtom == 0 || range.offset + range.size == block.bytes);
    std::byte *copy = block.copy.data() + range.offset, *real = block.real + range.offset;
    std::memcpy(flush ? real : copy, flush ? copy : real, range.size);
  }
  return VK_SUCCESS;
}

}  // namespace tosavk::test
