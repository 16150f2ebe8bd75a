// Register budgets and costs for families that nobody has timed. A profile is the H100's, with its rates
// scaled by the published ones of a typical member.
#pragma once

#include "compiler/device_caps.h"

namespace tosavk::compiler {

enum class GpuFamily : uint8_t { kGcn, kRdna, kAdreno, kApple, kNvk, kIntel, kMali };

// Sets the register budget and the costs.
void ApplyFamily(GpuFamily family, DeviceCaps& caps);

}  // namespace tosavk::compiler
