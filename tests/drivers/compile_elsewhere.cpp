// compile_elsewhere RECORD [--validate] GRAPH...: gives each graph's kernels to a driver, and runs none, so
// all fast paths are trusted. The device must match its RECORD in tests/compiler/devices.h. A GRAPH is a
// .tosa file or a line of bench/costs/shapes.txt. Prints lines of JSON: the device, then each distinct kernel
// with the driver's statistics.
#include <fmt/ranges.h>

#include <ranges>
#include <set>

#include "backend/model.h"
#include "base/result.h"
#include "bench/costs/costs.h"
#include "bench/must.h"
#include "compiler/cost/model.h"
#include "tests/compiler/devices.h"
#include "tests/drivers/statistics.h"
#include "tosavk/model_file.h"
#include "vulkan/runtime.h"

using namespace tosavk;
using bench::Must;

// A model with dynamic sizes packs a weight even where the cost model would not, so that is compiled too.
static std::vector<compiler::Plan> PlansOf(const compiler::Probe& probe, const compiler::DeviceCaps& caps) {
  std::vector plans = {Must(Compile(probe.graph(), caps))};
  std::vector<compiler::KernelConfig> packed = Candidates(probe.workload(), caps);
  std::erase_if(packed, [](const compiler::KernelConfig& config) {
    const auto* tiling = std::get_if<compiler::Tiling>(&config);
    return !tiling || !tiling->IsPacked();
  });
  const auto cycles = [&](const auto& config) { return EstimateCycles(probe.workload(), config, caps); };
  if (!packed.empty()) plans.push_back(Must(probe.PlanWith(std::ranges::min(packed, {}, cycles))));
  return plans;
}

static std::vector<compiler::Plan> PlansOf(const std::string& name, const compiler::DeviceCaps& caps) {
  if (!name.ends_with(".tosa")) return PlansOf(Must(compiler::Probe::Parse(name, caps)), caps);
  // As a model, so that the weights of a split one are constants.
  const Model model = Must(Model::Open(name));
  return {Must(Compile(Must(backend::ReadArtifact(model.artifact(), {})), caps))};
}

// With the rates and the layouts of its record, since a shim cannot run what finds them out.
static compiler::DeviceCaps Completed(const compiler::DeviceCaps& caps, const std::string& name) {
  for (auto [own_name, record] : zoo::MesaDevices()) {
    record.max_storage_buffers = caps.max_storage_buffers;
    record.max_storage_range = caps.max_storage_range;
    record.max_allocation_bytes = caps.max_allocation_bytes;
    if (own_name == name && zoo::Measured(name, WithoutLaneOrders(caps)).caps == WithoutLaneOrders(record))
      return record;
  }
  throw std::runtime_error(Format("the device is not as the record {} says", name));
}

static void CompileAll(const std::string& record, std::span<char*> names) {
  const bool validate = !names.empty() && names[0] == std::string_view("--validate");
  const auto report = [](std::string_view message) { fmt::print("{{\"fault\": {:?}}}\n", message); };
  const auto no_measuring = [] { return compiler::kHopperRates; };
  const auto device =
      Must(vulkan::OpenDevice({.validation = validate, .on_validation_message = report}, {},
                              {.wrap_loader = test::CaptureStatistics, .measure = no_measuring}));
  const compiler::DeviceCaps caps = Completed(device->Caps(), record);
  fmt::print("{{\"device\": {:?}}}\n", device->Description().name);

  std::set<std::string> seen;
  // Else RADV takes a new block for each, and its shim crashes at about the 500th.
  std::vector<std::unique_ptr<vulkan::Executable>> kept;
  for (const std::string name : names.subspan(validate ? 1 : 0)) {
    const std::vector<compiler::Plan> plans = PlansOf(name, caps);
    for (const compiler::Kernel& kernel :
         plans | std::views::transform(&compiler::Plan::kernels) | std::views::join) {
      if (!seen.insert(kernel.source).second) continue;
      const auto start = vulkan::Clock::now();
      kept.push_back(Must(device->Prepare({.kernels = {kernel}}, {})));
      const std::chrono::duration<double> took = vulkan::Clock::now() - start;
      fmt::print(
          "{{\"graph\": {:?}, \"family\": {:?}, \"matrix\": {}, \"lane_order\": {}, \"seconds\": {:.3f}, "
          "\"statistics\": {}}}\n",
          name, kernel.family, kernel.matrix_units, kernel.lane_order, took.count(), test::LastStatistics());
      std::fflush(stdout);  // In case the next one crashes the driver.
    }
  }
}

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("name a record");
  CompileAll(argv[1], {argv + 2, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
