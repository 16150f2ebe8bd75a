// What a report says of a device beyond its description.
#pragma once

#include "tosavk/backend.h"

namespace tosavk::backend {

// Lines with its limits as the compiler sees them, and a few fresh measurements of its rates. They hold no
// path, and nothing that tells the device from another of its model.
Result<std::string> DeviceText(const BackendOptions& options);

}  // namespace tosavk::backend
