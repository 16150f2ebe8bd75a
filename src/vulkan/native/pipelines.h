// From a plan's kernels to pipelines, in parallel and through the caches in memory and on disk.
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

struct Pipeline {
  // The one that it was made with, which must outlive it. Any other with as many bindings is compatible.
  std::shared_ptr<const Layout> layout;
  Owned<vk::Pipeline> handle;
};

// Those of one program.
struct Pipelines {
  explicit Pipelines(std::shared_ptr<PipelineCache> cache) : shared(std::move(cache)) {}
  Pipelines(Pipelines&&) = default;
  ~Pipelines();

  std::shared_ptr<PipelineCache> shared;                      // May be null.
  std::map<uint32_t, std::shared_ptr<const Layout>> layouts;  // By the number of bindings.
  std::vector<std::shared_ptr<const Pipeline>> by_kernel;     // None is null.
  uint32_t from_cache = 0;                                    // Either one.
};

struct PipelineOptions {
  const KernelCache* cache = nullptr;
  std::shared_ptr<PipelineCache> shared;
  bool validate = false;
  std::function<bool(uint32_t done, uint32_t total)> on_progress;
};

// kUnsupported means that the driver refused a kernel.
Result<Pipelines> CreatePipelines(Gpu& gpu, std::span<const compiler::Kernel> kernels,
                                  const PipelineOptions& options);

}  // namespace tosavk::vulkan
