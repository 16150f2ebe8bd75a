// Stands between tosavk and the Vulkan loader, above the validation layer. It counts calls and live
// objects, fails a chosen call, and lets a test rewrite any. One may exist at a time, and it must
// outlive the devices that were opened through it.
#pragma once

#include <vulkan/vulkan_core.h>

#include <any>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "vulkan/runtime.h"

namespace tosavk::test {

template <typename Pfn>
struct Replacement;
template <typename R, typename... Args>
struct Replacement<R (*)(Args...)> {
  // Gets the real function, and then the call's arguments.
  using Type = std::function<R(R (*)(Args...), Args...)>;
};

class Shim {
 public:
  Shim();
  ~Shim();

  vulkan::Seams seams() const;

  // All that the specification lets a call return instead of success.
  static std::span<const VkResult> FailuresOf(std::string_view call);
  // Whether this thread is inside a Vulkan call.
  static bool InsideCall();

  // Fails `times` calls of this name, after letting `skip` more through.
  void Fail(std::string_view call, VkResult result, size_t skip = 0, size_t times = 1);
  // Before a device is in use. See REPLACE.
  template <typename Pfn>
  void Replace(std::string_view call, typename Replacement<Pfn>::Type replacement) {
    replacements_[call] = std::move(replacement);
  }

  // These include the calls of opening a device, which on some drivers runs a kernel.
  std::map<std::string_view, size_t> Calls() const;
  size_t Count(std::string_view call) const { return Calls()[call]; }
  size_t Injected() const;
  // Destroying one that is not live fails the test.
  size_t LiveObjects() const;

 private:
  template <auto Name, typename Pfn>
  friend struct Hook;

  VkResult Enter(std::string_view call);
  void Track(std::string_view call, const void* handle, bool made);

  struct Fault {
    VkResult result;
    size_t skip, times;
  };

  std::map<std::string_view, std::any> replacements_;
  mutable std::mutex mutex_;
  std::map<std::string_view, size_t> calls_;
  std::map<std::string_view, Fault> faults_;
  size_t injected_ = 0;
  std::multiset<const void*> live_;
  VkQueue queue_ = VK_NULL_HANDLE;
};

// REPLACE(shim, vkCmdFillBuffer, [](auto real, auto... arguments) { real(arguments...); });
#define REPLACE(shim, call, ...) (shim).Replace<PFN_##call>(#call, __VA_ARGS__)

}  // namespace tosavk::test
