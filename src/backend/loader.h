// From an artifact to an executable: compile, check, hold to the limits, and fall back where a
// driver lets us down.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "backend/budget.h"
#include "compiler/compile.h"
#include "vulkan/runtime.h"

namespace tosavk::backend {

struct LoadedProgram {
  std::unique_ptr<vulkan::Executable> executable;
  ProgramInfo info;
  Charge charge;
};

class Loader {
 public:
  // Keeps all four references.
  Loader(vulkan::Device& device, const BackendOptions& options, const DeviceLimits& limits,
         const vulkan::Seams& seams, bool fusion);

  Result<PlanSummary> Plan(const ArtifactRef& artifact, PlanDetail detail);
  Result<LoadedProgram> Load(const ArtifactRef& artifact, MemoryBudget& budget);

 private:
  // What one load may take.
  struct Allowance {
    Charge charge;
    vulkan::Deadline deadline;
  };

  Result<compiler::Plan> Compile(const tosa::Graph& graph, const compiler::DeviceCaps& caps,
                                 compiler::Options options, uint64_t max_resident_bytes) const;
  Result<LoadedProgram> Prepare(const tosa::Graph& graph, const ArtifactRef& artifact, Allowance& allowance);
  Result<ProgramInfo> Measure(const compiler::Plan& plan, uint64_t max_resident_bytes) const;
  uint32_t MaxInFlight(const PlanSummary& plan) const;

  // The device's caps less the paths that have failed their known-answer check, which `notes` then names.
  compiler::DeviceCaps TrustedCaps(std::vector<std::string>& notes);
  // Checks the fast paths that the plan is the first to use. False if it uses one that has failed.
  Result<bool> Trust(const compiler::Plan& plan, const compiler::DeviceCaps& caps);

  vulkan::Device& device_;
  const BackendOptions& options_;
  const DeviceLimits& limits_;
  const vulkan::Seams& seams_;
  const compiler::Options compiler_options_;

  std::mutex mutex_;
  std::array<std::optional<bool>, 4> passed_;  // By vulkan::FastPath.
};

}  // namespace tosavk::backend
