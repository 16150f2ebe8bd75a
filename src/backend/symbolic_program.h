// What the programs for the shapes of one class have in common.
#pragma once

#include "compiler/device_caps.h"
#include "tosa/graph.h"
#include "tosavk/error.h"
#include "tosavk/plan.h"

namespace tosavk::backend {

struct SymbolicProgram {
  // Once the graph has been compiled for `device`, and before other threads see its sizes.
  SymbolicProgram(const tosa::Graph& graph, compiler::DeviceCaps device, uint64_t resident_bytes);

  std::shared_ptr<ShapeEnv> env;
  std::vector<tosa::Shape> slot_shapes;
  compiler::DeviceCaps caps;
  uint64_t max_resident_bytes;
  std::vector<DimensionSummary> dimensions;
  std::vector<GuardSummary> guards;
};

// A class that passes a limit needs no room on the device, but a graph of fixed sizes in its place.
template <typename T>
Result<T> AsUnsupported(Result<T> result) {
  if (!result && result.error().code == ErrorCode::kResourceLimit)
    result.error().code = ErrorCode::kUnsupported;
  return result;
}

}  // namespace tosavk::backend
