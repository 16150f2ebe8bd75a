#include "vulkan/native/instance.h"

#include <algorithm>
#include <cstdio>
#include "base/os/process.h"

namespace tosavk::vulkan {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";

// The loader is never closed: drivers leave threads and exit handlers behind them.
Result<void*> OpenLoader() {
  const std::string chosen = os::Environment("TOSAVK_VULKAN_LOADER");
  std::string first_failure;
  for (const char* usual : os::VulkanLoaders()) {
    const Result<void*> entry = os::LoadSymbol(chosen.empty() ? usual : chosen, "vkGetInstanceProcAddr");
    if (entry) return entry;
    if (first_failure.empty()) first_failure = entry.error().message;
  }
  return Fail(ErrorCode::kRuntimeUnavailable, "no Vulkan loader: {}; {}", first_failure, os::VulkanAdvice());
}

// The loader unloads a driver with its last instance. NVIDIA's crashes if two threads load it at once,
// and stops loading after a few dozen rounds. One instance that is never destroyed keeps it in place.
void KeepDriversLoaded(PFN_vkGetInstanceProcAddr entry) {
  static std::mutex mutex;
  static VkInstance kept = VK_NULL_HANDLE;
  const std::lock_guard lock(mutex);
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(entry(VK_NULL_HANDLE, "vkCreateInstance"));
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
  // If this fails, so will the instance that is wanted, which reports why.
  if (kept == VK_NULL_HANDLE && create && create(&info, nullptr, &kept) != VK_SUCCESS) kept = VK_NULL_HANDLE;
}

vk::LayerSettingEXT Setting(const char* name, bool on) {
  static constexpr vk::Bool32 kValues[] = {vk::False, vk::True};
  return {kValidationLayer, name, vk::LayerSettingTypeEXT::eBool32, 1, &kValues[on]};
}

std::unexpected<Error> CreationFailure(vk::Result result) {
  if (result == vk::Result::eErrorIncompatibleDriver) {
    return Fail(ErrorCode::kRuntimeUnavailable, "no Vulkan driver is installed; {}", os::VulkanAdvice());
  }
  if (result == vk::Result::eErrorLayerNotPresent) {
    return Fail(ErrorCode::kRuntimeUnavailable, "validation needs {}, which is missing or does not load",
                kValidationLayer);
  }
  return Failure(result, "creating the Vulkan instance");
}

}  // namespace

Error ErrorOf(vk::Result result) {
  switch (result) {
    case vk::Result::eErrorOutOfHostMemory:
    case vk::Result::eErrorOutOfDeviceMemory:
    case vk::Result::eErrorOutOfPoolMemory:
    case vk::Result::eErrorFragmentedPool:
    case vk::Result::eErrorFragmentation: return {ErrorCode::kOutOfMemory};
    case vk::Result::eErrorTooManyObjects: return {ErrorCode::kResourceLimit};
    case vk::Result::eErrorMemoryMapFailed: return {ErrorCode::kIncompatible};
    case vk::Result::eErrorDeviceLost: return {ErrorCode::kDeviceLost};
    default: return {ErrorCode::kExternal, {}, kVulkanDomain, static_cast<int64_t>(result)};
  }
}

std::unexpected<Error> Failure(vk::Result result, std::string_view doing) {
  Error error = ErrorOf(result);
  error.message = Format("Vulkan gave {} while {}", vk::to_string(result), doing);
  return std::unexpected(std::move(error));
}

vk::Bool32 Instance::Log(vk::DebugUtilsMessageSeverityFlagBitsEXT, vk::DebugUtilsMessageTypeFlagsEXT,
                         const vk::DebugUtilsMessengerCallbackDataEXT* data, void* self) {
  auto& instance = *static_cast<Instance*>(self);
  try {
    const std::string message =
        Format("{}: {}", data->pMessageIdName ? data->pMessageIdName : "", data->pMessage);
    const std::lock_guard lock(instance.log_mutex_);
    if (instance.log_) {
      instance.log_(message);
    } else {
      std::fprintf(stderr, "tosavk: validation: %s\n", message.c_str());
    }
  } catch (...) {  // Nothing may unwind through the layer.
    std::fprintf(stderr, "tosavk: validation: %s\n", data->pMessage);
  }
  return vk::False;
}

