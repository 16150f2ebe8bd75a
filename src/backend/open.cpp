#include "backend/open.h"

#include <algorithm>

#include "backend/vulkan_backend.h"
#include "base/cache_folder.h"
#include "base/guard.h"
#include "base/os/process.h"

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
  return backend::Open(options, {});
}

Result<std::vector<DeviceDescription>> ListDevices(std::string_view without) {
  return Guard([&]() -> Result<std::vector<DeviceDescription>> {
    return vulkan::ListDevices(TRY(compiler::ParseFeatureMask(without)));
  });
}

}  // namespace tosavk
