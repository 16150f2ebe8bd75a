// Times products and attention inside whole models. There the weights come from memory and the activations
// from a cache, which a kernel that is repeated alone does not show. Each variant of a model has the next
// config of every one.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>

#include "base/parallel.h"
#include "base/result.h"
#include "bench/costs/costs.h"
#include "bench/costs/timing.h"
#include "bench/files.h"
#include "compiler/cost/model.h"
#include "compiler/ir/print.h"
#include "tosa/reader.h"

namespace tosavk::compiler {
namespace {

constexpr auto kWarmUp = std::chrono::milliseconds(600), kBeforeProfile = std::chrono::milliseconds(15);
constexpr int kRepeats = 4;
constexpr double kTimestampMicroseconds = 0.95;  // What one adds to a dispatch.

using ConfigsByShape = std::map<std::string, std::vector<KernelConfig>>;

struct Product {
  std::string shape;  // As WriteWorkload gives it.
  std::string sizes;  // As a dispatch's label has them.
  KernelConfig config;
};

struct Variant {
  std::vector<Product> products;  // In the program's order.
  std::vector<Dispatch> dispatches;
  std::vector<std::string> families;  // Of the kernels.
  std::unique_ptr<vulkan::Executable> executable;
  std::vector<double> microseconds;  // The least so far, for each dispatch.
};

Result<ConfigsByShape> Survey(const tosa::Graph& graph, const DeviceCaps& caps, size_t best, size_t others) {
  ConfigsByShape configs;
  const auto note = [&](const Workload& workload, const DeviceCaps&, const KernelConfig& chosen) {
    if (const std::string shape = WriteWorkload(workload); !shape.empty()) {
      const auto [entry, added] = configs.try_emplace(shape);
      if (added) entry->second = Select(workload, caps, best, others);
      if (!std::ranges::contains(entry->second, chosen)) entry->second.back() = chosen;
    }
    return chosen;
  };
  TRY(Compile(graph, caps, {.verify = false, .choose = note}));
  return configs;
}

Result<Variant> Prepare(vulkan::Device& device, const tosa::Graph& graph, const ConfigsByShape& configs,
                        size_t index) {
  Variant variant;
  const auto choose = [&](const Workload& workload, const DeviceCaps&, const KernelConfig& chosen) {
    const auto found = configs.find(WriteWorkload(workload));
    if (found == configs.end()) return chosen;
    const auto* product = std::get_if<ProductWorkload>(&workload);
    const FixedContraction& shape = product ? product->shape : std::get<AttentionWorkload>(workload).scores;
    variant.products.push_back(
        {found->first, Format("x{}x{}x", shape.m, shape.n), found->second[index % found->second.size()]});
    return variant.products.back().config;
  };
  Plan plan = TRY(Compile(graph, device.Caps(), {.verify = false, .choose = choose}));
  variant.dispatches = plan.run.dispatches;
  for (const Kernel& kernel : plan.kernels) variant.families.push_back(kernel.family);
  variant.microseconds.assign(variant.dispatches.size(), INFINITY);
  variant.executable = TRY(device.Prepare(std::move(plan), {}));
  return variant;
}

// A profile leaves the device idle for long enough to lower its clock, so plain runs come before each.
Result<> KeepBusy(Variant& variant, std::span<const vulkan::Binding> bindings, vulkan::Clock::duration time) {
  for (const auto end = vulkan::Clock::now() + time; vulkan::Clock::now() < end;) {
    const auto run = TRY(variant.executable->Submit(bindings, vulkan::kNever)).run;
    TRY(run->Wait(vulkan::kNever));
  }
  return {};
}

Result<> Time(Variant& variant, std::span<const vulkan::Binding> bindings) {
  TRY(KeepBusy(variant, bindings, kBeforeProfile));
  for (const DispatchTiming& time : TRY(variant.executable->Profile(bindings))) {
    double& least = variant.microseconds.at(time.dispatch);
    least = std::min(least, static_cast<double>(time.duration_ns) / 1e3 - kTimestampMicroseconds);
  }
  return {};
}

// A product's time includes the kernel that adds up its splits. It has none if that kernel has other work.
void PrintTimes(Variant& variant) {
  std::map<std::string, std::vector<double>> times;
  const auto end = variant.dispatches.end();
  const auto time_of = [&](auto at) { return variant.microseconds[at - variant.dispatches.begin()]; };
  for (const Product& product : variant.products) {
    const std::string config = Print(product.config);
    auto at = std::ranges::find_if(variant.dispatches, [&](const Dispatch& dispatch) {
      return dispatch.label.contains(product.sizes) && dispatch.label.ends_with(config);
    });
    if (at == end) continue;
    double time = 0;
    do {
      at->label.clear();  // It is taken.
      time += time_of(at);
    } while (++at != end && at->first_group != 0);
    if (SplitsOf(product.config) > 1) {
      if (at == end || variant.families[at->kernel] != "split-k") continue;
      time += time_of(at);
    }
    times[product.shape + "," + config].push_back(time);
  }
  for (auto& [name, each] : times) {
    std::ranges::sort(each);
    fmt::print("{},{:.2f}\n", name, each[each.size() / 2]);
  }
}

Result<> SampleModel(vulkan::Device& device, const std::string& path, size_t best, size_t others) {
  const tosa::Graph graph = TRY(tosa::Read(tosa::Share(bench::ReadFile(path))));
  const ConfigsByShape configs = TRY(Survey(graph, device.Caps(), best, others));
  std::vector<Result<Variant>> variants(best + others);
  InParallel(variants.size(), [&](size_t i) { variants[i] = Prepare(device, graph, configs, i); });
  const Slots slots = TRY(FillSlots(device, graph));
  for (Result<Variant>& variant : variants) {
    if (!variant) return std::unexpected(variant.error());
    TRY(variant->executable->Initialize());
  }
  TRY(KeepBusy(*variants[0], slots.bindings, kWarmUp));
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    for (Result<Variant>& variant : variants) TRY(Time(*variant, slots.bindings));
  }
  for (Result<Variant>& variant : variants) PrintTimes(*variant);
  std::fflush(stdout);
  return {};
}

}  // namespace

Result<> Sample(std::span<const std::string> models, size_t best, size_t others) {
  const auto device = TRY(vulkan::OpenDevice({.allow_software = true}, {}));
  for (const std::string& path : models) TRY(SampleModel(*device, path, best, others));
  return {};
}

}  // namespace tosavk::compiler
