// From a verified graph to a plan. Pure: it touches no device.
#pragma once

#include <functional>
#include <string>

#include "compiler/device_caps.h"
#include "compiler/plan.h"
#include "compiler/tiling.h"
#include "tosavk/error.h"
#include "tosavk/limits.h"

namespace tosavk::tosa {
struct Graph;
}

namespace tosavk::compiler {

struct Options {
  bool fusion = true;
  // Gives each tensor room of its own between guard bands, and fills shared memory with NaNs first.
  bool poison = false;
  // Puts a barrier before every dispatch: the baseline against which a missing one shows.
  bool serialize = false;
  ProgramLimits limits;
  std::string* ir = nullptr;  // If set, receives the IR as it is after the last pass.
  // If set, stands in for ChooseTiling, so that tests and benchmarks can reach every candidate.
  std::function<Tiling(const Contraction&, const DeviceCaps&)> choose_tiling;
};

// Fails with kUnsupported or kResourceLimit.
Result<Plan> Compile(const tosa::Graph& graph, const DeviceCaps& caps, const Options& options = {});

// Proves without a device that `plan` keeps to the limits of `caps`, that its ranges lie in their
// buffers, that nothing is read before it is written, and that a barrier orders every hazard.
Result<> CheckPlan(const Plan& plan, const DeviceCaps& caps);

}  // namespace tosavk::compiler
