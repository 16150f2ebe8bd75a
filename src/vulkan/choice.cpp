#include "vulkan/choice.h"

#include <algorithm>

#include "base/os/process.h"
#include "base/result.h"
#include "base/text.h"

namespace tosavk::vulkan {
namespace {

size_t Rank(const DeviceDescription& device) {
  constexpr std::string_view kBestFirst[] = {"discrete", "integrated", "virtual", "other", "software"};
  return static_cast<size_t>(std::ranges::find(kBestFirst, device.type) - kBestFirst);
}

bool Matches(const DeviceDescription& device, const std::string& wanted, bool allow_software) {
  const bool software = device.type == "software";
  if (wanted.empty() || wanted == "auto") return !software || allow_software;
  if (wanted == "gpu") return !software;
  if (wanted == "software") return software;
  return Lower(device.name).contains(wanted);
}

}  // namespace

Result<size_t> ChooseDevice(std::span<const DeviceDescription> devices, std::string_view wanted,
                            bool allow_software) {
  const std::string lower = Lower(wanted);
  // "4090" is part of a name, but "1" must not find an H100 when there is no device 1.
  const bool is_index =
      !lower.empty() && lower.size() < 3 && lower.find_first_not_of("0123456789") == std::string::npos;
  std::optional<size_t> best;
  std::string names;
  for (size_t i = 0; i < devices.size(); ++i) {
    const DeviceDescription& device = devices[i];
    const bool matches =
        is_index ? device.index == std::stoul(lower) : Matches(device, lower, allow_software);
    if (matches && (!best || Rank(device) < Rank(devices[*best]))) best = i;
    names += Format("{}{}: {} ({})", i ? ", " : "", device.index, device.name, device.type);
  }
  if (best) return *best;
  if (devices.empty()) {
    return Fail(ErrorCode::kRuntimeUnavailable, "there is no Vulkan device; {}", os::VulkanAdvice());
  }
  if (lower.empty() || lower == "auto" || lower == "gpu") {
    return Fail(ErrorCode::kRuntimeUnavailable,
                "Vulkan has only the software driver {}; choose the device \"software\" to use it, or {}",
                devices[0].name, os::VulkanAdvice());
  }
  return Fail(ErrorCode::kRuntimeUnavailable, "no Vulkan device matches {}; the devices are {}",
              Quote(wanted), names);
}

std::optional<uint32_t> ChooseQueueFamily(std::span<const QueueFamily> families) {
  const auto best = std::ranges::max_element(families, {}, [](const QueueFamily& family) {
    return std::tuple(family.flags & QueueFamily::kCompute, family.clock_bits != 0,
                      !(family.flags & QueueFamily::kGraphics));
  });
  if (best == families.end() || !(best->flags & QueueFamily::kCompute)) return std::nullopt;
  return static_cast<uint32_t>(best - families.begin());
}

}  // namespace tosavk::vulkan
