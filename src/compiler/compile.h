// From a verified graph to a plan. Pure: it touches no device.
#pragma once

#include <functional>
#include <string>

#include "compiler/cost/workload.h"
#include "compiler/device_caps.h"
#include "compiler/plan.h"
#include "tosavk/error.h"
#include "tosavk/limits.h"

namespace tosavk {
class ConstantCache;
class SizeValues;
}  // namespace tosavk
namespace tosavk::tosa {
struct Graph;
}

namespace tosavk::compiler {

// Gives `chosen`, which the cost model prefers, or another of the workload's candidates.
using ConfigChooser =
    std::function<KernelConfig(const Workload&, const DeviceCaps&, const KernelConfig& chosen)>;

// True in a build with tests.
bool VerifiesByDefault();

struct Options {
  bool fusion = true;
  // Gives each tensor room of its own between guard bands, and fills shared memory with NaNs first.
  bool poison = false;
  // Puts a barrier before every dispatch: the baseline against which a missing one shows.
  bool serialize = false;
  // Verifies the IR after each stage, and proves that each access of each kernel lies in its tensor.
  bool verify = VerifiesByDefault();
  ProgramLimits limits;
  // If set, receives the IR after each stage.
  std::function<void(std::string_view stage, std::string ir)> dump;
  // If set, has the last word on each group, so that tests and benchmarks can reach every candidate.
  ConfigChooser choose;
  // If set, holds a finished plan to the caller's own limits.
  std::function<Result<>(const Plan&)> admit;
  // If set, large weights get buffers of their own, and those that the caller holds are not made again.
  std::function<bool(const Digest& key)> holds_weight;
  // If set, keeps the digests of the constants that it holds. It never changes the plan.
  ConstantCache* constants = nullptr;
};

// Fails with kUnsupported or kResourceLimit, and then only if it also does with fusion off; or on a bug.
Result<Plan> Compile(const tosa::Graph& graph, const DeviceCaps& caps, const Options& options = {});

// For a graph with a ShapeEnv, `Compile` adds its guards there, and gives the plan for the shapes at hand.
// This gives that for any others that the guards admit, with no source in its kernels. Any thread may call
// it. Where either fails, a graph of fixed sizes may still compile, since only that may give up fusion.
Result<Plan> Evaluate(const SymbolicPlan& plan, const SizeValues& values);

// Proves without a device that `plan` keeps to the limits of `caps`, that its ranges lie in their
// buffers, that nothing is read before it is written, and that a barrier orders every hazard. A failure
// is a bug.
Result<> CheckPlan(const Plan& plan, const DeviceCaps& caps);

}  // namespace tosavk::compiler
