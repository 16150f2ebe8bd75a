#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/os/posix/native.h"
#include "base/os/process.h"

namespace tosavk::os {

timespec LastWrite(const struct stat& status) { return status.st_mtim; }
timespec LastChange(const struct stat& status) { return status.st_ctim; }

bool CopyAccessList(const char* original, int file) {
  constexpr const char* kList = "system.posix_acl_access";
  std::vector<char> list(64 << 10);
  if (const ssize_t size = getxattr(original, kList, list.data(), list.size()); size > 0)
    return fsetxattr(file, kList, list.data(), static_cast<size_t>(size), 0) == 0;
  fremovexattr(file, kList);
  return true;
}

bool FlushToDisk(int file) { return fsync(file) == 0; }

std::string UserCacheFolder() {
  if (std::string folder = Environment("XDG_CACHE_HOME"); !folder.empty()) return folder;
  const std::string home = Environment("HOME");
  return home.empty() ? "" : home + "/.cache";
}

std::span<const char* const> VulkanLoaders() {
  static constexpr const char* kLoaders[] = {"libvulkan.so.1"};
  return kLoaders;
}

std::string_view VulkanAdvice() {
  return "install NVIDIA's driver, or for other GPUs Mesa's (mesa-vulkan-drivers on Debian, Ubuntu and "
         "Fedora)";
}

void AdviseHugePages(std::span<std::byte> room) { madvise(room.data(), room.size(), MADV_HUGEPAGE); }

}  // namespace tosavk::os
