// What timing kernels alone and inside models have in common.
#pragma once

#include "compiler/cost/workload.h"
#include "tosa/graph.h"
#include "vulkan/runtime.h"

namespace tosavk::compiler {

// The `best` configs by estimate, and so many `others`. Those are drawn from products and attention within
// twice the best estimate, and from all of any other family.
std::vector<KernelConfig> Select(const Workload& workload, const DeviceCaps& caps, size_t best,
                                 size_t others);

struct Slots {
  std::vector<std::unique_ptr<vulkan::Memory>> memory;
  std::vector<vulkan::Binding> bindings;
};

// Memory for a graph's outputs, and noise for its inputs.
Result<Slots> FillSlots(vulkan::Device& device, const tosa::Graph& graph);

}  // namespace tosavk::compiler
