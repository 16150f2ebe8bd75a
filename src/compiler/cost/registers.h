// The budgets of registers, which Vulkan does not report and no timing shows.
#pragma once

#include "compiler/device_caps.h"

namespace tosavk::compiler {

enum class GpuFamily : uint8_t { kGcn, kRdna, kAdreno, kApple, kNvk, kIntel, kMali };

void ApplyRegisterBudget(GpuFamily family, DeviceCaps& caps);

// Too few for much that pays on other devices.
inline bool HasFewRegisters(const DeviceCaps& caps) { return caps.max_registers < 96; }

}  // namespace tosavk::compiler
