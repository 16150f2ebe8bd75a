// A process may exit with work pending. Nothing is torn down then, but neither our threads nor a software
// driver's may still be in the driver when its own exit handlers run.
#pragma once

#include <functional>
#include <list>

#include "vulkan/runtime.h"

namespace tosavk::vulkan {

// While it lives, `quiet` is called at exit, before the handlers of any library that was loaded before
// the first of these was made. It should return by the deadline.
class AtExit {
 public:
  using Action = std::function<void(Deadline)>;

  explicit AtExit(Action quiet);
  AtExit(const AtExit&) = delete;
  ~AtExit();

  // Puts the actions before the destructors of all globals that have been made by now.
  static void MoveAhead();

 private:
  std::list<Action>::iterator entry_;
};

}  // namespace tosavk::vulkan
