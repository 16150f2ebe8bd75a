// What a model with dynamic sizes has been compiled into: a program for each class of shapes that it has met,
// and programs for the latest further shapes of those classes.
#pragma once

#include <chrono>
#include <future>
#include <list>
#include <mutex>

#include "session/compiled_model.h"
#include "session/symbolic_model.h"

namespace tosavk {

// What the stages of one model have compiled. Any thread may use it.
class CompileCounter {
 public:
  void Count(CompiledModel& made, bool is_class);
  CompileCounts Get();

 private:
  std::mutex mutex_;
  CompileCounts counts_;
};

class ShapeCache {
 public:
  using Clock = std::chrono::steady_clock;
  using Compiled = Result<std::shared_ptr<CompiledModel>>;

  ShapeCache(Device device, Model model, uint64_t arena_id, std::shared_ptr<CompileCounter> counter);

  // Threads that ask for one new class share its compilation, and those that ask for one shape its failure
  // too. Drops what was used longest ago if there is too much.
  Compiled Get(Shapes shapes, const KeepWaiting& keep_waiting);
  // Of what `Get` gave last.
  std::shared_ptr<const ProgramInfo> LastInfo();
  // Whether another stage follows that.
  bool EndsStage();

  // A program is idle if the cache alone holds it, and a class only if none was specialized from it.

  // Those that were specialized. False if there were none.
  bool DropIdleShapes();
  // The time of its last use.
  std::optional<Clock::time_point> OldestIdleClass();
  void DropOldestIdleClass();

 private:
  using Programs = std::list<std::shared_ptr<CompiledModel>>;
  struct Class {
    std::shared_ptr<CompiledModel> first;
    std::optional<ShapeClass> shapes;  // None if it was compiled with fixed sizes.
    Clock::time_point used{};
  };
  // A call that is making a program, which other calls may wait for.
  struct Pending {
    Shapes shapes;
    std::optional<ShapeClass> candidates;  // If it is compiling: the shapes that its class might have.
    std::shared_future<Compiled> result;
  };
  // How a class can serve a shape.
  struct Match {
    std::shared_ptr<CompiledModel> first;
    std::vector<std::vector<int64_t>> outputs;
  };

  // These take no lock. Where `Make` specializes the match, `first` is the result of that.
  Result<Class> Make(Shapes shapes, const Dimensions& dimensions, std::optional<Match> match) const;
  Result<Class> CompileClass(Shapes shapes) const;

  // These need the mutex. `Add` lets go of it.
  std::shared_ptr<CompiledModel> FindShape(Shapes shapes);
  std::optional<Match> FindClass(const Dimensions& dimensions) const;
  Compiled Add(Shapes shapes, const Dimensions& dimensions, std::optional<Match> match,
               std::unique_lock<std::mutex>& lock);
  void NoteUse(const std::shared_ptr<CompiledModel>& compiled);
  void Trim(Programs& dropped_shapes, std::list<Class>& dropped_classes);
  void KeepLastInfo();
  std::list<Class>::iterator FindOldestIdle();

  const Device device_;
  const Model model_;
  const uint64_t arena_id_;
  const std::shared_ptr<CompileCounter> counter_;
  const std::shared_ptr<SpareTensors> spares_;

  std::mutex mutex_;
  // The last used last.
  std::list<Class> classes_;
  Programs specialized_;
  std::list<Pending> pending_;
  std::weak_ptr<CompiledModel> last_;
  bool ends_stage_ = false;
  std::shared_ptr<const ProgramInfo> last_info_;  // For when that has been dropped.
};

}  // namespace tosavk
