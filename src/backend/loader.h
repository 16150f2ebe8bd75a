// From an artifact to an executable: compile, check, hold to the limits, and fall back where a
// driver lets us down.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "backend/budget.h"
#include "backend/sharing.h"
#include "backend/symbolic_program.h"
#include "backend/tuning/store.h"
#include "compiler/compile.h"
#include "vulkan/runtime.h"

namespace tosavk::backend {

// No driver says how much its own objects take, so these stand for them in `resident_bytes`.
inline constexpr uint64_t kKernelAllowance = 64 << 10, kRecordingAllowance = 1 << 10,
                          kDispatchAllowance = 256;

struct LoadedProgram {
  ProgramInfo Describe() const;

  std::unique_ptr<vulkan::Executable> executable;
  ProgramInfo info;  // Its plan has only the totals. `Describe` adds the rest.
  Charge charge;     // For all but what programs can share.
  std::vector<SharedVariable> variables;
  std::shared_ptr<const SymbolicProgram> symbolic;  // Null if its sizes are fixed.
};

// What differs between the tuner's loads and others.
struct LoadSettings {
  const compiler::Choices& choices;
  std::function<bool(uint32_t done, uint32_t total)> on_progress;
  std::function<void(const compiler::Plan&)> on_plan;  // The last call has the plan that is loaded.
  const void* queue_id = nullptr;
  bool reports_failures = false;  // The tuner's inputs and state need not make sense.
  std::shared_ptr<vulkan::PipelineCache> pipelines{};
};

class Loader {
 public:
  // Keeps all four references.
  Loader(vulkan::Device& device, const BackendOptions& options, const DeviceLimits& limits,
         const vulkan::Seams& seams, bool fusion);

  Result<PlanSummary> Plan(const ArtifactRef& artifact, PlanDetail detail);
  // `queue_id` and `pipelines` are as in vulkan::ExecutableOptions, and `checks` as in BackendOptions.
  Result<LoadedProgram> Load(const ArtifactRef& artifact, MemoryBudget& budget, Sharing sharing,
                             const void* queue_id, std::shared_ptr<vulkan::PipelineCache> pipelines,
                             bool checks);
  // As Backend::SpecializeProgram, for the first program of a class, whose runs bind `arena`.
  Result<LoadedProgram> Specialize(const LoadedProgram& program, std::span<const int64_t> dimensions,
                                   MemoryBudget& budget, SharedArena& arena) const;

  // For the tuner.
  const TuningStore& store() const { return store_; }
  Result<tosa::Graph> Read(const ArtifactRef& artifact) const;
  // A plan to look at, not to run.
  Result<compiler::Plan> Sketch(const tosa::Graph& graph, const compiler::ConfigChooser& choose,
                                uint64_t max_resident_bytes);
  Result<LoadedProgram> Load(const ArtifactRef& artifact, MemoryBudget& budget, const LoadSettings& settings,
                             Sharing sharing = Sharing());

 private:
  // What one load may take.
  struct Allowance {
    Charge charge;
    vulkan::Deadline deadline;
    Sharing sharing;
  };

  Result<compiler::Plan> Compile(const tosa::Graph& graph, const compiler::DeviceCaps& caps,
                                 compiler::Options options, uint64_t max_resident_bytes) const;
  Result<> Check(compiler::Plan& plan, const compiler::DeviceCaps& caps) const;
  Result<LoadedProgram> Prepare(const tosa::Graph& graph, const ArtifactRef& artifact, Allowance& allowance,
                                const LoadSettings& settings);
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
  const TuningStore store_;

  std::mutex mutex_;
  std::array<std::optional<bool>, 5> passed_;  // By vulkan::FastPath.
};

}  // namespace tosavk::backend
