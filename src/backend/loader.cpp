#include "backend/loader.h"

#include <algorithm>

#include "backend/known_answers.h"
#include "backend/model.h"
#include "backend/summary.h"
#include "base/arithmetic.h"
#include "base/result.h"
#include "tosa/reader.h"

namespace tosavk::backend {
namespace {

using compiler::DeviceCaps;
using vulkan::FastPath;

constexpr std::pair<FastPath, const char*> kFastPaths[] = {
    {FastPath::kSubgroups, "subgroup operations"},
    {FastPath::kMatrix, "cooperative matrices"},
    {FastPath::kLaneOrder, "packed weights and attention on matrix units"},
    {FastPath::kAttention, "attention on matrix units, and packed weights,"},
    {FastPath::kInt8Dot, "packed dot products"}};

// Each run in flight has commands of its own, so a huge program gets fewer.
constexpr uint64_t kMaxRecordedDispatches = 1 << 18, kMinInFlight = 2;

bool Uses(const compiler::Plan& plan, FastPath path) {
  return std::ranges::any_of(plan.kernels, [&](const compiler::Kernel& kernel) {
    switch (path) {
      case FastPath::kSubgroups: return kernel.subgroup_size != 0;
      case FastPath::kMatrix: return kernel.matrix_units;
      case FastPath::kLaneOrder: return kernel.lane_order;
      case FastPath::kAttention: return kernel.matrix_attention;
      case FastPath::kInt8Dot: return kernel.int8_dot;
    }
    return false;
  });
}

bool Offers(const DeviceCaps& caps, FastPath path) {
  return path == FastPath::kSubgroups ? caps.subgroup_size != 0
         : path == FastPath::kInt8Dot ? caps.int8_dot
                                      : !caps.matrices.empty();
}

void Remove(DeviceCaps& caps, FastPath path) {
  caps = ApplyMask(caps, {.matrix = path == FastPath::kMatrix, .subgroups = path == FastPath::kSubgroups});
  if (path == FastPath::kLaneOrder || path == FastPath::kAttention) caps = WithoutLaneOrders(caps);
  if (path == FastPath::kInt8Dot) caps.int8_dot = false;
}

void NoteUnknownLayouts(const DeviceCaps& caps, std::vector<std::string>& notes) {
  for (const compiler::MatrixShape& s : caps.matrices) {
    if (s.lanes.IsKnown()) continue;
    notes.push_back(
        Format("packed weights and attention do not use {} matrices of {}x{}x{}: their layout is not known",
               Name(s.operand), s.m, s.n, s.k));
  }
}

uint64_t LoadOnlyBytes(const compiler::Plan& plan) {
  uint64_t bytes = 0;
  for (const compiler::Buffer& buffer : plan.buffers) {
    if (buffer.role == compiler::Buffer::Role::kLoadOnly) bytes += buffer.bytes;
  }
  return bytes;
}

}  // namespace

ProgramInfo LoadedProgram::Describe() const {
  ProgramInfo described = info;
  SummarizeSchedule(executable->plan(), PlanDetail::kSummary, described.plan);
  if (symbolic) {
    described.plan.dimensions = symbolic->dimensions;
    described.plan.guards = symbolic->guards;
  }
  return described;
}

Loader::Loader(vulkan::Device& device, const BackendOptions& options, const DeviceLimits& limits,
               const vulkan::Seams& seams, bool fusion)
    : device_(device),
      options_(options),
      limits_(limits),
      seams_(seams),
      compiler_options_{.fusion = fusion,
                        .poison = options.poison,
                        .serialize = options.serialize,
                        .verify = options.untrusted || compiler::VerifiesByDefault(),
                        .limits = options.program_limits},
      store_(options.cache_folder, device.Description(), fusion) {}

Result<compiler::Plan> Loader::Compile(const tosa::Graph& graph, const DeviceCaps& caps,
                                       compiler::Options options, uint64_t max_resident_bytes) const {
  options.admit = [&](const compiler::Plan& plan) -> Result<> {
    TRY(Measure(plan, max_resident_bytes));
    return {};
  };
  Result<compiler::Plan> compiled = compiler::Compile(graph, caps, options);
  compiler::Plan plan = TRY(graph.env ? AsUnsupported(std::move(compiled)) : std::move(compiled));
  TRY(Check(plan, caps));
  return plan;
}

Result<> Loader::Check(compiler::Plan& plan, const DeviceCaps& caps) const {
  if (seams_.edit_plan) seams_.edit_plan(plan);
  // Nothing bounds an access through an address, so a fault of the compiler must stop here.
  return CheckPlan(plan, caps);
}

DeviceCaps Loader::TrustedCaps(std::vector<std::string>& notes) {
  const std::lock_guard lock(mutex_);
  DeviceCaps caps = device_.Caps();
  for (const auto& [path, name] : kFastPaths) {
    if (passed_[static_cast<size_t>(path)].value_or(true)) continue;
    Remove(caps, path);
    notes.push_back(Format("{} are not used: they failed a known-answer check", name));
  }
  return caps;
}

Result<bool> Loader::Trust(const compiler::Plan& plan, const DeviceCaps& caps) {
  const std::lock_guard lock(mutex_);
  std::vector<FastPath> unproven;
  std::vector<vulkan::KnownAnswer> checks;
  for (const auto& [path, name] : kFastPaths) {
    if (!Offers(caps, path) || !Uses(plan, path)) continue;
    if (const std::optional<bool> passed = passed_[static_cast<size_t>(path)]) {
      if (!*passed) return false;
      continue;
    }
    unproven.push_back(path);
    if (auto check = FeatureCheck(device_.Caps(), path)) checks.push_back(std::move(*check));
    std::vector<vulkan::KnownAnswer> generated = TRY(KnownAnswers(device_.Caps(), path));
    std::ranges::move(generated, std::back_inserter(checks));
  }
  const std::optional<FastPath> failed = TRY(FirstFailure(device_, std::move(checks), seams_));
  for (const FastPath path : unproven) {
    passed_[static_cast<size_t>(path)] = path != failed;
    if (path == failed) return false;
  }
  return true;
}

uint32_t Loader::MaxInFlight(const PlanSummary& plan) const {
  const uint64_t fit =
      std::max(kMinInFlight, kMaxRecordedDispatches / std::max<uint64_t>(plan.recorded_dispatches, 1));
  return static_cast<uint32_t>(std::min<uint64_t>(fit, limits_.max_events_per_context));
}

Result<ProgramInfo> Loader::Measure(const compiler::Plan& plan, uint64_t max_resident_bytes) const {
  using Role = compiler::Buffer::Role;
  uint64_t slots = 0, peak = 0;
  for (const compiler::Buffer& buffer : plan.buffers) {
    if (buffer.role != Role::kInput && buffer.role != Role::kOutput) {
      peak = SaturatingAdd(peak, buffer.bytes);
    } else if (++slots > limits_.max_bindings_per_submission) {
      return Fail(ErrorCode::kResourceLimit, "the graph has more than {} inputs and outputs, the limit",
                  limits_.max_bindings_per_submission);
    } else if (buffer.bytes > limits_.max_buffer_bytes) {
      return Fail(ErrorCode::kResourceLimit, "slot {} has {} bytes, and a buffer may have {}", slots - 1,
                  buffer.bytes, limits_.max_buffer_bytes);
    }
  }
  if (peak > options_.program_limits.max_memory_bytes) {
    return Fail(ErrorCode::kResourceLimit,
                "the program needs {} bytes of device memory, and the limit is {} (max_memory_bytes)", peak,
                options_.program_limits.max_memory_bytes);
  }

  ProgramInfo info{.plan = SummarizeTotals(plan)};
  const uint64_t recording =
      kRecordingAllowance + kDispatchAllowance * info.plan.recorded_dispatches + 32 * slots;
  info.resident_bytes = info.plan.arena_bytes + info.plan.constant_bytes +
                        kKernelAllowance * plan.kernels.size() + (MaxInFlight(info.plan) + 2) * recording;
  if (info.resident_bytes > max_resident_bytes) {
    return Fail(ErrorCode::kResourceLimit, "the program would retain {} bytes, and resident_bytes is {}",
                info.resident_bytes, max_resident_bytes);
  }
  return info;
}

Result<LoadedProgram> Loader::Prepare(const tosa::Graph& graph, const ArtifactRef& artifact,
                                      Allowance& allowance, const LoadSettings& settings) {
  const uint64_t max_resident_bytes = artifact.resident_bytes;
  const auto in_time = [deadline = allowance.deadline] { return vulkan::Clock::now() <= deadline; };
  const auto on_progress = [in_time, report = settings.on_progress](uint32_t done, uint32_t total) {
    return in_time() && (!report || report(done, total));
  };
  // What is given up, in this order, when the driver refuses a kernel.
  bool plain = false;
  compiler::Options options = compiler_options_;
  options.choose = compiler::Follow(settings.choices);
  options.holds_weight = allowance.sharing.WeightLookup();
  options.constants = ConstantsOf(artifact);
  std::vector<std::string> refusals;

  // Ends, because each further iteration has given up a fast path or fusion for good.
  while (true) {
    std::vector<std::string> notes = refusals;
    DeviceCaps caps = TrustedCaps(notes);
    for (const auto& [path, name] : kFastPaths) {
      if (plain) Remove(caps, path);
    }
    compiler::Plan plan = TRY(Compile(graph, caps, options, max_resident_bytes));
    if (!plan.fallback.empty()) notes.push_back(plan.fallback);
    if (Uses(plan, FastPath::kMatrix)) NoteUnknownLayouts(device_.Caps(), notes);
    ProgramInfo info = TRY(Measure(plan, max_resident_bytes));
    if (!in_time()) return Fail(ErrorCode::kDeadlineExpired, "the load was stopped");
    const Sharing::Existing existing = allowance.sharing.Adopt(plan);
    info.shared_bytes = existing.resident;
    for (const compiler::Upload& upload : plan.uploads) info.uploaded_bytes += upload.data.size();
    TRY(allowance.charge.Set(artifact.payload.Size() + LoadOnlyBytes(plan) + info.resident_bytes -
                                 existing.resident - existing.arena,
                             "loading the program"));
    if (!TRY(Trust(plan, caps))) continue;
    if (settings.on_plan) settings.on_plan(plan);

    const auto kernels = static_cast<uint32_t>(plan.kernels.size());
    const bool fast =
        std::ranges::any_of(kFastPaths, [&](const auto& path) { return Uses(plan, path.first); });
    auto executable = device_.Prepare(
        std::move(plan),
        {MaxInFlight(info.plan), options.limits.max_loop_iterations, options.poison, on_progress,
         settings.queue_id, settings.reports_failures, settings.pipelines, allowance.sharing.SharesArena()});
    if (executable) {
      info.kernels_from_cache = (*executable)->KernelsFromCache();
      info.kernels_compiled = kernels - info.kernels_from_cache;
      info.fallbacks = std::move(notes);
      LoadedProgram program{std::move(*executable), std::move(info)};
      if (graph.env)
        program.symbolic = std::make_shared<const SymbolicProgram>(graph, caps, max_resident_bytes);
      return program;
    }
    const Error& error = executable.error();
    if (error.code != ErrorCode::kUnsupported) return std::unexpected(error);
    if (fast && !std::exchange(plain, true)) {
      refusals.push_back(Format("plain kernels are used: {}", error.message));
    } else if (std::exchange(options.fusion, false)) {
      refusals.push_back(Format("operators are not fused: {}", error.message));
    } else {
      return std::unexpected(error);
    }
  }
}

Result<tosa::Graph> Loader::Read(const ArtifactRef& artifact) const {
  return ReadArtifact(artifact, options_.program_limits);
}

Result<compiler::Plan> Loader::Sketch(const tosa::Graph& graph, const compiler::ConfigChooser& choose,
                                      uint64_t max_resident_bytes) {
  std::vector<std::string> notes;
  compiler::Options options = compiler_options_;
  options.choose = choose;
  options.verify = false;
  return Compile(graph, TrustedCaps(notes), options, max_resident_bytes);
}

Result<PlanSummary> Loader::Plan(const ArtifactRef& artifact, PlanDetail detail) {
  const tosa::Graph graph = TRY(Read(artifact));
  const compiler::Choices choices = store_.Read();
  std::vector<StageDump> stages;
  std::vector<std::string> notes;
  compiler::Options options = compiler_options_;
  options.choose = compiler::Follow(choices);
  if (detail == PlanDetail::kText) {
    options.dump = [&](std::string_view stage, std::string ir) {
      // The compiler starts again if it has to fuse less.
      if (!stages.empty() && stages[0].name == stage) stages.clear();
      stages.push_back({std::string(stage), std::move(ir)});
    };
  }
  const compiler::Plan plan = TRY(Compile(graph, TrustedCaps(notes), options, artifact.resident_bytes));
  PlanSummary summary = SummarizeTotals(plan);
  SummarizeSchedule(plan, detail, summary);
  if (graph.env) SummarizeClass(*graph.env, summary.dimensions, summary.guards);
  for (const StageDump& stage : stages) {
    if (stage.name == "configure") summary.ir = stage.ir;
  }
  summary.stages = std::move(stages);
  return summary;
}

Result<LoadedProgram> Loader::Load(const ArtifactRef& artifact, MemoryBudget& budget, Sharing sharing,
                                   const void* queue_id, std::shared_ptr<vulkan::PipelineCache> pipelines,
                                   bool checks) {
  return Load(artifact, budget,
              {store_.Read(), options_.on_load_progress, {}, queue_id, checks, std::move(pipelines)},
              std::move(sharing));
}

Result<LoadedProgram> Loader::Load(const ArtifactRef& artifact, MemoryBudget& budget,
                                   const LoadSettings& settings, Sharing sharing) {
  Allowance allowance{Charge(budget), vulkan::After(options_.budget.load_nanoseconds), std::move(sharing)};
  const auto load = [&]() -> Result<LoadedProgram> {
    TRY(tosa::CheckSize(artifact.payload.Size(), options_.program_limits));
    TRY(allowance.charge.Set(artifact.payload.Size(), "a copy of the artifact"));
    LoadedProgram program;
    {
      // The graph goes first, so that the copy of the file can go as soon as it is uploaded.
      const tosa::Graph graph = TRY(Read(artifact));
      ModelInfo model = Describe(graph);
      TRY(allowance.sharing.MatchVariables(model.variables));
      program = TRY(Prepare(graph, artifact, allowance, settings));
      program.info.model = std::move(model);
    }
    const std::vector<vulkan::LentBuffer> lent = TRY(allowance.sharing.Lend(device_, allowance.charge));
    TRY(program.executable->Initialize(lent));
    TRY(allowance.charge.Set(program.info.resident_bytes - allowance.sharing.bytes(), "the program"));
    program.variables = std::move(allowance.sharing).Publish();
    program.charge = std::move(allowance.charge);
    return program;
  };
  Result<LoadedProgram> program = load();
  if (program || program.error().code != ErrorCode::kDeadlineExpired ||
      vulkan::Clock::now() <= allowance.deadline)
    return program;
  return Fail(ErrorCode::kDeadlineExpired, "the load took longer than the host's limit of {} s",
              static_cast<double>(options_.budget.load_nanoseconds) / 1e9);
}

}  // namespace tosavk::backend
