#include "tests/vulkan/support/shim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <tuple>

namespace tosavk::test {
namespace {

Shim* current = nullptr;
thread_local bool inside = false;
std::atomic<PFN_vkGetInstanceProcAddr> real_instance_lookup;
std::atomic<PFN_vkGetDeviceProcAddr> real_device_lookup;
std::atomic<PFN_vkQueueWaitIdle> real_wait_idle;

template <size_t N>
struct Text {
  constexpr Text(const char (&text)[N]) { std::copy_n(text, N, letters); }
  char letters[N];
};

}  // namespace

template <auto Name, typename Pfn>
struct Hook;

template <auto Name, typename R, typename... Args>
struct Hook<Name, R (*)(Args...)> {
  using Pfn = R (*)(Args...);
  static constexpr std::string_view kName = Name.letters;
  static inline std::atomic<Pfn> real;

  static PFN_vkVoidFunction Wrap(PFN_vkVoidFunction function) {
    real = reinterpret_cast<Pfn>(function);
    return reinterpret_cast<PFN_vkVoidFunction>(&Call);
  }

  static R Call(Args... arguments) {
    struct Scope {
      Scope() { inside = true; }
      ~Scope() { inside = false; }
    } scope;
    [[maybe_unused]] const VkResult fault = current->Enter(kName);
    if constexpr (std::is_same_v<R, VkResult>) {
      if (fault != VK_SUCCESS) return fault;
    }
    const auto found = current->replacements_.find(kName);
    if (found == current->replacements_.end()) return Forward(arguments...);
    return std::any_cast<const typename Replacement<Pfn>::Type&>(found->second)(&Forward, arguments...);
  }

