#include "tests/drivers/statistics.h"

#include <vulkan/vulkan_core.h>

#include <string_view>
#include <vector>

namespace tosavk::test {
namespace {

PFN_vkGetInstanceProcAddr instance_lookup;
PFN_vkGetDeviceProcAddr device_lookup;
PFN_vkCreateDevice create_device;
PFN_vkCreateComputePipelines create_pipelines;
std::map<std::string, uint64_t> last;

VkResult CreateDevice(VkPhysicalDevice adapter, const VkDeviceCreateInfo* given,
                      const VkAllocationCallbacks* allocator, VkDevice* device) {
  std::vector names(given->ppEnabledExtensionNames,
                    given->ppEnabledExtensionNames + given->enabledExtensionCount);
  names.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
  const VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR feature{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
      const_cast<void*>(given->pNext), VK_TRUE};
  VkDeviceCreateInfo info = *given;
  info.pNext = &feature;
  info.enabledExtensionCount = static_cast<uint32_t>(names.size());
  info.ppEnabledExtensionNames = names.data();
  return create_device(adapter, &info, allocator, device);
}

void ReadStatistics(VkDevice device, VkPipeline pipeline) {
  const auto get = reinterpret_cast<PFN_vkGetPipelineExecutableStatisticsKHR>(
      device_lookup(device, "vkGetPipelineExecutableStatisticsKHR"));
  const VkPipelineExecutableInfoKHR info{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr, pipeline,
                                         0};
  uint32_t count = 0;
  get(device, &info, &count, nullptr);
  std::vector<VkPipelineExecutableStatisticKHR> statistics(
      count, {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR});
  get(device, &info, &count, statistics.data());
  last.clear();
  for (const VkPipelineExecutableStatisticKHR& statistic : statistics) {
    if (statistic.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR)
      last[statistic.name] = statistic.value.u64;
  }
}

VkResult CreatePipeline(VkDevice device, VkPipelineCache cache, uint32_t /*one*/,
                        const VkComputePipelineCreateInfo* given, const VkAllocationCallbacks* allocator,
                        VkPipeline* pipeline) {
  VkComputePipelineCreateInfo info = *given;
  info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  const VkResult result = create_pipelines(device, cache, 1, &info, allocator, pipeline);
  if (result == VK_SUCCESS) ReadStatistics(device, *pipeline);
  return result;
}

PFN_vkVoidFunction Wrap(std::string_view name, PFN_vkVoidFunction function);

PFN_vkVoidFunction InstanceLookup(VkInstance instance, const char* name) {
  return Wrap(name, instance_lookup(instance, name));
}

PFN_vkVoidFunction DeviceLookup(VkDevice device, const char* name) {
  return Wrap(name, device_lookup(device, name));
}

PFN_vkVoidFunction Wrap(std::string_view name, PFN_vkVoidFunction function) {
  const auto replace = [&]<typename Pfn>(Pfn& real, Pfn ours) {
    real = reinterpret_cast<Pfn>(function);
    return reinterpret_cast<PFN_vkVoidFunction>(ours);
  };
  if (!function) return nullptr;
  if (name == "vkGetInstanceProcAddr") return reinterpret_cast<PFN_vkVoidFunction>(&InstanceLookup);
  if (name == "vkGetDeviceProcAddr") return replace(device_lookup, &DeviceLookup);
  if (name == "vkCreateDevice") return replace(create_device, &CreateDevice);
  if (name == "vkCreateComputePipelines") return replace(create_pipelines, &CreatePipeline);
  return function;
}

}  // namespace

void* CaptureStatistics(void* get_instance_proc_addr) {
  instance_lookup = reinterpret_cast<PFN_vkGetInstanceProcAddr>(get_instance_proc_addr);
  return reinterpret_cast<void*>(&InstanceLookup);
}

const std::map<std::string, uint64_t>& LastStatistics() { return last; }

}  // namespace tosavk::test
