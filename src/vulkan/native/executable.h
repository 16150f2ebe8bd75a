// A plan on the device.
#pragma once

#include <memory>

#include "vulkan/native/recording.h"

namespace tosavk::vulkan {

std::unique_ptr<Executable> MakeExecutable(Heaps& heaps, compiler::Plan plan, Pipelines pipelines,
                                           const ExecutableOptions& options);

}  // namespace tosavk::vulkan