  static R Forward(Args... arguments) {
    [[maybe_unused]] const std::tuple all(arguments...);
    constexpr size_t kCount = sizeof...(Args);
    if constexpr (kName.starts_with("vkCreate") || kName == "vkAllocateMemory") {
      const VkResult result = real.load()(arguments...);
      if (result == VK_SUCCESS) current->Track(kName, *std::get<kCount - 1>(all), true);
      return result;
    } else {
      if constexpr (kName.starts_with("vkDestroy") || kName == "vkFreeMemory") {
        current->Track(kName, std::get<kCount - 2>(all), false);
      } else if constexpr (kName == "vkQueueSubmit") {
        const std::lock_guard lock(current->mutex_);
        current->queue_ = std::get<0>(all);
      }
      return real.load()(arguments...);
    }
  }
};

namespace {

struct Entry {
  PFN_vkVoidFunction (*wrap)(PFN_vkVoidFunction);
  std::vector<VkResult> failures;
};

constexpr VkResult kHost = VK_ERROR_OUT_OF_HOST_MEMORY, kDevice = VK_ERROR_OUT_OF_DEVICE_MEMORY,
                   kLost = VK_ERROR_DEVICE_LOST, kStart = VK_ERROR_INITIALIZATION_FAILED;

// Every call that tosavk makes. Looking up any other gives null, so the list cannot fall behind.
const std::map<std::string_view, Entry>& Entries() {
#define PLAIN(call)                            \
  {                                            \
    #call, {                                   \
      &Hook<Text(#call), PFN_##call>::Wrap, {} \
    }                                          \
  }
#define FAILS(call, ...)                                                      \
  {                                                                           \
    #call, {                                                                  \
      &Hook<Text(#call), PFN_##call>::Wrap, { __VA_ARGS__, VK_ERROR_UNKNOWN } \
    }                                                                         \
  }
  // clang-format off
  static const std::map<std::string_view, Entry> entries = {
      FAILS(vkAllocateCommandBuffers, kHost, kDevice),
      FAILS(vkAllocateDescriptorSets, VK_ERROR_OUT_OF_POOL_MEMORY, VK_ERROR_FRAGMENTED_POOL, kHost, kDevice),
      FAILS(vkAllocateMemory, kHost, kDevice, VK_ERROR_TOO_MANY_OBJECTS),
      FAILS(vkBeginCommandBuffer, kHost, kDevice),
      FAILS(vkBindBufferMemory, kHost, kDevice),
      FAILS(vkBindBufferMemory2, kHost, kDevice),
      FAILS(vkCreateBuffer, kHost, kDevice),
      FAILS(vkCreateCommandPool, kHost, kDevice),
      FAILS(vkCreateComputePipelines, kHost, kDevice, VK_ERROR_INVALID_SHADER_NV),
      FAILS(vkCreateDebugUtilsMessengerEXT, kHost),
      FAILS(vkCreateDescriptorPool, kHost, kDevice, VK_ERROR_FRAGMENTATION),
      FAILS(vkCreateDescriptorSetLayout, kHost, kDevice),
      FAILS(vkCreateDevice, kStart, kLost, kHost, kDevice, VK_ERROR_EXTENSION_NOT_PRESENT,
            VK_ERROR_FEATURE_NOT_PRESENT, VK_ERROR_TOO_MANY_OBJECTS),
      FAILS(vkCreateFence, kHost, kDevice),
      FAILS(vkCreateInstance, kStart, kHost, kDevice, VK_ERROR_LAYER_NOT_PRESENT,
            VK_ERROR_EXTENSION_NOT_PRESENT, VK_ERROR_INCOMPATIBLE_DRIVER),
      FAILS(vkCreatePipelineCache, kHost, kDevice),
      FAILS(vkCreatePipelineLayout, kHost, kDevice),
      FAILS(vkCreateQueryPool, kHost, kDevice),
      FAILS(vkCreateSemaphore, kHost, kDevice),
      FAILS(vkCreateShaderModule, kHost, kDevice, VK_ERROR_INVALID_SHADER_NV),
      FAILS(vkEndCommandBuffer, kHost, kDevice),
      FAILS(vkEnumerateDeviceExtensionProperties, kHost, kDevice),
      FAILS(vkEnumerateInstanceExtensionProperties, kHost, kDevice),
      FAILS(vkEnumerateInstanceVersion, kHost),
      FAILS(vkEnumeratePhysicalDevices, kStart, kHost, kDevice),
      FAILS(vkFlushMappedMemoryRanges, kHost, kDevice),
      FAILS(vkGetFenceStatus, kHost, kLost, kDevice),
      FAILS(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR, kHost, kDevice),
      FAILS(vkGetPipelineCacheData, kHost, kDevice),
      FAILS(vkGetQueryPoolResults, kHost, kLost, kDevice),
      FAILS(vkInvalidateMappedMemoryRanges, kHost, kDevice),
      FAILS(vkMapMemory, VK_ERROR_MEMORY_MAP_FAILED, kHost, kDevice),
      FAILS(vkQueueSubmit, kHost, kLost, kDevice),
      FAILS(vkQueueWaitIdle, kHost, kLost, kDevice),
      FAILS(vkResetCommandPool, kDevice),
      FAILS(vkResetFences, kDevice),
      FAILS(vkSignalSemaphore, kHost, kDevice),
      FAILS(vkSignalSemaphoreKHR, kHost, kDevice),
      FAILS(vkWaitForFences, kHost, kLost, kDevice),

      PLAIN(vkCmdBindDescriptorSets), PLAIN(vkCmdBindPipeline), PLAIN(vkCmdCopyBuffer), PLAIN(vkCmdDispatch),
      PLAIN(vkCmdFillBuffer), PLAIN(vkCmdPipelineBarrier), PLAIN(vkCmdPushConstants),
      PLAIN(vkCmdResetQueryPool), PLAIN(vkCmdWriteTimestamp), PLAIN(vkResetDescriptorPool),
      PLAIN(vkDestroyBuffer), PLAIN(vkDestroyCommandPool), PLAIN(vkDestroyDebugUtilsMessengerEXT),
      PLAIN(vkDestroyDescriptorPool), PLAIN(vkDestroyDescriptorSetLayout), PLAIN(vkDestroyDevice),
      PLAIN(vkDestroyFence), PLAIN(vkDestroyInstance), PLAIN(vkDestroyPipeline), PLAIN(vkDestroyPipelineCache),
      PLAIN(vkDestroyPipelineLayout), PLAIN(vkDestroyQueryPool), PLAIN(vkDestroySemaphore),
      PLAIN(vkDestroyShaderModule), PLAIN(vkFreeMemory), PLAIN(vkUnmapMemory),
      PLAIN(vkGetBufferDeviceAddress), PLAIN(vkGetBufferDeviceAddressKHR), PLAIN(vkGetBufferMemoryRequirements),
      PLAIN(vkGetBufferMemoryRequirements2), PLAIN(vkGetDeviceQueue), PLAIN(vkGetPhysicalDeviceFeatures2),
      PLAIN(vkGetPhysicalDeviceMemoryProperties), PLAIN(vkGetPhysicalDeviceMemoryProperties2),
      PLAIN(vkGetPhysicalDeviceProperties), PLAIN(vkGetPhysicalDeviceProperties2),
      PLAIN(vkGetPhysicalDeviceQueueFamilyProperties), PLAIN(vkUpdateDescriptorSets),
  };
  // clang-format on
  return entries;
}

PFN_vkVoidFunction Wrap(std::string_view name, PFN_vkVoidFunction real);

PFN_vkVoidFunction InstanceLookup(VkInstance instance, const char* name) {
  return Wrap(name, real_instance_lookup.load()(instance, name));
}

PFN_vkVoidFunction DeviceLookup(VkDevice device, const char* name) {
  return Wrap(name, real_device_lookup.load()(device, name));
}

PFN_vkVoidFunction Wrap(std::string_view name, PFN_vkVoidFunction real) {
  // The allocator insists on the calls for images, and never makes one.
  if (!real || name.contains("Image")) return real;
  if (name == "vkGetInstanceProcAddr") return reinterpret_cast<PFN_vkVoidFunction>(&InstanceLookup);
  if (name == "vkGetDeviceProcAddr") {
    real_device_lookup = reinterpret_cast<PFN_vkGetDeviceProcAddr>(real);
    return reinterpret_cast<PFN_vkVoidFunction>(&DeviceLookup);
  }
  if (name == "vkQueueWaitIdle") real_wait_idle = reinterpret_cast<PFN_vkQueueWaitIdle>(real);
  const auto found = Entries().find(name);
  return found == Entries().end() ? nullptr : found->second.wrap(real);
}

}  // namespace

Shim::Shim() { current = this; }
Shim::~Shim() { current = nullptr; }

vulkan::Seams Shim::seams() const {
  return {.wrap_loader = [](void* real) {
    real_instance_lookup = reinterpret_cast<PFN_vkGetInstanceProcAddr>(real);
    return reinterpret_cast<void*>(&InstanceLookup);
  }};
}

std::span<const VkResult> Shim::FailuresOf(std::string_view call) { return Entries().at(call).failures; }

bool Shim::InsideCall() { return inside; }

void Shim::Fail(std::string_view call, VkResult result, size_t skip, size_t times) {
  const std::lock_guard lock(mutex_);
  faults_[call] = {result, skip, times};
}

std::map<std::string_view, size_t> Shim::Calls() const {
  const std::lock_guard lock(mutex_);
  return calls_;
}

size_t Shim::Injected() const {
  const std::lock_guard lock(mutex_);
  return injected_;
}

size_t Shim::LiveObjects() const {
  const std::lock_guard lock(mutex_);
  return live_.size();
}

VkResult Shim::Enter(std::string_view call) {
  const std::lock_guard lock(mutex_);
  ++calls_[call];
  const auto found = faults_.find(call);
  if (found == faults_.end() || !found->second.times) return VK_SUCCESS;
  Fault& fault = found->second;
  if (fault.skip) {
    --fault.skip;
    return VK_SUCCESS;
  }
  --fault.times;
  ++injected_;
  // A device that is really lost has stopped working by the time it says so.
  if (fault.result == VK_ERROR_DEVICE_LOST && queue_) real_wait_idle.load()(queue_);
  return fault.result;
}

void Shim::Track(std::string_view call, const void* handle, bool made) {
  if (!handle) return;
  const std::lock_guard lock(mutex_);
  if (call == "vkDestroyDevice") queue_ = VK_NULL_HANDLE;
  if (made) {
    live_.insert(handle);
  } else if (const auto found = live_.find(handle); found != live_.end()) {
    live_.erase(found);
  } else {
    ADD_FAILURE() << call << " was given an object that is not live";
  }
}

}  // namespace tosavk::test
