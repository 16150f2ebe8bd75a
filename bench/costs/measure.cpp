#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <future>
#include <istream>

#include "base/parallel.h"
#include "base/result.h"
#include "bench/costs/costs.h"
#include "bench/costs/timing.h"
#include "compiler/cost/model.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {
namespace {

// A submission repeats a kernel for about so long, which leaves the wait for it a small part.
constexpr double kCyclesPerSubmission = 1.2e6, kFewestCopies = 2, kMostCopies = 100;
constexpr size_t kShapesAtOnce = 10;
constexpr auto kLeastTime = std::chrono::milliseconds(1500);  // For those.

// Runs the plan `copies` times in a row, each after the last has ended.
void Repeat(Plan& plan, uint32_t copies) {
  std::vector<Dispatch>& dispatches = plan.run.dispatches;
  std::vector<Dispatch> once = dispatches;
  once[0].barrier = true;
  for (uint32_t copy = 1; copy < copies; ++copy)
    dispatches.insert(dispatches.end(), once.begin(), once.end());
}

// A shape, with an executable for each of its configs.
struct Sweep {
  std::string line;
  Probe probe;
  std::vector<KernelConfig> configs;
  uint32_t copies = 0;
  std::vector<Result<std::unique_ptr<vulkan::Executable>>> executables;
  Slots slots;
  std::vector<double> microseconds;  // The least so far.
};
using Sweeps = std::vector<Result<Sweep>>;

Result<Sweep> PlanSweep(const std::string& line, const DeviceCaps& caps, size_t best, size_t others) {
  Sweep sweep{line, TRY(Probe::Parse(line, caps))};
  sweep.configs = Select(sweep.probe.workload(), caps, best, others);
  const double cycles = EstimateCycles(sweep.probe.workload(), sweep.configs[0], caps);
  sweep.copies = static_cast<uint32_t>(std::clamp(kCyclesPerSubmission / cycles, kFewestCopies, kMostCopies));
  sweep.executables.resize(sweep.configs.size());
  sweep.microseconds.assign(sweep.configs.size(), INFINITY);
  return sweep;
}

Result<std::unique_ptr<vulkan::Executable>> Prepare(vulkan::Device& device, const Sweep& sweep,
                                                    size_t config) {
  Plan plan = TRY(sweep.probe.PlanWith(sweep.configs[config]));
  Repeat(plan, sweep.copies);
  return device.Prepare(std::move(plan), {});
}

Sweeps PrepareNext(vulkan::Device& device, std::istream& shapes, size_t best, size_t others) {
  std::vector<std::string> lines;
  for (std::string line; lines.size() < kShapesAtOnce && std::getline(shapes, line);) lines.push_back(line);
  Sweeps sweeps(lines.size());
  const size_t threads = std::max(std::thread::hardware_concurrency(), 2U) - 1;  // One core times.
  InParallel(
      lines.size(), [&](size_t i) { sweeps[i] = PlanSweep(lines[i], device.Caps(), best, others); }, threads);
  const auto prepare = [&](size_t job) {
    Result<Sweep>& sweep = sweeps[job % lines.size()];
    const size_t config = job / lines.size();
    if (sweep && config < sweep->configs.size()) sweep->executables[config] = Prepare(device, *sweep, config);
  };
  InParallel(lines.size() * (best + others), prepare, threads);
  return sweeps;
}

Result<> Load(vulkan::Device& device, Sweep& sweep) {
  sweep.slots = TRY(FillSlots(device, sweep.probe.graph()));
  for (const auto& executable : sweep.executables) {
    if (!executable) return std::unexpected(executable.error());
    TRY((*executable)->Initialize());
  }
  return {};
}

Result<> TimeEach(Sweep& sweep) {
  for (size_t i = 0; i < sweep.configs.size(); ++i) {
    const auto start = vulkan::Clock::now();
    const auto run = TRY((*sweep.executables[i])->Submit(sweep.slots.bindings, vulkan::kNever)).run;
    TRY(run->Wait(vulkan::kNever));
    const std::chrono::duration<double, std::micro> time = vulkan::Clock::now() - start;
    sweep.microseconds[i] = std::min(sweep.microseconds[i], time.count() / sweep.copies);
  }
  return {};
}

}  // namespace

// Some shapes are timed for as long as the next take to compile. An idle device would lower its clock, and
// need half a second to raise it again.
Result<> Measure(std::istream& shapes, size_t best, size_t others) {
  const auto device = TRY(vulkan::OpenDevice({.allow_software = true}, {}));
  for (Sweeps sweeps = PrepareNext(*device, shapes, best, others); !sweeps.empty();) {
    std::future<Sweeps> next =
        std::async(std::launch::async, [&] { return PrepareNext(*device, shapes, best, others); });
    for (Result<Sweep>& sweep : sweeps) {
      if (!sweep) return std::unexpected(sweep.error());
      TRY(Load(*device, *sweep));
    }
    const auto end = vulkan::Clock::now() + kLeastTime;
    while (vulkan::Clock::now() < end ||
           next.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      for (Result<Sweep>& sweep : sweeps) TRY(TimeEach(*sweep));
    }
    for (const Result<Sweep>& sweep : sweeps) {
      for (size_t i = 0; i < sweep->configs.size(); ++i)
        fmt::print("{},{},{:.2f}\n", sweep->line, Print(sweep->configs[i]), sweep->microseconds[i]);
    }
    std::fflush(stdout);
    sweeps = next.get();
  }
  return {};
}

}  // namespace tosavk::compiler
