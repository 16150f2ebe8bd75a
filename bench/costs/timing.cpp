#include "bench/costs/timing.h"

#include <algorithm>
#include <random>

#include "base/result.h"
#include "bench/costs/costs.h"
#include "compiler/cost/model.h"

namespace tosavk::compiler {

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

Result<Slots> FillSlots(vulkan::Device& device, const tosa::Graph& graph) {
  Slots filled;
  const tosa::Block& entry = graph.blocks[0];
  for (const auto* slots : {&entry.inputs, &entry.outputs}) {
    for (const tosa::ValueId id : *slots) {
      const DType type = graph.values[id].type;
      const uint64_t bytes = StorageBytes(type, tosa::Count(graph.values[id].shape).Pin());
      filled.memory.push_back(TRY(device.Allocate(bytes, 256, MemoryDomain::kDevice)));
      filled.bindings.push_back({filled.memory.back().get()});
      if (slots == &entry.inputs) TRY(filled.memory.back()->Write(0, bytes, SpanSource(Noise(type, bytes))));
    }
  }
  return filled;
}

}  // namespace tosavk::compiler
