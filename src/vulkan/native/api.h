// Vulkan-Hpp as this folder uses it: no exceptions, and every call through a dispatcher that is
// passed along. CMakeLists.txt has the settings, because the header is precompiled.
#pragma once

#include <string_view>
#include <vulkan/vulkan.hpp>

#include "base/result.h"

namespace tosavk::vulkan {

using Dispatcher = vk::detail::DispatchLoaderDynamic;

template <typename Handle>
using Owned = vk::UniqueHandle<Handle, Dispatcher>;

// The contract's error for a result, with no message, so that making it allocates nothing.
Error ErrorOf(vk::Result result);

// The same, with a message that says what was being done.
std::unexpected<Error> Failure(vk::Result result, std::string_view doing);

// Puts `item` in the pNext chain of `head`.
void Link(auto& head, auto& item) {
  item.pNext = const_cast<void*>(head.pNext);
  head.pNext = &item;
}

}  // namespace tosavk::vulkan
