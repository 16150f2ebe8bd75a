// Which of a device's memory types serve which purpose. Pure, so that tests can give any vendor's table.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tosavk::vulkan {

struct MemoryType {
  // As in VkMemoryPropertyFlagBits. A type with any other bit is never used.
  static constexpr uint32_t kLocal = 0x1, kVisible = 0x2, kCoherent = 0x4, kCached = 0x8;

  uint32_t flags = 0;
  uint64_t heap_bytes = 0;
};

enum class Purpose : uint8_t {
  kHost,     // MemoryDomain::kHost.
  kDevice,   // MemoryDomain::kDevice, arenas and constants. Never mapped.
  kShared,   // MemoryDomain::kShared.
  kStaging,  // Transfers, and what the host reads back.
  kTable,    // A few addresses that the host writes and every workgroup reads.
};

// The types to try, best first. Empty if the device has none for this purpose.
std::vector<uint32_t> RankMemoryTypes(std::span<const MemoryType> types, Purpose purpose);

}  // namespace tosavk::vulkan
