// Known answers for products as the compiler generates them, with its own types, layouts and stores.
#pragma once

#include "vulkan/self_check.h"

namespace tosavk::backend {

// Runs a small product on the path, in each type that the path takes. The result is as that of SelfCheck.
Result<bool> MultipliesRightly(vulkan::Device& device, vulkan::FastPath path, const vulkan::Seams& seams);

}  // namespace tosavk::backend
