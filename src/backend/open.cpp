#include "backend/open.h"

#include <algorithm>

#include "backend/virtio/open.h"
#include "backend/vulkan_backend.h"
#include "base/cache_folder.h"
#include "base/guard.h"
#include "base/os/process.h"
#include "base/text.h"

namespace tosavk {
namespace {

bool Switch(const char* name) { return os::Environment(name) == "1"; }

Result<DeviceLimits> LimitsOf(const BackendOptions& options) {
  const ObjectLimits& o = options.object_limits;
  if (!o.max_contexts || !o.max_buffers_per_context || !o.max_programs_per_context ||
      !o.max_queues_per_context || !o.max_events_per_context || !o.max_bindings_per_submission ||
      !o.max_buffer_bytes || !options.program_limits.max_artifact_bytes) {
    return Fail(ErrorCode::kInvalidArgument, "a limit on objects or on artifacts cannot be zero");
  }
  return DeviceLimits{
      o.max_contexts,
      o.max_buffers_per_context,
      o.max_programs_per_context,
      o.max_queues_per_context,
      o.max_events_per_context,
      std::min(o.max_bindings_per_submission, ObjectLimits().max_bindings_per_submission),
      o.max_buffer_bytes,
      std::min(options.program_limits.max_artifact_bytes, ProgramLimits().max_artifact_bytes)};
}

// A GPU of the machine's own comes first, then a guest's device, and only then a software driver.
Result<std::unique_ptr<Backend>> OpenInGuest(const BackendOptions& options, bool needs_gpu) {
  BackendOptions own = options;
  own.allow_software = false;
  Result<std::unique_ptr<Backend>> opened = backend::Open(own, {});
  if (opened || opened.error().code != ErrorCode::kRuntimeUnavailable) return opened;
  opened = virtio::Open("", options.checks);
  if (opened && needs_gpu && (*opened)->Description().type == "software")
    return Fail(ErrorCode::kRuntimeUnavailable, "the virtio device's host has only a software driver");
  if (opened || needs_gpu || !options.allow_software) return opened;
  Result<std::unique_ptr<Backend>> software = backend::Open(options, {});
  return software ? std::move(software) : std::move(opened);
}

}  // namespace

Result<std::unique_ptr<Backend>> backend::Open(const BackendOptions& given, const vulkan::Seams& seams) {
  return Guard([&]() -> Result<std::unique_ptr<Backend>> {
    BackendOptions options = given;
    options.validation |= Switch("TOSAVK_VALIDATE");
    options.poison |= Switch("TOSAVK_POISON");
    options.serialize |= Switch("TOSAVK_SERIALIZE");
    const compiler::FeatureMask mask = TRY(compiler::ParseFeatureMask(options.without));
    DeviceLimits limits = TRY(LimitsOf(options));
    options.program_limits.max_artifact_bytes = limits.max_artifact_bytes;

    if (!options.cache_folder.empty()) TidyCacheFolder(options.cache_folder);
    auto device = TRY(vulkan::OpenDevice(options, mask, seams));
    limits.max_buffer_bytes = std::min(
        limits.max_buffer_bytes, device->Caps().max_allocation_bytes & ~(compiler::kTensorAlignment - 1));
    return std::unique_ptr<Backend>(
        ::new VulkanBackend(std::move(device), std::move(options), limits, seams, !mask.fusion));
  });
}

Result<std::unique_ptr<Backend>> OpenBackend(const BackendOptions& options) {
  return Guard([&] {
    constexpr std::string_view kNamed = "virtio:";
    const std::string wanted = Lower(options.device);
    if (wanted == "virtio") return virtio::Open("", options.checks);
    if (wanted.starts_with(kNamed)) return virtio::Open(options.device.substr(kNamed.size()), options.checks);
    const bool is_index = wanted == std::to_string(virtio::kIndex), needs_gpu = wanted == "gpu";
    const bool may_be_virtio = wanted.empty() || wanted == "auto" || is_index || needs_gpu;
    if (!may_be_virtio || virtio::Find().empty()) return backend::Open(options, {});
    return is_index ? virtio::Open("", options.checks) : OpenInGuest(options, needs_gpu);
  });
}

Result<std::vector<DeviceDescription>> ListDevices(std::string_view without) {
  return Guard([&]() -> Result<std::vector<DeviceDescription>> {
    auto devices = vulkan::ListDevices(TRY(compiler::ParseFeatureMask(without)));
    const std::vector<std::string> found = virtio::Find();
    if (found.empty()) return devices;
    if (!devices) devices = std::vector<DeviceDescription>();
    devices->push_back({.index = virtio::kIndex, .name = "virtio", .driver = found[0], .type = "virtual"});
    return devices;
  });
}

}  // namespace tosavk
