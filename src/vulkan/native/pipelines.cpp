#include "vulkan/native/pipelines.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "base/parallel.h"
#include "vulkan/glsl.h"
#include "vulkan/native/pipeline_cache.h"

namespace tosavk::vulkan {
namespace {

using compiler::Kernel;

// Each holds a compiler of the driver's, which takes some 25 MB.
constexpr uint32_t kMaxThreads = 32;

Result<Layout> CreateLayout(Gpu& gpu, uint32_t bindings) {
  Layout layout;
  if (bindings) {
    std::vector<vk::DescriptorSetLayoutBinding> list;
    for (uint32_t i = 0; i < bindings; ++i) {
      list.push_back({i, vk::DescriptorType::eStorageBuffer, 1, vk::ShaderStageFlagBits::eCompute});
    }
    layout.set = TRY(gpu.Check(gpu.device().createDescriptorSetLayoutUnique(
                                   {.bindingCount = bindings, .pBindings = list.data()}, nullptr, gpu.api()),
                               "creating a descriptor set layout"));
  }
  const vk::PushConstantRange constants{vk::ShaderStageFlagBits::eCompute, 0,
                                        sizeof(compiler::PushConstants)};
  const vk::PipelineLayoutCreateInfo info{.setLayoutCount = bindings ? 1u : 0u,
                                          .pSetLayouts = &*layout.set,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &constants};
  layout.pipeline = TRY(gpu.Check(gpu.device().createPipelineLayoutUnique(info, nullptr, gpu.api()),
                                  "creating a pipeline layout"));
  return layout;
}

Result<Owned<vk::Pipeline>> CreatePipeline(Gpu& gpu, const Kernel& kernel, const Layout& layout,
                                           std::span<const uint32_t> spirv, vk::PipelineCache cache) {
  const auto refusal = [&](vk::Result result) {
    auto failure = Failure(gpu.Note(result), Format("compiling a {} kernel", kernel.family));
    if (failure.error().code != ErrorCode::kExternal) return failure;
    return Fail(ErrorCode::kUnsupported, "{}", failure.error().message);
  };
  const auto module = gpu.device().createShaderModuleUnique(
      {.codeSize = spirv.size_bytes(), .pCode = spirv.data()}, nullptr, gpu.api());
  if (module.result != vk::Result::eSuccess) return refusal(module.result);

  vk::ComputePipelineCreateInfo info{
      .stage = {.stage = vk::ShaderStageFlagBits::eCompute, .module = *module.value, .pName = "main"},
      .layout = *layout.pipeline};
  vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo size{.requiredSubgroupSize = kernel.subgroup_size};
  if (kernel.subgroup_size) {
    info.stage.flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups;
    if (gpu.adapter().requires_subgroup_size) Link(info.stage, size);
  }
  auto pipeline = gpu.device().createComputePipelineUnique(cache, info, nullptr, gpu.api());
  if (pipeline.result != vk::Result::eSuccess) return refusal(pipeline.result);
  // Some drivers report success and give nothing.
  if (!pipeline.value) return refusal(vk::Result::eErrorUnknown);
  return std::move(pipeline.value);
}

// All that a pipeline depends on. Addresses decide robust access, which is compiled into it.
std::string KeyOf(const Gpu& gpu, const Kernel& kernel) {
  return Format("{}\n{}\n{} {} {} {}\n{}", gpu.adapter().identity, GlslVersion(),
                gpu.adapter().caps.addresses, kernel.spirv_minor, kernel.subgroup_size, kernel.bindings,
                kernel.source);
}

struct Built {
  Owned<vk::Pipeline> pipeline;
  bool from_cache = false;
};

Result<Built> Build(Gpu& gpu, const Kernel& kernel, const Layout& layout, const PipelineOptions& options) {
  if (!options.cache) {
    const auto spirv = TRY(CompileGlsl(kernel, options.validate));
    return Built{TRY(CreatePipeline(gpu, kernel, layout, spirv, nullptr))};
  }
  const auto open = [&](std::span<const std::byte> data) {
    return gpu.Check(gpu.device().createPipelineCacheUnique(
                         {.initialDataSize = data.size(), .pInitialData = data.data()}, nullptr, gpu.api()),
                     "creating a pipeline cache");
  };
  const std::string key = KeyOf(gpu, kernel);
  if (const std::optional<CachedKernel> hit = options.cache->Find(key)) {
    if (const auto cache = open(hit->pipeline)) {
      auto pipeline = CreatePipeline(gpu, kernel, layout, hit->spirv, **cache);
      if (pipeline) return Built{std::move(*pipeline), true};
    }
  }

  CachedKernel entry{.spirv = TRY(CompileGlsl(kernel, options.validate))};
  const auto cache = TRY(open({}));
  Built built{TRY(CreatePipeline(gpu, kernel, layout, entry.spirv, *cache))};
  const auto data = gpu.device().getPipelineCacheData(*cache, gpu.api());
  if (gpu.Note(data.result) == vk::Result::eSuccess) {
    const auto bytes = std::as_bytes(std::span(data.value));
    // Once NVIDIA's driver has a cache of its own on disk, it adds that cache's dictionary of 2 MiB to each.
    constexpr size_t kMostBytes = 1 << 20;
    if (bytes.size() <= kMostBytes) entry.pipeline.assign(bytes.begin(), bytes.end());
    options.cache->Store(key, entry);
  }
  return built;
}

struct Found {
  std::shared_ptr<const Pipeline> pipeline;
  bool from_cache = false;
};

Result<Found> FindOrBuild(Gpu& gpu, const Kernel& kernel, const std::shared_ptr<const Layout>& layout,
                          const PipelineOptions& options) {
  const Digest key = DigestOf(KeyOf(gpu, kernel));
  if (auto held = options.shared ? options.shared->Find(key) : nullptr) return Found{std::move(held), true};
  Built built = TRY(Build(gpu, kernel, *layout, options));
  auto pipeline = std::make_shared<const Pipeline>(layout, std::move(built.pipeline));
  if (options.shared) options.shared->Add(key, pipeline);
  return Found{std::move(pipeline), built.from_cache};
}

}  // namespace

Pipelines::~Pipelines() {
  by_kernel.clear();
  if (shared) shared->Trim();
}

Result<Pipelines> CreatePipelines(Gpu& gpu, std::span<const Kernel> kernels, const PipelineOptions& options) {
  const auto total = static_cast<uint32_t>(kernels.size());
  Pipelines pipelines(options.shared);
  pipelines.by_kernel.resize(total);
  for (const Kernel& kernel : kernels) {
    if (pipelines.layouts.contains(kernel.bindings)) continue;
    pipelines.layouts.emplace(kernel.bindings,
                              std::make_shared<const Layout>(TRY(CreateLayout(gpu, kernel.bindings))));
  }

  std::mutex mutex;
  uint32_t done = 0;
  std::optional<Error> error;
  const auto build = [&](size_t i) {
    if (const std::lock_guard lock(mutex); error) return;
    Result<Found> built = FindOrBuild(gpu, kernels[i], pipelines.layouts.at(kernels[i].bindings), options);
    const std::lock_guard lock(mutex);
    if (!built) error = std::move(built.error());
    if (error) return;
    pipelines.by_kernel[i] = std::move(built->pipeline);
    pipelines.from_cache += built->from_cache;
    if (options.on_progress && !options.on_progress(++done, total))
      error = Error{ErrorCode::kDeadlineExpired, "the load was stopped"};
  };
  // The longest first, so that none starts when the other threads are about to run out of work.
  auto order = std::views::iota(size_t{0}, kernels.size()) | std::ranges::to<std::vector>();
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return kernels[i].source.size(); });
  InParallel(total, [&](size_t next) { build(order[next]); }, kMaxThreads);

  if (options.cache && pipelines.from_cache < total) options.cache->Trim();
  if (error) return std::unexpected(std::move(*error));
  return pipelines;
}

}  // namespace tosavk::vulkan
