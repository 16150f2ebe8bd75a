// A Vulkan driver that runs on lavapipe and describes itself as MoltenVK does on an Apple GPU. It lies below
// the loader and the validation layer, so both hold a program to the rules of the portability subset.
// Subgroups keep lavapipe's width, and the driver keeps its ID, since its faults still need their quirks.
#define VK_ENABLE_BETA_EXTENSIONS
#include <dlfcn.h>
#include <vulkan/vk_icd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string_view>
#include <vector>

namespace {

constexpr std::string_view kSubset = VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME;

template <typename Pfn>
Pfn Symbol(const char* name) {
  static void* const lavapipe = dlopen(std::getenv("TOSAVK_TEST_LAVAPIPE"), RTLD_NOW);
  return reinterpret_cast<Pfn>(dlsym(lavapipe, name));
}

// Lavapipe's own for each function that is replaced. They are the same for all instances.
std::map<std::string_view, PFN_vkVoidFunction> real;
#define REAL(call) reinterpret_cast<PFN_##call>(real.at(#call))

template <typename T>
T* Find(void* chain, VkStructureType type) {
  auto* link = static_cast<VkBaseOutStructure*>(chain);
  while (link && link->sType != type) link = link->pNext;
  return reinterpret_cast<T*>(link);
}

void GetProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  REAL(vkGetPhysicalDeviceProperties)(device, properties);
  std::strcpy(properties->deviceName, "MoltenVK's profile");
  properties->vendorID = 0x106b;
  VkPhysicalDeviceLimits& limits = properties->limits;
  limits.maxPerStageDescriptorStorageBuffers = 31;
  limits.maxDescriptorSetStorageBuffers = 155;
  limits.maxComputeSharedMemorySize = 32768;
  limits.maxComputeWorkGroupInvocations = 1024;
  limits.minStorageBufferOffsetAlignment = 16;
}

// The layer reads Vulkan 1.3's structure, and tosavk the extension's.
template <typename T>
void DescribeSubgroups(T* sizes) {
  if (!sizes) return;
  sizes->minSubgroupSize = 4;
  sizes->requiredSubgroupSizeStages = 0;
}

void GetProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2* all) {
  REAL(vkGetPhysicalDeviceProperties2)(device, all);
  GetProperties(device, &all->properties);
  DescribeSubgroups(
      Find<VkPhysicalDeviceVulkan13Properties>(all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES));
  DescribeSubgroups(Find<VkPhysicalDeviceSubgroupSizeControlProperties>(
      all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES));
  if (auto* dot = Find<VkPhysicalDeviceShaderIntegerDotProductProperties>(
          all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES)) {
    dot->integerDotProduct4x8BitPackedSignedAccelerated = VK_FALSE;
  }
}

// Nothing fills in the subset's features, so it offers none: fewer than MoltenVK.
VkResult ListExtensions(VkPhysicalDevice device, const char* layer, uint32_t* count,
                        VkExtensionProperties* list) {
  uint32_t offered = 1024;
  std::vector<VkExtensionProperties> all(offered);
  REAL(vkEnumerateDeviceExtensionProperties)(device, layer, &offered, all.data());
  all.resize(offered);
  std::erase_if(all, [](const VkExtensionProperties& extension) {
    const std::string_view name = extension.extensionName;
    return name.contains("cooperative_matrix") || name.contains("bfloat16");
  });
  all.push_back({VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME, VK_KHR_PORTABILITY_SUBSET_SPEC_VERSION});
  *count = std::min(list ? *count : UINT32_MAX, static_cast<uint32_t>(all.size()));
  if (list) std::copy_n(all.begin(), *count, list);
  return *count < all.size() ? VK_INCOMPLETE : VK_SUCCESS;
}

VkResult CreateDevice(VkPhysicalDevice device, const VkDeviceCreateInfo* info,
                      const VkAllocationCallbacks* allocator, VkDevice* made) {
  std::vector names(info->ppEnabledExtensionNames,
                    info->ppEnabledExtensionNames + info->enabledExtensionCount);
  std::erase(names, kSubset);
  VkDeviceCreateInfo changed = *info;
  changed.enabledExtensionCount = static_cast<uint32_t>(names.size());
  changed.ppEnabledExtensionNames = names.data();
  return REAL(vkCreateDevice)(device, &changed, allocator, made);
}

}  // namespace

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  *version = std::min(*version, 5U);  // Up to here, the loader takes each function from the one below.
  return Symbol<PFN_vk_icdNegotiateLoaderICDInterfaceVersion>(__func__)(version);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char* name) {
  const std::pair<std::string_view, PFN_vkVoidFunction> replaced[] = {
      {"vkGetPhysicalDeviceProperties", reinterpret_cast<PFN_vkVoidFunction>(&GetProperties)},
      {"vkGetPhysicalDeviceProperties2", reinterpret_cast<PFN_vkVoidFunction>(&GetProperties2)},
      {"vkEnumerateDeviceExtensionProperties", reinterpret_cast<PFN_vkVoidFunction>(&ListExtensions)},
      {"vkCreateDevice", reinterpret_cast<PFN_vkVoidFunction>(&CreateDevice)}};
  const PFN_vkVoidFunction found = Symbol<PFN_vkGetInstanceProcAddr>(__func__)(instance, name);
  for (const auto& [call, function] : replaced) {
    if (!found || call != name) continue;
    real.emplace(call, found);
    return function;
  }
  return found;
}
