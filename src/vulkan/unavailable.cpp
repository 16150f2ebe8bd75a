// Stands in for native/ in a build without Vulkan.
#include "base/result.h"
#include "vulkan/runtime.h"

namespace tosavk::vulkan {
namespace {

std::unexpected<Error> Unavailable() {
  return Fail(ErrorCode::kRuntimeUnavailable, "this tosavk was built without Vulkan");
}

}  // namespace

Result<std::vector<DeviceDescription>> ListDevices(const compiler::FeatureMask&) { return Unavailable(); }

Result<std::unique_ptr<Device>> OpenDevice(const BackendOptions&, const compiler::FeatureMask&,
                                           const Seams&) {
  return Unavailable();
}

Result<compiler::DeviceRates> MeasureDevice(const BackendOptions&, const compiler::FeatureMask&) {
  return Unavailable();
}

}  // namespace tosavk::vulkan
