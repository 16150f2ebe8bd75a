#include "cli/progress.h"

#include "base/os/process.h"
#include "base/result.h"

namespace tosavk::cli {

void DrawProgress(std::string_view doing, uint32_t done, uint32_t total, std::string_view unit) {
  constexpr uint64_t kWidth = 30;
  if (!os::HasTerminal()) return;
  fmt::print(stderr, "\r\033[K{} [{:<{}}] {}/{}{}", doing, std::string(kWidth * done / total, '#'), kWidth,
             done, total, unit);
}

void ClearProgress() {
  if (os::HasTerminal()) fmt::print(stderr, "\r\033[K");
}

}  // namespace tosavk::cli
