#include <libproc.h>
#include <malloc/malloc.h>
#include <unistd.h>

#include "tests/os/os.h"

namespace tosavk::test {

size_t ThreadCount() {
  proc_taskinfo info{};
  proc_pidinfo(getpid(), PROC_PIDTASKINFO, 0, &info, sizeof info);
  return static_cast<size_t>(info.pti_threadnum);
}

int64_t HeapBytesInUse() {
  malloc_statistics_t statistics{};
  malloc_zone_statistics(nullptr, &statistics);
  return static_cast<int64_t>(statistics.size_in_use);
}

}  // namespace tosavk::test
