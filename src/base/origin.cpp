#include "base/origin.h"

#include "base/os/process.h"
#include "base/result.h"

namespace tosavk {
namespace {

// Counted, since asking for the process's ID would add a system call to each poll. A child has one thread
// when it counts.
uint64_t forks_so_far = 0;

}  // namespace

Origin::Origin() : forks_(forks_so_far) {
  [[maybe_unused]] static const bool registered =
      (os::AtFork(nullptr, nullptr, [] { ++forks_so_far; }), true);
}

bool Origin::IsInherited() const { return forks_ != forks_so_far; }

Result<> Origin::RequireOwn() const {
  if (!IsInherited()) return {};
  return Fail(ErrorCode::kDeviceLost,
              "the device was opened before this process was forked; load the model in this process, or "
              "start it with \"spawn\"");
}

}  // namespace tosavk
