#include "vulkan/native/fork.h"

#include <utility>
#include <vector>

#include "base/origin.h"
#include "base/os/process.h"

namespace tosavk::vulkan {
namespace {

struct Registry {
  std::mutex mutex;
  std::list<AtFork::Hold> holds;
  std::vector<std::unique_lock<std::mutex>> held;  // Has room for all, since a fork cannot report a failure.
};

// Never destroyed: a static backend may go after it would have.
Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

void BeforeFork() {
  Registry& registry = TheRegistry();
  registry.mutex.lock();
  for (const AtFork::Hold& hold : registry.holds) registry.held.push_back(hold());
}

void AfterFork() {
  Registry& registry = TheRegistry();
  registry.held.clear();
  registry.mutex.unlock();
}

}  // namespace

AtFork::AtFork(Hold hold) {
  Registry& registry = TheRegistry();
  [[maybe_unused]] static const bool registered = (os::AtFork(BeforeFork, AfterFork, AfterFork), true);
  const std::lock_guard lock(registry.mutex);
  const auto unless_inherited = [origin = Origin(), hold = std::move(hold)] {
    return origin.IsInherited() ? std::unique_lock<std::mutex>() : hold();
  };
  registry.held.reserve(registry.holds.size() + 1);
  entry_ = registry.holds.insert(registry.holds.end(), unless_inherited);
}

AtFork::~AtFork() {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().holds.erase(entry_);
}

}  // namespace tosavk::vulkan
