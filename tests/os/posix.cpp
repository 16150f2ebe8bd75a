#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "tests/os/os.h"

namespace tosavk::test {

void SetVariable(const char* name, const char* value) { setenv(name, value, 1); }

size_t PageBytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

bool SetAccessible(std::span<const std::byte> pages, bool is_accessible) {
  const int access = is_accessible ? PROT_READ | PROT_WRITE : PROT_NONE;
  return mprotect(const_cast<std::byte*>(pages.data()), pages.size(), access) == 0;
}

Obstacle ObstructWriting(const std::filesystem::path&) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{8, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  return {{nullptr, [usual](void*) { setrlimit(RLIMIT_FSIZE, &usual); }}, "too large"};
}

}  // namespace tosavk::test
