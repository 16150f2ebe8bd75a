#include "session/shape_cache.h"

#include <algorithm>

#include "base/result.h"

namespace tosavk {

std::optional<Session> ShapeCache::Find(std::span<const std::vector<int64_t>> shapes) {
  const auto found = std::ranges::find_if(sessions_, [&](const Session& session) {
    return std::ranges::equal(session.inputs(), shapes, {}, &Port::shape);
  });
  if (found == sessions_.end()) return std::nullopt;
  sessions_.splice(sessions_.begin(), sessions_, found);
  return *found;
}

Result<Session> ShapeCache::Get(const Device& device, std::span<const std::vector<int64_t>> shapes) {
  std::unique_lock lock(mutex_);
  if (std::optional<Session> session = Find(shapes)) return *std::move(session);
  // Compiling takes long, and must not hold up runs at other shapes.
  lock.unlock();
  std::vector<NamedShape> named;
  for (const Port& input : model_.inputs()) named.push_back({input.name, shapes[named.size()]});
  const Model fixed = TRY(model_.Fix(named));
  const Session compiled = TRY(Session::Load(device, fixed));
  lock.lock();
  if (std::optional<Session> session = Find(shapes)) return *std::move(session);
  sessions_.push_front(compiled);
  if (sessions_.size() > model_.options().max_shapes) sessions_.pop_back();
  return compiled;
}

}  // namespace tosavk
