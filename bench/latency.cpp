// bench_latency [--json]: one empty dispatch through Vulkan alone, from submit to fence, beside a tiny
// graph through tosavk on the same device. Also the host's cost of Submit for a short and a long graph.
// Medians in microseconds, from rounds that take turns. TOSAVK_DEVICE chooses the device.
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <utility>

#include "must.h"
#include "tosa/builder.h"
#include "tosa/target.h"
#include "tosa/writer.h"
#include "tosavk/backend.h"
#include "vulkan/choice.h"
#include "vulkan/glsl.h"

namespace tosavk {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;
using bench::Must;

void Must(VkResult result) {
  if (result != VK_SUCCESS) throw std::runtime_error("a Vulkan call gave " + std::to_string(result));
}

const char* Variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

double Since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

#define CALL(name) reinterpret_cast<PFN_##name>(lookup_(instance_, #name))

// Shares no code with the Vulkan layer, so that it cannot share its overheads. Its objects last as long
// as the process.
class Bare {
 public:
  explicit Bare(const DeviceIdentity& identity) {
    void* loader = dlopen(Variable("TOSAVK_VULKAN_LOADER", "libvulkan.so.1"), RTLD_NOW);
    if (!loader) throw std::runtime_error(dlerror());
    lookup_ = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"));
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                        .apiVersion = VK_API_VERSION_1_1};
    const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                    .pApplicationInfo = &application};
    Must(CALL(vkCreateInstance)(&info, nullptr, &instance_));
    Record(OpenDevice(identity));
    reset_ = CALL(vkResetFences), submit_ = CALL(vkQueueSubmit);
    poll_ = CALL(vkGetFenceStatus), wait_ = CALL(vkWaitForFences);
  }

  void Run(bool spin) const {
    const VkSubmitInfo info{
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands_};
    Must(reset_(device_, 1, &fence_));
    Must(submit_(queue_, 1, &info, fence_));
    VkResult status = spin ? VK_NOT_READY : wait_(device_, 1, &fence_, VK_TRUE, UINT64_MAX);
    while (status == VK_NOT_READY) status = poll_(device_, fence_);
    Must(status);
  }

 private:
  // Gives the queue's family.
  uint32_t OpenDevice(const DeviceIdentity& identity) {
    VkPhysicalDevice devices[64];
    uint32_t count = std::size(devices);
    Must(CALL(vkEnumeratePhysicalDevices)(instance_, &count, devices));
    const auto* chosen = std::find_if(devices, devices + count, [&](VkPhysicalDevice device) {
      VkPhysicalDeviceIDProperties id{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
      VkPhysicalDeviceProperties2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &id};
      CALL(vkGetPhysicalDeviceProperties2)(device, &all);
      return std::ranges::equal(id.deviceUUID, identity.uuid);
    });
    if (chosen == devices + count) throw std::runtime_error("Vulkan alone does not list the device");

    VkQueueFamilyProperties families[64];
    uint32_t family_count = std::size(families);
    CALL(vkGetPhysicalDeviceQueueFamilyProperties)(*chosen, &family_count, families);
    std::vector<vulkan::QueueFamily> offered;
    for (const VkQueueFamilyProperties& each : std::span(families, family_count))
      offered.push_back({each.queueFlags, each.timestampValidBits});
    const uint32_t family = vulkan::ChooseQueueFamily(offered).value();
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{
        VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, family, 1, &priority};
    const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue};
    Must(CALL(vkCreateDevice)(*chosen, &info, nullptr, &device_));
    CALL(vkGetDeviceQueue)(device_, family, 0, &queue_);
    return family;
  }

  VkPipeline EmptyPipeline() const {
    const auto spirv = Must(vulkan::CompileGlsl({.source = "#version 450\nvoid main() {}"}, false));
    const VkShaderModuleCreateInfo module{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
                                          spirv.size() * 4, spirv.data()};
    const VkPipelineLayoutCreateInfo layout{VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO};
    VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                     .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                               .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                               .pName = "main"}};
    Must(CALL(vkCreateShaderModule)(device_, &module, nullptr, &info.stage.module));
    Must(CALL(vkCreatePipelineLayout)(device_, &layout, nullptr, &info.layout));
    VkPipeline pipeline;
    Must(CALL(vkCreateComputePipelines)(device_, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline));
    return pipeline;
  }

  void Record(uint32_t family) {
    const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                       .queueFamilyIndex = family};
    VkCommandBufferAllocateInfo buffer{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                       .commandBufferCount = 1};
    const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    const VkFenceCreateInfo fence{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    Must(CALL(vkCreateCommandPool)(device_, &pool, nullptr, &buffer.commandPool));
    Must(CALL(vkAllocateCommandBuffers)(device_, &buffer, &commands_));
    Must(CALL(vkBeginCommandBuffer)(commands_, &begin));
    CALL(vkCmdBindPipeline)(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, EmptyPipeline());
    CALL(vkCmdDispatch)(commands_, 1, 1, 1);
    Must(CALL(vkEndCommandBuffer)(commands_));
    Must(CALL(vkCreateFence)(device_, &fence, nullptr, &fence_));
  }

  PFN_vkGetInstanceProcAddr lookup_;
  PFN_vkResetFences reset_;
  PFN_vkQueueSubmit submit_;
  PFN_vkGetFenceStatus poll_;
  PFN_vkWaitForFences wait_;
  VkInstance instance_ = VK_NULL_HANDLE;
  VkDevice device_;
  VkQueue queue_;
  VkCommandBuffer commands_;
  VkFence fence_;
};

