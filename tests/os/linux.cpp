#include <malloc.h>

#include "tests/os/os.h"

namespace tosavk::test {

size_t ThreadCount() {
  return static_cast<size_t>(std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}));
}

int64_t HeapBytesInUse() { return mallinfo().uordblks; }

}  // namespace tosavk::test
