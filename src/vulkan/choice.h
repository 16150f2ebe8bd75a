// Which device a user's words mean, and which of its queues to take.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "tosavk/backend.h"

namespace tosavk::vulkan {

// A position in `devices`. `wanted` and `allow_software` are as in BackendOptions.
Result<size_t> ChooseDevice(std::span<const DeviceDescription> devices, std::string_view wanted,
                            bool allow_software);

struct QueueFamily {
  static constexpr uint32_t kGraphics = 1, kCompute = 2;  // As VkQueueFlagBits.
  uint32_t flags = 0;
  uint32_t clock_bits = 0;  // Zero if it has no timestamps.
};

// A family that computes, which Vulkan then also lets copy and fill buffers. One that does not draw is
// faster, and leaves the desktop its own queue. But timestamps come first, since profiling and tuning need
// them.
std::optional<uint32_t> ChooseQueueFamily(std::span<const QueueFamily> families);

}  // namespace tosavk::vulkan