// `length` additions of 16 numbers, each a dispatch of its own.
class Chain {
 public:
  Chain(Backend& backend, int length) : backend_(backend) {
    tosa::Builder b;
    const tosa::ValueId x = b.Input(DType::kFp32, {16});
    tosa::ValueId y = x;
    for (int i = 0; i < length; ++i) y = b(tosa::Op::kAdd, {y, x});
    const auto file = tosa::Write(b.Finish({y}));
    const Context context = Must(backend.CreateContext());
    queue_ = Must(backend.CreateQueue(context));
    program_ = Must(backend.LoadProgram(context, {.target = tosa::ToWords({}), .payload = SpanSource(file)}));
    for (BindingRef& binding : bindings_) binding.buffer = Must(backend.AllocateBuffer(context, {64})).buffer;
  }

  size_t Dispatches() const { return Must(backend_.DescribeProgram(program_)).plan.dispatches.size(); }

  // Gives the time that Submit took.
  double Run() const {
    const auto start = Clock::now();
    const Event event = Must(backend_.Submit(queue_, program_, bindings_));
    const double submit = Since(start);
    Must(backend_.WaitEvent(event));
    Must(backend_.EventError(event));
    Must(backend_.DestroyEvent(event));
    return submit;
  }

 private:
  Backend& backend_;
  Queue queue_{};
  Program program_{};
  BindingRef bindings_[2] = {{0, {}, {0, 64}, AccessMode::kRead}, {1, {}, {0, 64}, AccessMode::kWrite}};
};

void Measure(bool json) {
  BackendOptions options{.device = Variable("TOSAVK_DEVICE", "auto"), .allow_software = true};
  const auto fused = Must(OpenBackend(options));
  options.without = "fusion";
  const auto unfused = Must(OpenBackend(options));
  const Bare bare(fused->Description().identity);
  const Chain tiny(*fused, 1), long_chain(*unfused, 500);

  const auto whole = [](auto run) {
    return [run] {
      const auto start = Clock::now();
      run();
      return Since(start);
    };
  };
  const std::map<std::string, std::function<double()>> cases = {
      {"bare_blocking_us", whole([&] { bare.Run(false); })},
      {"bare_spinning_us", whole([&] { bare.Run(true); })},
      {"tosavk_us", whole([&] { tiny.Run(); })},
      // A processor is slower just after a long wait, so both submits follow one.
      {"submit_tiny_us",
       [&] {
         long_chain.Run();
         return tiny.Run();
       }},
      {"submit_long_us", [&] { return long_chain.Run(); }}};
  std::map<std::string, std::vector<double>> samples;
  for (int round = 0; round < 6; ++round) {
    if (round == 1) samples.clear();  // The first only warms up.
    for (const auto& [name, run] : cases) {
      for (const auto end = Clock::now() + 30ms; Clock::now() < end;) samples[name].push_back(run());
    }
  }

  std::map<std::string, double> figures = {{"long_dispatches", static_cast<double>(long_chain.Dispatches())}};
  for (auto& [name, times] : samples) {
    std::ranges::sort(times);
    figures[name] = times[times.size() / 2];
  }
  figures["bare_us"] = std::min(figures["bare_blocking_us"], figures["bare_spinning_us"]);
  figures["ratio"] = figures["tosavk_us"] / figures["bare_us"];
  const char* before = "{";
  for (const auto& [name, figure] : figures) {
    if (json) std::printf("%s\"%s\": %.3f", std::exchange(before, ", "), name.c_str(), figure);
    if (!json) std::printf("%-18s %10.2f\n", name.c_str(), figure);
  }
  if (json) std::puts("}");
}

}  // namespace
}  // namespace tosavk

int main(int argc, char** argv) {
  try {
    tosavk::Measure(argc > 1 && std::string_view(argv[1]) == "--json");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench_latency: %s\n", error.what());
    return 1;
  }
}
