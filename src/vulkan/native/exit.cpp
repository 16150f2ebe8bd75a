#include "vulkan/native/exit.h"

#include <mutex>
#include <utility>

#include "base/origin.h"
#include "base/os/process.h"

namespace tosavk::vulkan {
namespace {

struct Registry {
  std::mutex mutex;
  std::list<AtExit::Action> actions;
  bool has_run = false;
};

// Never destroyed: a static backend may go after it would have.
Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

void RunActions() {
  Registry& registry = TheRegistry();
  const Deadline deadline = Clock::now() + std::chrono::seconds(10);
  const std::lock_guard lock(registry.mutex);
  if (std::exchange(registry.has_run, true)) return;
  for (const AtExit::Action& action : registry.actions) action(deadline);
}

}  // namespace

AtExit::AtExit(Action quiet) {
  [[maybe_unused]] static const bool registered = (os::AtExit(RunActions), true);
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto unless_inherited = [origin = Origin(), quiet = std::move(quiet)](Deadline deadline) {
    if (!origin.IsInherited()) quiet(deadline);
  };
  entry_ = registry.actions.insert(registry.actions.end(), unless_inherited);
}

void AtExit::MoveAhead() { os::AtExit(RunActions); }

AtExit::~AtExit() {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().actions.erase(entry_);
}

}  // namespace tosavk::vulkan
