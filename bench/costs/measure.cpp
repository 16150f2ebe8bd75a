#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <istream>
#include <random>
#include <thread>

#include "base/result.h"
#include "bench/costs/costs.h"
#include "compiler/cost/model.h"
#include "compiler/ir/print.h"
#include "vulkan/runtime.h"

namespace tosavk::compiler {
namespace {

// A submission repeats a kernel for about so long, which leaves the wait for it a small part.
constexpr double kCyclesPerSubmission = 1.2e6, kFewestCopies = 2, kMostCopies = 100;
constexpr auto kTimePerShape = std::chrono::milliseconds(80);
constexpr size_t kShapesAtOnce = 6;

// Runs the plan `copies` times in a row, each after the last has ended.
void Repeat(Plan& plan, uint32_t copies) {
  std::vector<Dispatch>& dispatches = plan.run.dispatches;
  std::vector<Dispatch> once = dispatches;
  once[0].barrier = true;
  for (uint32_t copy = 1; copy < copies; ++copy)
    dispatches.insert(dispatches.end(), once.begin(), once.end());
}

// The others are drawn from products and attention within twice the best estimate, and from all of any other
// family.
std::vector<KernelConfig> Select(const Workload& workload, const DeviceCaps& caps, size_t best,
                                 size_t others) {
  std::vector<KernelConfig> configs = Candidates(workload, caps);
  const auto estimate = [&](const KernelConfig& config) { return EstimateCycles(workload, config, caps); };
  const bool is_product = std::holds_alternative<ProductWorkload>(workload) ||
                          std::holds_alternative<AttentionWorkload>(workload);
  // A rule of thumb stays first.
  std::ranges::stable_sort(configs.begin() + (is_product ? 0 : 1), configs.end(), {}, estimate);
  best = std::min(best, configs.size());
  if (is_product) {
    const auto near =
        std::ranges::upper_bound(configs, 2 * estimate(configs[0]), {}, estimate) - configs.begin();
    configs.resize(std::max<size_t>(best, near));
  }
  std::shuffle(configs.begin() + static_cast<ptrdiff_t>(best), configs.end(), std::mt19937(configs.size()));
  configs.resize(std::min(configs.size(), best + others));
  return configs;
}

// The least of several turns each, which start only once the device has reached its working clock.
Result<std::vector<double>> Microseconds(const std::vector<std::unique_ptr<vulkan::Executable>>& executables,
                                         std::span<const vulkan::Binding> bindings) {
  std::vector<double> times(executables.size(), INFINITY);
  const auto end = vulkan::Clock::now() + kTimePerShape;
  for (int round = 0; round < 3 || vulkan::Clock::now() < end; ++round) {
    for (size_t i = 0; i < executables.size(); ++i) {
      const auto start = vulkan::Clock::now();
      const auto run = TRY(executables[i]->Submit(bindings, vulkan::kNever)).run;
      TRY(run->Wait(vulkan::kNever));
      times[i] =
          std::min(times[i], std::chrono::duration<double, std::micro>(vulkan::Clock::now() - start).count());
    }
  }
  return times;
}

// A shape, with an executable for each of its configs.
struct Sweep {
  std::string line;
  Probe probe;
  std::vector<KernelConfig> configs;
  uint32_t copies;
  std::vector<Result<std::unique_ptr<vulkan::Executable>>> prepared;
};

Result<Sweep> PlanSweep(const std::string& line, const DeviceCaps& caps, size_t best, size_t others) {
  Sweep sweep{line, TRY(Probe::Parse(line, caps))};
  sweep.configs = Select(sweep.probe.workload(), caps, best, others);
  sweep.copies = static_cast<uint32_t>(
      std::clamp(kCyclesPerSubmission / EstimateCycles(sweep.probe.workload(), sweep.configs[0], caps),
                 kFewestCopies, kMostCopies));
  sweep.prepared.resize(sweep.configs.size());
  return sweep;
}

// On all cores, since the driver's compiler takes longer than the timing.
void Prepare(vulkan::Device& device, std::vector<Sweep>& sweeps) {
  std::vector<std::pair<Sweep*, size_t>> jobs;
  for (Sweep& sweep : sweeps) {
    for (size_t i = 0; i < sweep.configs.size(); ++i) jobs.emplace_back(&sweep, i);
  }
  const auto prepare = [&](const Sweep& sweep, size_t i) -> Result<std::unique_ptr<vulkan::Executable>> {
    Plan plan = TRY(sweep.probe.PlanWith(sweep.configs[i]));
    Repeat(plan, sweep.copies);
    return device.Prepare(std::move(plan), {});
  };
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads(std::thread::hardware_concurrency());
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t i = next++; i < jobs.size(); i = next++)
        jobs[i].first->prepared[jobs[i].second] = prepare(*jobs[i].first, jobs[i].second);
    });
  }
}

Result<> Time(vulkan::Device& device, Sweep& sweep) {
  const tosa::Graph& graph = sweep.probe.graph();
  const DType type = graph.values[graph.blocks[0].inputs[0]].type;
  const Plan first = TRY(sweep.probe.PlanWith(sweep.configs[0]));
  std::vector<std::unique_ptr<vulkan::Memory>> memory;
  std::vector<vulkan::Binding> bindings;
  for (const Buffer& buffer : first.buffers) {
    if (buffer.role > Buffer::Role::kOutput) break;
    memory.push_back(TRY(device.Allocate(buffer.bytes, 256, MemoryDomain::kDevice)));
    bindings.push_back({memory.back().get()});
    if (buffer.role == Buffer::Role::kInput)
      TRY(memory.back()->Write(0, buffer.bytes, SpanSource(Noise(type, buffer.bytes))));
  }
  std::vector<std::unique_ptr<vulkan::Executable>> executables;
  for (auto& executable : sweep.prepared) {
    executables.push_back(TRY(std::move(executable)));
    TRY(executables.back()->Initialize());
  }
  const std::vector<double> times = TRY(Microseconds(executables, bindings));
  for (size_t i = 0; i < times.size(); ++i)
    fmt::print("{},{},{:.2f}\n", sweep.line, Print(sweep.configs[i]), times[i] / sweep.copies);
  std::fflush(stdout);
  return {};
}

}  // namespace

Result<> Measure(std::istream& shapes, size_t best, size_t others) {
  const auto device = TRY(vulkan::OpenDevice({.allow_software = true}, {}));
  while (shapes) {
    std::vector<Sweep> sweeps;
    for (std::string line; sweeps.size() < kShapesAtOnce && std::getline(shapes, line);)
      sweeps.push_back(TRY(PlanSweep(line, device->Caps(), best, others)));
    Prepare(*device, sweeps);
    for (Sweep& sweep : sweeps) TRY(Time(*device, sweep));
  }
  return {};
}

}  // namespace tosavk::compiler
