#include "session/shape_cache.h"

#include <algorithm>
#include <atomic>

#include "base/guard.h"
#include "base/result.h"
#include "session/waiter.h"

namespace tosavk {
namespace {

std::atomic<uint64_t> last_arena_id = 0;

}  // namespace

ShapeCache::ShapeCache(Device device, Model model)
    : device_(std::move(device)), model_(std::move(model)), arena_id_(++last_arena_id) {}

std::shared_ptr<CompiledModel> ShapeCache::Find(Shapes shapes) {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return std::ranges::equal(entry.compiled->inputs(), shapes,
                              [](const auto& slot, const auto& shape) { return slot.port.shape == shape; });
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found);
  found->used = Clock::now();
  last_info_ = found->compiled->info();
  return found->compiled;
}

ShapeCache::Compiled ShapeCache::Get(Shapes shapes, const KeepWaiting& keep_waiting) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (std::shared_ptr<CompiledModel> compiled = Find(shapes)) return compiled;
    const auto begun = std::ranges::find_if(
        compilations_, [&](const Compilation& other) { return std::ranges::equal(other.shapes, shapes); });
    if (begun == compilations_.end()) return Compile(shapes, lock);
    const std::shared_future<Compiled> result = begun->result;
    lock.unlock();
    for (Waiter waiter({}, keep_waiting); result.wait_for(waiter.Slice()) != std::future_status::ready;)
      TRY(waiter.Check());
    // If the other caller stopped its load, this one still wants it.
    if (result.get() || result.get().error().code != ErrorCode::kDeadlineExpired) return result.get();
  }
}

ShapeCache::Compiled ShapeCache::Compile(Shapes shapes, std::unique_lock<std::mutex>& lock) {
  std::promise<Compiled> promise;
  std::list<Entry> added(1), dropped;
  const auto begun =
      compilations_.insert(compilations_.end(), {{shapes.begin(), shapes.end()}, promise.get_future()});
  // Compiling takes long, and must not hold up runs at other shapes. Nor must unloading.
  lock.unlock();
  Compiled compiled = Guard([&]() -> Compiled {
    const Model fixed = TRY(FixShapes(model_, shapes));
    return CompiledModel::Load(device_, fixed, /*variables_of=*/{}, arena_id_);
  });
  lock.lock();
  compilations_.erase(begun);
  if (compiled) {
    added.front() = {*compiled, Clock::now()};
    entries_.splice(entries_.end(), added);
    last_info_ = (*compiled)->info();
    if (entries_.size() > model_.options().max_shapes)
      dropped.splice(dropped.end(), entries_, entries_.begin());
  }
  lock.unlock();
  promise.set_value(compiled);
  return compiled;
}

std::shared_ptr<const ProgramInfo> ShapeCache::LastInfo() {
  const std::lock_guard lock(mutex_);
  return last_info_;
}

std::list<ShapeCache::Entry>::iterator ShapeCache::FindOldestIdle() {
  return std::ranges::find(entries_, 1, [](const Entry& entry) { return entry.compiled.use_count(); });
}

std::optional<ShapeCache::Clock::time_point> ShapeCache::OldestIdle() {
  const std::lock_guard lock(mutex_);
  const auto oldest = FindOldestIdle();
  return oldest == entries_.end() ? std::nullopt : std::optional(oldest->used);
}

void ShapeCache::DropOldestIdle() {
  std::list<Entry> dropped;
  const std::lock_guard lock(mutex_);
  if (const auto oldest = FindOldestIdle(); oldest != entries_.end())
    dropped.splice(dropped.end(), entries_, oldest);
}

}  // namespace tosavk
