#include <fcntl.h>
#include <sys/acl.h>
#include <unistd.h>

#include "base/os/posix/native.h"
#include "base/os/process.h"

namespace tosavk::os {

timespec LastWrite(const struct stat& status) { return status.st_mtimespec; }
timespec LastChange(const struct stat& status) { return status.st_ctimespec; }

bool CopyAccessList(const char* original, int file) {
  acl_t found = acl_get_file(original, ACL_TYPE_EXTENDED);
  const std::unique_ptr<std::remove_pointer_t<acl_t>, int (*)(void*)> list(found ? found : acl_init(0),
                                                                           acl_free);
  return acl_set_fd_np(file, list.get(), ACL_TYPE_EXTENDED) == 0 || !found;
}

// `fsync` leaves the bytes in the drive's cache, but is all that some file systems have.
bool FlushToDisk(int file) { return fcntl(file, F_FULLFSYNC) == 0 || fsync(file) == 0; }

std::string UserCacheFolder() {
  const std::string home = Environment("HOME");
  return home.empty() ? "" : home + "/Library/Caches";
}

// A bare name is looked for neither where Homebrew installs, nor always where the Vulkan SDK does.
std::span<const char* const> VulkanLoaders() {
  static constexpr const char* kLoaders[] = {"libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib",
                                             "/usr/local/lib/libvulkan.1.dylib"};
  return kLoaders;
}

std::string_view VulkanAdvice() {
  return "install MoltenVK, with `brew install molten-vk vulkan-loader` or the Vulkan SDK";
}

void AdviseHugePages(std::span<std::byte>) {}

}  // namespace tosavk::os
