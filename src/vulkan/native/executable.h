// A plan on the device.
#pragma once

#include <memory>

#include "vulkan/native/scheduler.h"

namespace tosavk::vulkan {

std::unique_ptr<Executable> MakeExecutable(Heaps& heaps, Recycler& recycler, Scheduler& scheduler,
                                           compiler::Plan plan, Pipelines pipelines,
                                           const ExecutableOptions& options);

}  // namespace tosavk::vulkan
