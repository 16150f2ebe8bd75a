// Which device a user's words mean.
#pragma once

#include <span>
#include <string_view>

#include "tosavk/backend.h"

namespace tosavk::vulkan {

// A position in `devices`. `wanted` and `allow_software` are as in BackendOptions.
Result<size_t> ChooseDevice(std::span<const DeviceDescription> devices, std::string_view wanted,
                            bool allow_software);

}  // namespace tosavk::vulkan
