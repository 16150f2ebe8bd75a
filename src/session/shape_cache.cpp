#include "session/shape_cache.h"

#include <algorithm>
#include <ranges>

#include "backend/budget.h"
#include "base/guard.h"
#include "base/result.h"
#include "session/waiter.h"

namespace tosavk {
namespace {

// Each keeps its recorded commands, which spares a shape that comes again a fraction of a millisecond.
constexpr size_t kMaxSpecialized = 16;

// Moves those for which `goes` holds, so that they can be unloaded outside the lock.
template <typename T>
void MoveIf(std::list<T>& from, std::list<T>& to, const auto& goes) {
  for (auto next = from.begin(); next != from.end();) {
    if (const auto entry = next++; goes(*entry)) to.splice(to.end(), from, entry);
  }
}

}  // namespace

void CompileCounter::Count(CompiledModel& made, bool is_class) {
  if (made.outputs().empty()) return;
  const std::lock_guard lock(mutex_);
  if (made.first()) {
    ++counts_.evaluations;
    return;
  }
  ++(is_class ? counts_.classes : counts_.fixed_shapes);
  const std::shared_ptr<const ProgramInfo> info = *made.Describe();
  counts_.kernels_compiled += info->kernels_compiled;
  counts_.kernels_from_cache += info->kernels_from_cache;
}

CompileCounts CompileCounter::Get() {
  const std::lock_guard lock(mutex_);
  return counts_;
}

ShapeCache::ShapeCache(Device device, Model model, uint64_t arena_id, std::shared_ptr<CompileCounter> counter)
    : device_(std::move(device)),
      model_(std::move(model)),
      arena_id_(arena_id),
      counter_(std::move(counter)),
      spares_(SpareTensors::Create(device_)) {}

ShapeCache::Compiled ShapeCache::Get(Shapes shapes, const KeepWaiting& keep_waiting) {
  for (size_t i = 0; const Port& port : model_.inputs()) {
    if (shapes[i++].size() == port.shape.size() || !port.has_rank) continue;
    // It is a list of one, which stands for a scalar.
    std::vector<std::vector<int64_t>> as_declared(shapes.begin(), shapes.end());
    as_declared[i - 1] = port.shape;
    return Get(as_declared, keep_waiting);
  }
  for (;;) {
    std::unique_lock lock(mutex_);
    if (std::shared_ptr<CompiledModel> compiled = FindShape(shapes)) {
      NoteUse(compiled);
      return compiled;
    }
    auto other = std::ranges::find_if(
        pending_, [&](const Pending& pending) { return std::ranges::equal(pending.shapes, shapes); });
    const bool is_same = other != pending_.end();
    if (!is_same) {
      const Dimensions dimensions(model_.inputs(), shapes);
      std::optional<Match> match = FindClass(dimensions);
      other = std::ranges::find_if(pending_, [&](const Pending& pending) {
        return !match && pending.candidates && pending.candidates->Bind(dimensions);
      });
      if (other == pending_.end()) return Add(shapes, dimensions, std::move(match), lock);
    }
    const std::shared_future<Compiled> result = other->result;
    lock.unlock();
    for (Waiter waiter({}, keep_waiting); result.wait_for(waiter.Slice()) != std::future_status::ready;)
      TRY(waiter.Check());
    // If the other caller stopped its load, this one still wants it.
    if (is_same && (result.get() || result.get().error().code != ErrorCode::kDeadlineExpired))
      return result.get();
  }
}

std::shared_ptr<CompiledModel> ShapeCache::FindShape(Shapes shapes) {
  for (const std::shared_ptr<CompiledModel>& compiled : std::views::reverse(specialized_)) {
    if (compiled->HasShapes(shapes)) return compiled;
  }
  for (const Class& entry : std::views::reverse(classes_)) {
    if (entry.first->HasShapes(shapes)) return entry.first;
  }
  return nullptr;
}

// Guards record every decision, so at most one class has a shape, and the order of looking does not matter.
std::optional<ShapeCache::Match> ShapeCache::FindClass(const Dimensions& dimensions) const {
  for (const Class& entry : std::views::reverse(classes_)) {
    const std::optional<SizeValues> values = entry.shapes ? entry.shapes->Bind(dimensions) : std::nullopt;
    if (!values) continue;
    Match match{entry.first};
    for (const Sizes& output : entry.shapes->outputs) match.outputs.push_back((*values)(output));
    return match;
  }
  return std::nullopt;
}

Result<ShapeCache::Class> ShapeCache::CompileClass(Shapes shapes) const {
  const std::unique_ptr<SymbolicModel> symbolic = TRY(SymbolicModel::Import(model_, shapes));
  auto first = TRY(CompiledModel::Load(device_, *symbolic, shapes, arena_id_, spares_));
  return Class{std::move(first), symbolic->shape_class()};
}

Result<ShapeCache::Class> ShapeCache::Make(Shapes shapes, const Dimensions& dimensions,
                                           std::optional<Match> match) const {
  Result<Class> made;
  if (match) {
    made = CompiledModel::Specialize(match->first, dimensions.values, shapes, match->outputs)
               .transform([](auto compiled) { return Class{std::move(compiled)}; });
  }
  // The class itself, or the arena that it keeps, may take the room that is lacking. Once it is let go of,
  // it can be evicted, and this shape become its first.
  if (!std::exchange(match, std::nullopt) || (!made && backend::LacksRoom(made.error())))
    made = CompileClass(shapes);
  if (made || !MayFallBack(made.error())) return made;
  const Model fixed = TRY(FixShapes(model_, shapes));
  if (!fixed.IsFixed()) {
    const std::unique_ptr<SymbolicModel> stage =
        TRY(SymbolicModel::Import(model_, shapes, /*is_fixed=*/true));
    return Class{
        TRY(CompiledModel::Load(device_, *stage, shapes, arena_id_, spares_, FallbackNote(made.error())))};
  }
  ArtifactRef artifact = fixed.artifact();
  artifact.arena_id = arena_id_;
  return Class{TRY(CompiledModel::Load(device_, artifact, fixed.inputs(), fixed.outputs(), spares_,
                                       FallbackNote(made.error())))};
}

ShapeCache::Compiled ShapeCache::Add(Shapes shapes, const Dimensions& dimensions, std::optional<Match> match,
                                     std::unique_lock<std::mutex>& lock) {
  // Nothing may throw while others wait for the promise, so the lists' nodes are made first.
  std::promise<Compiled> promise;
  std::list<Class> classes(1);
  Programs programs(1);
  const auto pending = pending_.insert(
      pending_.end(), {shapes, match ? std::nullopt : std::make_optional<ShapeClass>(model_.inputs(), shapes),
                       promise.get_future()});
  // Compiling takes long, and must not hold up runs at other shapes. Nor must unloading.
  lock.unlock();
  Result<Class> made = Guard([&] { return Make(shapes, dimensions, std::move(match)); });
  Compiled compiled = made ? Compiled(made->first) : std::unexpected(made.error());
  lock.lock();
  pending_.erase(pending);
  if (made) counter_->Count(*made->first, made->shapes.has_value());
  if (made && made->first->first()) {
    programs.front() = made->first;
    specialized_.splice(specialized_.end(), programs);
  } else if (made) {
    classes.front() = *std::move(made);
    classes_.splice(classes_.end(), classes);
  }
  if (compiled) NoteUse(*compiled);
  Trim(programs, classes);
  lock.unlock();
  promise.set_value(compiled);
  return compiled;
}

void ShapeCache::NoteUse(const std::shared_ptr<CompiledModel>& compiled) {
  last_ = compiled;
  ends_stage_ = compiled->next() != nullptr;
  if (const auto shape = std::ranges::find(specialized_, compiled); shape != specialized_.end())
    specialized_.splice(specialized_.end(), specialized_, shape);
  const auto entry =
      std::ranges::find(classes_, compiled->first() ? compiled->first() : compiled, &Class::first);
  if (entry == classes_.end()) return;
  entry->used = Clock::now();
  classes_.splice(classes_.end(), classes_, entry);
}

void ShapeCache::Trim(Programs& dropped_shapes, std::list<Class>& dropped_classes) {
  if (specialized_.size() > kMaxSpecialized)
    dropped_shapes.splice(dropped_shapes.end(), specialized_, specialized_.begin());
  if (classes_.size() <= model_.options().max_shapes) return;
  KeepLastInfo();
  MoveIf(specialized_, dropped_shapes,
         [&](const auto& shape) { return shape->first() == classes_.front().first; });
  dropped_classes.splice(dropped_classes.end(), classes_, classes_.begin());
}

void ShapeCache::KeepLastInfo() {
  if (const std::shared_ptr<CompiledModel> last = last_.lock())
    last_info_ = last->Describe().value_or(nullptr);
}

std::shared_ptr<const ProgramInfo> ShapeCache::LastInfo() {
  const std::lock_guard lock(mutex_);
  KeepLastInfo();
  return last_info_;
}

bool ShapeCache::EndsStage() {
  const std::lock_guard lock(mutex_);
  return ends_stage_;
}

bool ShapeCache::DropIdleShapes() {
  Programs dropped;
  const std::lock_guard lock(mutex_);
  KeepLastInfo();
  MoveIf(specialized_, dropped, [](const auto& shape) { return shape.use_count() == 1; });
  return !dropped.empty();
}

std::list<ShapeCache::Class>::iterator ShapeCache::FindOldestIdle() {
  return std::ranges::find(classes_, 1, [](const Class& entry) { return entry.first.use_count(); });
}

std::optional<ShapeCache::Clock::time_point> ShapeCache::OldestIdleClass() {
  const std::lock_guard lock(mutex_);
  const auto oldest = FindOldestIdle();
  return oldest == classes_.end() ? std::nullopt : std::optional(oldest->used);
}

void ShapeCache::DropOldestIdleClass() {
  std::list<Class> dropped;
  const std::lock_guard lock(mutex_);
  KeepLastInfo();
  if (const auto oldest = FindOldestIdle(); oldest != classes_.end())
    dropped.splice(dropped.end(), classes_, oldest);
}

}  // namespace tosavk
