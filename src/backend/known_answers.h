// Known answers for kernels as the compiler generates them, with its own types, layouts and stores.
#pragma once

#include "vulkan/self_check.h"

namespace tosavk::backend {

// A small graph on the path, in each type that the path takes.
Result<std::vector<vulkan::KnownAnswer>> KnownAnswers(compiler::DeviceCaps caps, vulkan::FastPath path);

}  // namespace tosavk::backend
