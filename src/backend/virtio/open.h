// A guest's virtio-accel device. A build without it has only unavailable.cpp.
#pragma once

#include "tosavk/backend.h"

namespace tosavk::virtio {

// Its DeviceDescription::index, however many Vulkan devices there are.
inline constexpr uint32_t kIndex = 99;

// The nodes and PCI addresses that may be one. Opens none of them, since that resets a device.
std::vector<std::string> Find();

// `name` is one of those, a daemon's socket, or empty for the first that opens. `checks` is as in
// BackendOptions.
Result<std::unique_ptr<Backend>> Open(const std::string& name, bool checks);

}  // namespace tosavk::virtio
