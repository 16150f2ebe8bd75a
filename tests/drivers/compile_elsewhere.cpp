// compile_elsewhere [--validate] GRAPH...: gives each graph's kernels to a driver, and runs none, so all fast
// paths are trusted. A GRAPH is a .tosa file or a line of bench/costs/shapes.txt. Prints lines of JSON: the
// device, then each distinct kernel with the driver's statistics.
#include <fmt/ranges.h>

#include <set>

#include "backend/model.h"
#include "base/result.h"
#include "bench/costs/costs.h"
#include "bench/must.h"
#include "tests/compiler/devices.h"
#include "tests/drivers/statistics.h"
#include "tosavk/model_file.h"
#include "vulkan/runtime.h"

using namespace tosavk;
using bench::Must;

static std::vector<compiler::Kernel> KernelsOf(const std::string& name, const compiler::DeviceCaps& caps) {
  if (!name.ends_with(".tosa"))
    return Must(Compile(Must(compiler::Probe::Parse(name, caps)).graph(), caps)).kernels;
  // As a model, so that the weights of a split one are constants.
  const Model model = Must(Model::Open(name));
  return Must(Compile(Must(backend::ReadArtifact(model.artifact(), {})), caps)).kernels;
}

// With the rates and the layouts of the record in tests/compiler/devices.h that is the same. It has no name
// if none is.
static zoo::DeviceRecord RecordOf(const compiler::DeviceCaps& caps) {
  for (auto [name, record] : zoo::MesaDevices()) {
    record.max_storage_buffers = caps.max_storage_buffers;
    record.max_storage_range = caps.max_storage_range;
    record.max_allocation_bytes = caps.max_allocation_bytes;
    if (zoo::Measured(name, WithoutLaneOrders(caps)).caps == WithoutLaneOrders(record)) return {name, record};
  }
  return {"", caps};
}

static void CompileAll(std::span<char*> names) {
  const bool validate = !names.empty() && names[0] == std::string_view("--validate");
  const auto report = [](std::string_view message) { fmt::print("{{\"fault\": {:?}}}\n", message); };
  const auto no_measuring = [] { return compiler::kHopperRates; };
  const auto device =
      Must(vulkan::OpenDevice({.validation = validate, .on_validation_message = report}, {},
                              {.wrap_loader = test::CaptureStatistics, .measure = no_measuring}));
  const auto [record, caps] = RecordOf(device->Caps());
  fmt::print("{{\"device\": {:?}, \"record\": {:?}}}\n", device->Description().name, record);

  std::set<std::string> seen;
  // Else RADV takes a new block for each, and its shim crashes at about the 500th.
  std::vector<std::unique_ptr<vulkan::Executable>> kept;
  for (const std::string name : names.subspan(validate ? 1 : 0)) {
    for (const compiler::Kernel& kernel : KernelsOf(name, caps)) {
      if (!seen.insert(kernel.source).second) continue;
      const auto start = vulkan::Clock::now();
      kept.push_back(Must(device->Prepare({.kernels = {kernel}}, {})));
      const std::chrono::duration<double> took = vulkan::Clock::now() - start;
      fmt::print(
          "{{\"graph\": {:?}, \"family\": {:?}, \"matrix\": {}, \"seconds\": {:.3f}, \"statistics\": {}}}\n",
          name, kernel.family, kernel.matrix_units, took.count(), test::LastStatistics());
      std::fflush(stdout);  // In case the next one crashes the driver.
    }
  }
}

int main(int argc, char** argv) try {
  CompileAll({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
