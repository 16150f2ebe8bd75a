// One block of a plan as command buffers, with all else that one run in flight needs to itself.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "vulkan/native/pipelines.h"
#include "vulkan/native/recycler.h"

namespace tosavk::vulkan {

// What all recordings of a program share.
struct Resources {
  Heaps& heaps;
  compiler::Plan plan;
  std::shared_ptr<const Pipelines> pipelines;
  Recycler* recycler = nullptr;  // Null if its recordings have objects of their own.
  bool poison = false;
  uint32_t slots = 0;
  const void* queue_id = nullptr;  // As in ExecutableOptions, and never null once it runs.
  // By the plan's index. Null for a slot, the status word, an arena that runs bind, and a buffer that only
  // loading needed.
  std::vector<std::shared_ptr<Storage>> buffers;
  // The plan's, for runs that outlive it. Null if they are not reported.
  std::shared_ptr<const std::vector<std::string>> failures;
};

// Dispatches that fit one submission, of at most `max_submit_work`, or a loop with no count.
struct Step {
  vk::CommandBuffer commands;  // For a loop: copies its flag to where `LoopIsActive` reads.
  uint64_t work = 0;
  uint32_t dispatches = 0;
  std::vector<uint32_t> numbers;  // In a timed recording: of each dispatch, as in PlanSummary.
  uint32_t first_query = 0;
  std::vector<Step> body;   // Not empty exactly for a loop.
  uint64_t iterations = 0;  // In one run of the body: itself, and those of its counted loops.
};

class Recording {
 public:
  // Kernels with descriptors are tied to `bindings`. With addresses they may be empty until `Bind`.
  // `timed` puts a barrier and a timestamp after every dispatch.
  static Result<std::unique_ptr<Recording>> Create(const Resources& resources, const compiler::Block& block,
                                                   std::span<const Binding> bindings, bool timed = false);
  explicit Recording(const Resources& resources) : resources_(resources), gpu_(resources.heaps.gpu()) {}
  ~Recording();

  Gpu& gpu() const { return gpu_; }
  const std::vector<Step>& steps() const { return steps_; }
  const Resources& resources() const { return resources_; }
  vk::Fence fence() const { return objects_->fence(); }
  // The commands of all steps, if they make one submission. Otherwise empty.
  std::span<const vk::CommandBuffer> whole() const { return whole_; }
  uint64_t whole_work() const { return whole_work_; }
  // Those of the counted loops that lie in no other loop.
  uint64_t counted_iterations() const { return counted_iterations_; }
  bool timed() const { return bool(queries_); }

  bool IsBoundTo(std::span<const Binding> bindings) const;
  // False if they need another recording: descriptors, and the addresses of arenas, are in its commands.
  bool CanRebind(std::span<const Binding> bindings) const;
  // Only writes the table of addresses. No run may be using the recording.
  Result<> Bind(std::span<const Binding> bindings);

  // Before each run but the first.
  Result<> ClearStatus();

  // After the step has run.
  Result<std::optional<uint32_t>> Failure() const;  // Its place in `Resources::failures`.
  Result<bool> LoopIsActive() const;
  Result<std::vector<uint64_t>> Timestamps(const Step& step) const;
  // After the last step. Always true outside poison mode.
  bool GuardsAreIntact() const;

  // The runs and waiting threads that use it. It is free for another run at zero.
  std::atomic<uint32_t> users = 0;

 private:
  friend class Recorder;

  struct Place {
    uint64_t storage = 0, offset = 0;
    bool operator==(const Place&) const = default;
  };

  Result<uint32_t> ReadFlag(const Storage& storage, const char* what) const;

  const Resources& resources_;
  Gpu& gpu_;
  std::vector<Place> bound_;
  std::vector<uint64_t> arenas_;  // The ids of those that were bound.
  // For each slot and offset in it that a kernel uses, its entry in the table.
  std::map<std::pair<uint32_t, uint64_t>, uint32_t> entries_;
  std::unique_ptr<RecordingObjects> objects_;
  Storage* table_ = nullptr;
  Storage* status_ = nullptr;          // The host sees it, so a run that passes copies nothing.
  std::unique_ptr<Storage> readback_;  // A loop's flag, and then the guards.
  uint64_t guard_bytes_ = 0;
  bool has_descriptors_ = false;
  Owned<vk::QueryPool> queries_;
  std::vector<Step> steps_;
  std::vector<vk::CommandBuffer> whole_;
  uint64_t whole_work_ = 0, counted_iterations_ = 0;
};

}  // namespace tosavk::vulkan