Result<std::unique_ptr<Instance>> Instance::Create(const BackendOptions& options, bool least,
                                                   const Seams& seams) {
  auto self = std::make_unique<Instance>();
  self->log_ = options.on_validation_message;
  Dispatcher& api = self->api_;
  void* entry = TRY(OpenLoader());
  KeepDriversLoaded(reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry));
  api.init(reinterpret_cast<PFN_vkGetInstanceProcAddr>(seams.wrap_loader ? seams.wrap_loader(entry) : entry));

  if (!api.vkEnumerateInstanceVersion) {
    return Fail(ErrorCode::kRuntimeUnavailable, "the Vulkan loader has only version 1.0, and 1.1 is needed");
  }
  const auto version = vk::enumerateInstanceVersion(api);
  if (version.result != vk::Result::eSuccess) return CreationFailure(version.result);
  self->version_ = std::min(version.value, least ? vk::ApiVersion11 : vk::ApiVersion13);
  const auto offered = vk::enumerateInstanceExtensionProperties(nullptr, api);
  if (offered.result != vk::Result::eSuccess) return CreationFailure(offered.result);

  const vk::ApplicationInfo application{.pEngineName = "tosavk", .apiVersion = self->version_};
  vk::InstanceCreateInfo info{.pApplicationInfo = &application};
  std::vector<const char*> extensions;
  // Without this, the loader hides MoltenVK.
  for (const vk::ExtensionProperties& extension : offered.value) {
    if (std::string_view(extension.extensionName) != vk::KHRPortabilityEnumerationExtensionName) continue;
    extensions.push_back(vk::KHRPortabilityEnumerationExtensionName);
    info.flags |= vk::InstanceCreateFlagBits::eEnumeratePortabilityKHR;
  }

  using Severity = vk::DebugUtilsMessageSeverityFlagBitsEXT;
  const vk::DebugUtilsMessengerCreateInfoEXT messenger{
      .messageSeverity = Severity::eWarning | Severity::eError,
      .messageType = vk::DebugUtilsMessageTypeFlagBitsEXT::eValidation,
      .pfnUserCallback = &Log,
      .pUserData = self.get()};
  // The layer would otherwise skip hazards, drop repeats, and pass shaders that it saw in another run.
  const vk::LayerSettingEXT settings[] = {Setting("validate_sync", true), Setting("thread_safety", true),
                                          Setting("enable_message_limit", false),
                                          Setting("check_shaders_caching", false)};
  vk::LayerSettingsCreateInfoEXT layer{.settingCount = std::size(settings), .pSettings = settings};
  auto lifetime_messenger = messenger;  // Hears the instance being made and destroyed.
  if (options.validation) {
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &kValidationLayer;
    extensions.insert(extensions.end(), {vk::EXTDebugUtilsExtensionName, vk::EXTLayerSettingsExtensionName});
    Link(info, layer);
    Link(info, lifetime_messenger);
  }
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();

  auto instance = vk::createInstanceUnique(info, nullptr, api);
  if (instance.result != vk::Result::eSuccess) return CreationFailure(instance.result);
  self->handle_ = std::move(instance.value);
  api.init(*self->handle_);
  if (options.validation) {
    auto made = self->handle_->createDebugUtilsMessengerEXTUnique(messenger, nullptr, api);
    if (made.result != vk::Result::eSuccess) return Failure(made.result, "starting the validation log");
    self->messenger_ = std::move(made.value);
  }
  return self;
}

}  // namespace tosavk::vulkan
