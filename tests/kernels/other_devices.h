// Devices that we do not own: their plans and their SPIR-V are checked without running them.
#pragma once

#include <string>
#include <vector>

#include "compiler/compile.h"
#include "tosa/graph.h"

namespace tosavk::compiler {

// Whether it passes the plan check and spirv-val, and stays within the device's capabilities and shared
// memory.
Result<> CheckWithoutRunning(const Plan& plan, const DeviceCaps& caps);

// For each record in tests/compiler/devices.h: whatever keeps `graph` from planning, or from passing that.
std::vector<std::string> FaultsOnOtherDevices(const tosa::Graph& graph);

}  // namespace tosavk::compiler
