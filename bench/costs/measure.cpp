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
constexpr double kCyclesPerSubmission = 4e6, kFewestCopies = 2, kMostCopies = 100;
constexpr auto kTimePerShape = std::chrono::milliseconds(150);

// Runs the plan `copies` times in a row, each after the last has ended.
void Repeat(Plan& plan, uint32_t copies) {
  std::vector<Dispatch>& dispatches = plan.run.dispatches;
  std::vector<Dispatch> once = dispatches;
  once[0].barrier = true;
  for (uint32_t copy = 1; copy < copies; ++copy)
    dispatches.insert(dispatches.end(), once.begin(), once.end());
}

// The others are drawn from tilings within twice the best estimate, and from all of any other family.
std::vector<KernelConfig> Select(const Workload& workload, const DeviceCaps& caps, size_t best,
                                 size_t others) {
  std::vector<KernelConfig> configs = Candidates(workload, caps);
  const auto estimate = [&](const KernelConfig& config) { return EstimateCycles(workload, config, caps); };
  const bool is_product = std::holds_alternative<ProductWorkload>(workload);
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

Result<> Sweep(vulkan::Device& device, const std::string& line, size_t best, size_t others) {
  const DeviceCaps& caps = device.Caps();
  const Probe probe = TRY(Probe::Parse(line, caps));
  const std::vector<KernelConfig> configs = Select(probe.workload(), caps, best, others);
  const Plan first = TRY(probe.PlanWith(configs[0]));
  const auto copies = static_cast<uint32_t>(std::clamp(
      kCyclesPerSubmission / EstimateCycles(probe.workload(), configs[0], caps), kFewestCopies, kMostCopies));
  const DType type = probe.graph().values[probe.graph().blocks[0].inputs[0]].type;

  std::vector<std::unique_ptr<vulkan::Memory>> memory;
  std::vector<vulkan::Binding> bindings;
  for (const Buffer& buffer : first.buffers) {
    if (buffer.role > Buffer::Role::kOutput) break;
    memory.push_back(TRY(device.Allocate(buffer.bytes, 256, MemoryDomain::kDevice)));
    bindings.push_back({memory.back().get()});
    if (buffer.role == Buffer::Role::kInput)
      TRY(memory.back()->Write(0, buffer.bytes, SpanSource(Noise(type, buffer.bytes))));
  }

  std::vector<Result<std::unique_ptr<vulkan::Executable>>> prepared(configs.size());
  std::atomic<size_t> next = 0;
  const auto prepare = [&](size_t i) -> Result<std::unique_ptr<vulkan::Executable>> {
    Plan plan = TRY(probe.PlanWith(configs[i]));
    Repeat(plan, copies);
    return device.Prepare(std::move(plan), {});
  };
  std::vector<std::jthread> threads(std::thread::hardware_concurrency());
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t i = next++; i < configs.size(); i = next++) prepared[i] = prepare(i);
    });
  }
  threads.clear();
  std::vector<std::unique_ptr<vulkan::Executable>> executables;
  for (auto& executable : prepared) {
    executables.push_back(TRY(std::move(executable)));
    TRY(executables.back()->Initialize());
  }
  const std::vector<double> times = TRY(Microseconds(executables, bindings));

  for (size_t i = 0; i < configs.size(); ++i)
    fmt::print("{},{},{:.2f}\n", line, Print(configs[i]), times[i] / copies);
  std::fflush(stdout);
  return {};
}

}  // namespace

Result<> Measure(std::istream& shapes, size_t best, size_t others) {
  const auto device = TRY(vulkan::OpenDevice({.allow_software = true}, {}));
  for (std::string line; std::getline(shapes, line);) TRY(Sweep(*device, line, best, others));
  return {};
}

}  // namespace tosavk::compiler
