// Devices that we do not own: their plans and their SPIR-V are checked without running them.
#pragma once

#include <string>
#include <vector>

#include "tosa/graph.h"

namespace tosavk::compiler {

// For each record in tests/compiler/devices.h: whatever keeps `graph` from planning, from passing the plan
// check and spirv-val, or from staying within the record's capabilities and shared memory.
std::vector<std::string> FaultsOnOtherDevices(const tosa::Graph& graph);

}  // namespace tosavk::compiler
