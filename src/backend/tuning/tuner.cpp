#include "backend/tuning/tuner.h"

#include <algorithm>
#include <cmath>

#include "backend/model.h"
#include "backend/tuning/agreement.h"
#include "backend/tuning/search.h"
#include "base/digest.h"
#include "base/element_count.h"
#include "tosa/random_key.h"

namespace tosavk::backend {
namespace {

using compiler::Choices;
using vulkan::Clock;
using Bytes = std::vector<std::byte>;

// A short model takes more repeats than it was asked for: as many as fit into so long for each.
constexpr double kSecondsForRepeat = 0.02;
// A GPU that idled while kernels were compiled takes a while to reach its full clock.
constexpr double kWarmUpSeconds = 0.05;
constexpr auto kWaitSlice = std::chrono::milliseconds(50);

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct Variant {
  LoadedProgram program;
  PlanSummary plan;
  std::vector<uint64_t> kernels;  // Their hashes, in the plan's order.
  KernelCounts counts;
};

// The times of one variant, one for each repeat.
struct Samples {
  std::vector<double> run_us;
  std::map<uint64_t, std::vector<double>> kernel_us;  // Of all its dispatches together.

  Comparison::Side Summary(const Variant& variant) const {
    Comparison::Side side{.run_us = run_us};
    for (const auto& [kernel, times] : kernel_us)
      side.prices[kernel] = Median(times) / static_cast<double>(variant.counts.at(kernel));
    return side;
  }
};

class DeviceTestbed final : public Testbed {
 public:
  DeviceTestbed(Loader& loader, MemoryBudget& budget, const ArtifactRef& artifact, const TuneOptions& options)
      : loader_(loader), budget_(budget), artifact_(artifact), options_(options), charge_(budget) {}

  Result<> Start(vulkan::Device& device, std::span<const std::span<const std::byte>> inputs,
                 const Choices& standing) {
    graph_ = TRY(loader_.Read(artifact_));
    TRY(Bind(device, inputs));
    standing_ = TRY(Load(standing));
    wanted_ = TRY(Results(standing_));
    return {};
  }

  Result<compiler::Plan> Plan(const compiler::ConfigChooser& choose) override {
    // One with symbolic sizes can be compiled only once.
    if (graph_.env) return loader_.Sketch(TRY(loader_.Read(artifact_)), choose, artifact_.resident_bytes);
    return loader_.Sketch(graph_, choose, artifact_.resident_bytes);
  }

  Result<Comparison> Compare(const Choices& choices, size_t repeats) override {
    const Variant trial = TRY(Load(choices));
    if (!AgreeWithWanted(TRY(Results(trial)))) return Comparison{.agrees = false};
    for (const auto start = Clock::now(); SecondsSince(start) < kWarmUpSeconds;) TRY(RunOnce(trial));
    Samples before, after;
    const auto start = Clock::now();
    while (after.run_us.size() < repeats ||
           SecondsSince(start) < kSecondsForRepeat * static_cast<double>(repeats)) {
      TRY(Repeat(standing_, before));
      TRY(Repeat(trial, after));
    }
    return Comparison{before.Summary(standing_), after.Summary(trial)};
  }

  double Seconds() override { return SecondsSince(start_); }

  Result<> Continue() override {
    const std::lock_guard lock(mutex_);
    const double done = options_.seconds > 0 ? std::min(Seconds() / options_.seconds, 1.0) : 1;
    is_stopped_ = is_stopped_ || (options_.on_progress && !options_.on_progress(done));
    if (is_stopped_) return Fail(ErrorCode::kDeadlineExpired, "the tuning was stopped");
    return {};
  }

