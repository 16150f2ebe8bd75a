// From a plan's kernels to pipelines, in parallel and through the cache.
#pragma once

#include <map>
#include <vector>

#include "vulkan/cache.h"
#include "vulkan/native/gpu.h"

namespace tosavk::vulkan {

struct Layout {
  Owned<vk::DescriptorSetLayout> set;  // Null if the kernel has no bindings.
  Owned<vk::PipelineLayout> pipeline;
};

struct Pipelines {
  std::map<uint32_t, Layout> layouts;        // By the number of bindings.
  std::vector<Owned<vk::Pipeline>> handles;  // By kernel. None is null.
  uint32_t from_cache = 0;
};

struct PipelineOptions {
  const KernelCache* cache = nullptr;
  bool validate = false;
  std::function<bool(uint32_t done, uint32_t total)> on_progress;
};

// kUnsupported means that the driver refused a kernel.
Result<Pipelines> CreatePipelines(Gpu& gpu, std::span<const compiler::Kernel> kernels,
                                  const PipelineOptions& options);

}  // namespace tosavk::vulkan
