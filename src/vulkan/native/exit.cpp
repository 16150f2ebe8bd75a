#include "vulkan/native/exit.h"

#include <unistd.h>

#include <cstdlib>
#include <mutex>

namespace tosavk::vulkan {
namespace {

struct Registry {
  const pid_t process = getpid();
  std::mutex mutex;
  std::list<AtExit::Action> actions;
};

// Never destroyed: a static backend may go after it would have.
Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

void RunActions() {
  Registry& registry = TheRegistry();
  // A forked child has the devices but none of their threads.
  if (getpid() != registry.process) return;
  const Deadline deadline = Clock::now() + std::chrono::seconds(10);
  const std::lock_guard lock(registry.mutex);
  for (const AtExit::Action& action : registry.actions) action(deadline);
}

}  // namespace

AtExit::AtExit(Action quiet) {
  [[maybe_unused]] static const int registered = std::atexit(RunActions);
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  entry_ = registry.actions.insert(registry.actions.end(), std::move(quiet));
}

AtExit::~AtExit() {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().actions.erase(entry_);
}

}  // namespace tosavk::vulkan
