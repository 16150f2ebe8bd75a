// The backend's objects and the tables that give them handles. One mutex, the backend's, guards the
// tables and every counter here.
#pragma once

#include <atomic>
#include <memory>
#include <unordered_map>
#include <vector>

#include "backend/loader.h"
#include "base/result.h"

namespace tosavk::backend {

// One program, or all that share variables or an arena.
struct Family {
  uint32_t pending = 0;
  bool exclusive = false;  // One of them is being reset or profiled.
  SharedArena arena;       // Empty unless they share one.

  bool InUse() const { return pending || exclusive; }
};

// Counts include the objects that are still being made.
struct ContextObject {
  static constexpr const char* kKind = "context";
  uint32_t buffers = 0, programs = 0, queues = 0, events = 0;
  WeightStore weights;
  std::shared_ptr<vulkan::PipelineCache> pipelines;
  std::map<uint64_t, std::weak_ptr<Family>> by_arena_id;
};

struct BufferObject {
  static constexpr const char* kKind = "buffer";
  ContextObject* context;
  BufferDesc desc;
  Charge charge;
  std::unique_ptr<vulkan::Memory> memory;
  uint32_t readers = 0, writers = 0;  // Bindings of pending runs.
  uint32_t transfers = 0;
  bool is_weight = false;  // A load has named it, so its digest may be remembered.

  bool InUse() const { return readers || writers || transfers; }
};

struct ProgramObject : LoadedProgram {
  static constexpr const char* kKind = "program";
  ContextObject* context;
  Context context_handle;
  std::shared_ptr<Family> family;
  bool shares_arena = false;
  // The one that it was specialized from, which is charged for what they share.
  std::shared_ptr<const ProgramObject> compiled;
  uint32_t pending = 0;  // Runs, and a reset.
  Charge expressions;    // Those of a guest's symbolic sizes.

  bool InUse() const { return pending; }
};

// What loading gives for a request that makes no program, since the contract wants one.
struct PlaceholderObject {
  static constexpr const char* kKind = "program";
  ContextObject* context;

  bool InUse() const { return false; }
};

struct QueueObject {
  static constexpr const char* kKind = "queue";
  ContextObject* context;
  uint32_t pending = 0;

  bool InUse() const { return pending; }
};

// What a run needs kept alive and unchanged while it is pending.
struct Claim {
  QueueObject* queue = nullptr;
  std::shared_ptr<ProgramObject> program;  // Null once released.
  std::vector<BufferObject*> buffers;      // In slot order, as is `bindings`.
  std::vector<vulkan::Binding> bindings;   // They end with those of `arena`.
  SharedArena::Buffers arena;              // Empty if the program has its own.

  void Take() const { Count(1); }
  void Release() {
    if (program) Count(UINT32_MAX);
    program = nullptr;
    arena.clear();
  }

 private:
  void Count(uint32_t step) const {
    queue->pending += step;
    program->pending += step;
    program->family->pending += step;
    const size_t inputs = program->info.model.inputs.size();
    for (size_t i = 0; i < buffers.size(); ++i)
      (i < inputs ? buffers[i]->readers : buffers[i]->writers) += step;
  }
};

struct EventObject {
  static constexpr const char* kKind = "event";
  ContextObject* context;
  Claim claim;
  std::unique_ptr<vulkan::Run> run;
};

// One sequence for all kinds and all backends, so that no handle ever means a second object.
inline std::atomic<uint64_t> last_handle = 0;

template <typename Handle, typename Object>
class Table {
 public:
  // A null object holds the place of one that is not ready, and cannot be found.
  Handle Add(std::shared_ptr<Object> object) {
    return objects_.emplace(Handle{++last_handle}, std::move(object)).first->first;
  }
  void Set(Handle handle, std::shared_ptr<Object> object) { objects_.at(handle) = std::move(object); }
  void Remove(Handle handle) { objects_.erase(handle); }
  bool Has(Handle handle) const { return objects_.contains(handle); }
  size_t size() const { return objects_.size(); }
  std::vector<Handle> Handles() const {
    std::vector<Handle> handles;
    for (const auto& [handle, object] : objects_) handles.push_back(handle);
    return handles;
  }

  Result<std::shared_ptr<Object>> Find(Handle handle) const {
    const auto found = objects_.find(handle);
    if (found != objects_.end() && found->second) return found->second;
    return Fail(ErrorCode::kInvalidArgument, "{} is not a live {}", static_cast<uint64_t>(handle),
                Object::kKind);
  }

 private:
  std::unordered_map<Handle, std::shared_ptr<Object>> objects_;
};

using BufferTable = Table<Buffer, BufferObject>;

}  // namespace tosavk::backend
