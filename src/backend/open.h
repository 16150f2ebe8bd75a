// Opening the backend with the test seams in reach.
#pragma once

#include "tosavk/backend.h"
#include "vulkan/runtime.h"

namespace tosavk::backend {

Result<std::unique_ptr<Backend>> Open(const BackendOptions& options, const vulkan::Seams& seams);

}  // namespace tosavk::backend
