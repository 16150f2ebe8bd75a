// Stands in for the rest of this folder.
#include "backend/virtio/open.h"
#include "base/result.h"

namespace tosavk::virtio {

std::vector<std::string> Find() { return {}; }

Result<std::unique_ptr<Backend>> Open(const std::string& /*name*/, bool /*checks*/) {
  return Fail(ErrorCode::kRuntimeUnavailable,
              "this tosavk was built without the virtio device, which only Linux guests have");
}

}  // namespace tosavk::virtio