 private:
  Result<> Bind(vulkan::Device& device, std::span<const std::span<const std::byte>> inputs) {
    const ModelInfo model = Describe(graph_);
    // Any bits will do for a random key.
    const bool lacks_key = inputs.size() < model.inputs.size() && tosa::EndsWithRandomKey(model.inputs);
    const auto given = std::span(model.inputs).first(model.inputs.size() - lacks_key);
    if (!std::ranges::equal(given, inputs, {}, &TensorInfo::bytes, &std::span<const std::byte>::size))
      return Fail(ErrorCode::kInvalidArgument, "tuning needs the bytes of each of the model's inputs");
    outputs_ = model.outputs;
    const bool is_local = device.Description().capabilities & kDeviceLocalMemory;
    uint64_t held = artifact_.payload.Size();
    for (const std::vector<TensorInfo>* tensors : {&model.inputs, &model.outputs}) {
      for (const TensorInfo& tensor : *tensors) {
        TRY(charge_.Set(held += tensor.bytes, "tuning"));
        memory_.push_back(TRY(device.Allocate(tensor.bytes, compiler::kTensorAlignment,
                                              is_local ? MemoryDomain::kDevice : MemoryDomain::kHost)));
        bindings_.push_back({memory_.back().get()});
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i)
      TRY(memory_[i]->Write(0, inputs[i].size(), SpanSource(inputs[i])));
    return {};
  }

  Result<Variant> Load(const Choices& choices) {
    Variant variant;
    const auto note = [&](const compiler::Plan& plan) {
      variant.kernels.clear();
      for (const compiler::Kernel& kernel : plan.kernels)
        variant.kernels.push_back(DigestOf(kernel.source)[0]);
      variant.counts = CountKernels(plan);
    };
    const auto keep_going = [&](uint32_t, uint32_t) { return Continue().has_value(); };
    variant.program = TRY(loader_.Load(artifact_, budget_, {choices, keep_going, note}));
    variant.plan = variant.program.Describe().plan;
    return variant;
  }

  // In microseconds.
  Result<double> RunOnce(const Variant& variant) {
    TRY(Continue());
    const auto start = Clock::now();
    const auto run = TRY(variant.program.executable->Submit(bindings_, vulkan::kNever)).run;
    while (true) {
      const EventStatus status = TRY(run->Wait(Clock::now() + kWaitSlice)).status;
      if (status == EventStatus::kComplete) return SecondsSince(start) * 1e6;
      if (status != EventStatus::kPending) return std::unexpected(run->Cause());
      TRY(Continue());
    }
  }

  // Of a first run. What another variant left in the outputs must not pass for this one's.
  Result<std::vector<Bytes>> Results(const Variant& variant) {
    const auto memory = std::span(memory_).last(outputs_.size());
    std::vector<Bytes> results;
    for (size_t i = 0; i < memory.size(); ++i) {
      results.emplace_back(outputs_[i].bytes);
      TRY(memory[i]->Write(0, outputs_[i].bytes, SpanSource(results[i])));
    }
    TRY(RunOnce(variant));
    for (size_t i = 0; i < memory.size(); ++i) {
      SpanSink sink(results[i]);
      TRY(memory[i]->Read(0, outputs_[i].bytes, sink));
    }
    return results;
  }

  bool AgreeWithWanted(const std::vector<Bytes>& results) const {
    const double tolerance = RoundingTolerance(graph_);
    for (size_t i = 0; i < results.size(); ++i) {
      const size_t count = ElementCount(outputs_[i].shape);
      if (!Agree(outputs_[i].dtype, count, results[i], wanted_[i], tolerance)) return false;
    }
    return true;
  }

  Result<> Repeat(const Variant& variant, Samples& samples) {
    // Variables that went on changing might overflow, and the other variant has had the caches.
    TRY(variant.program.executable->Reset());
    TRY(RunOnce(variant));
    samples.run_us.push_back(TRY(RunOnce(variant)));
    std::map<uint64_t, double> sums;
    for (const DispatchTiming& time : TRY(variant.program.executable->Profile(bindings_))) {
      const uint32_t kernel = variant.plan.dispatches[time.dispatch].kernel;
      sums[variant.kernels[kernel]] += static_cast<double>(time.duration_ns) / 1e3;
    }
    for (const auto& [kernel, us] : sums) samples.kernel_us[kernel].push_back(us);
    return {};
  }

  Loader& loader_;
  MemoryBudget& budget_;
  const ArtifactRef& artifact_;
  const TuneOptions& options_;
  const Clock::time_point start_ = Clock::now();

  std::mutex mutex_;
  bool is_stopped_ = false;

  Charge charge_;
  tosa::Graph graph_;
  std::vector<TensorInfo> outputs_;
  std::vector<std::unique_ptr<vulkan::Memory>> memory_;  // Of the inputs, then of the outputs.
  std::vector<vulkan::Binding> bindings_;
  Variant standing_;
  std::vector<Bytes> wanted_;
};

}  // namespace

Result<TuneReport> Tune(vulkan::Device& device, Loader& loader, MemoryBudget& budget,
                        const ArtifactRef& artifact, std::span<const std::span<const std::byte>> inputs,
                        const TuneOptions& options) {
  if (!std::isfinite(options.seconds) || options.seconds < 0)
    return Fail(ErrorCode::kInvalidArgument, "tuning takes zero or more seconds, not {}", options.seconds);
  const TuningStore& store = loader.store();
  TRY(store.Prepare());
  const Choices standing = store.Read();
  DeviceTestbed testbed(loader, budget, artifact, options);
  TRY(testbed.Start(device, inputs, standing));
  Findings findings = TRY(Search(testbed, standing, options.seconds));
  TRY(testbed.Continue());
  if (!findings.winners.empty()) TRY(store.Add(findings.winners));
  findings.report.store = store.path().string();
  return findings.report;
}

}  // namespace tosavk::backend
