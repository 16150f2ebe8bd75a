// The loader, the instance and the validation log.
#pragma once

#include <memory>
#include <mutex>

#include "vulkan/native/api.h"
#include "vulkan/runtime.h"

namespace tosavk::vulkan {

class Instance {
 public:
  // With `least`, asks for Vulkan 1.1 only, so that validation holds us to it.
  static Result<std::unique_ptr<Instance>> Create(const BackendOptions& options, bool least,
                                                  const Seams& seams);

  vk::Instance handle() const { return *handle_; }
  const Dispatcher& api() const { return api_; }
  uint32_t version() const { return version_; }

 private:
  static VKAPI_ATTR vk::Bool32 VKAPI_CALL Log(vk::DebugUtilsMessageSeverityFlagBitsEXT,
                                              vk::DebugUtilsMessageTypeFlagsEXT,
                                              const vk::DebugUtilsMessengerCallbackDataEXT* data, void* self);

  // First, so that it is destroyed last: leaks are reported while the instance goes.
  std::mutex log_mutex_;
  std::function<void(std::string_view)> log_;
  Dispatcher api_;
  uint32_t version_ = 0;
  Owned<vk::Instance> handle_;
  Owned<vk::DebugUtilsMessengerEXT> messenger_;
};

}  // namespace tosavk::vulkan
