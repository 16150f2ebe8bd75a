// The rates of a device and driver are measured once, and kept in the cache folder.
#pragma once

#include <functional>
#include <string>

#include "compiler/cost/rates.h"

namespace tosavk::vulkan {

// Sets what `caps` needs measured. `measure` is called if `folder` has no rates for `identity`, and then by
// only one of the processes that share it. Rates that cannot be kept set no costs: the next process would
// measure others, and might then sum in another order.
Result<> ApplyKeptRates(const std::string& folder, std::string_view identity,
                        const std::function<Result<compiler::DeviceRates>()>& measure,
                        compiler::DeviceCaps& caps);

}  // namespace tosavk::vulkan
