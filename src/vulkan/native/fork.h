// A software driver compiles kernels on its own threads as it runs them. A child that is forked meanwhile
// inherits the compiler's locks with no thread to release them, and hangs when it opens a device or exits.
#pragma once

#include <functional>
#include <list>
#include <mutex>

namespace tosavk::vulkan {

// While it lives, `hold` is called before each fork, and the lock that it gives is kept until after it.
class AtFork {
 public:
  using Hold = std::function<std::unique_lock<std::mutex>()>;

  explicit AtFork(Hold hold);
  AtFork(const AtFork&) = delete;
  ~AtFork();

 private:
  std::list<Hold>::iterator entry_;
};

}  // namespace tosavk::vulkan
