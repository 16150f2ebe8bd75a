// The stages of a model with dynamic sizes, each with its own classes of shapes. Most models have only one.
// onnx/stages/cut.h says where another begins.
#pragma once

#include <map>

#include "session/shape_cache.h"
#include "session/submission.h"

namespace tosavk {

// Any thread may use it.
class Stages {
 public:
  // An input of a stage.
  struct Carried {
    Input input;
    std::shared_ptr<Submission::State> writer;    // The run whose spare tensor it is, if any.
    std::optional<std::vector<int64_t>> numbers;  // Once they have been read.
  };
  // A stage that is ready to run.
  struct Step {
    std::shared_ptr<CompiledModel> compiled;
    std::vector<Carried> inputs;  // Its tensors, and then those that it takes as numbers.

    std::vector<const Input*> Tensors() const;
  };
  // Gives a complete run of a stage that is not the last.
  using Runner = std::function<Result<std::shared_ptr<Submission::State>>(const Step&)>;

  Stages(const Device& device, const Model& model);

  const Model& model() const { return model_; }
  ShapeCache& first() const { return *first_; }
  // Runs all stages but the last, from `compiled`, which `first` gave for these inputs.
  Result<Step> ReachLast(std::shared_ptr<CompiledModel> compiled, std::span<const Input* const> inputs,
                         const Runner& run, const KeepWaiting& keep_waiting);

  // Of the stage that was reached last.
  std::shared_ptr<const ProgramInfo> LastInfo();
  CompileCounts counts() const { return counter_->Get(); }

 private:
  struct Later {
    std::shared_ptr<ShapeCache> cache;
    uint64_t used = 0;
  };

  std::shared_ptr<ShapeCache> NewCache(const Model& model) const;
  std::shared_ptr<ShapeCache> Find(const onnx::NextStage& stage);

  const Device device_;
  const Model model_;
  const uint64_t arena_id_;  // That of all its stages and shapes, and of no other program.
  const std::shared_ptr<CompileCounter> counter_ = std::make_shared<CompileCounter>();
  const std::shared_ptr<ShapeCache> first_;

  std::mutex mutex_;
  std::map<Digest, Later> later_;
  uint64_t uses_ = 0;
  std::shared_ptr<ShapeCache> last_ = first_;
};

// Adds the dispatches of a later stage.
void Append(RunProfile& whole, const RunProfile& stage);

}  // namespace tosavk
