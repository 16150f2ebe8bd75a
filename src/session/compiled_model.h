// A model that is ready to run at one shape of each input.
#pragma once

#include <mutex>

#include "session/shapes.h"
#include "session/spare_tensors.h"

namespace tosavk {

class SymbolicModel;
namespace onnx {
struct NextStage;
}

class CompiledModel {
 public:
  // An input or an output.
  struct Slot {
    Port port;
    TensorType type;    // On the device.
    std::string label;  // Starts a message: `input "x"`.
  };

  // The ports must be fixed. `fallback`, unless it is empty, joins those of the program.
  static Result<std::shared_ptr<CompiledModel>> Load(const Device& device, const ArtifactRef& artifact,
                                                     std::span<const Port> inputs,
                                                     std::span<const Port> outputs,
                                                     std::shared_ptr<SpareTensors> spares,
                                                     const std::string& fallback = "");
  // For the `shapes` that it was imported at. A stage with no outputs gets no program.
  static Result<std::shared_ptr<CompiledModel>> Load(const Device& device, const SymbolicModel& model,
                                                     Shapes shapes, uint64_t arena_id,
                                                     std::shared_ptr<SpareTensors> spares,
                                                     const std::string& fallback = "");
  // For other `dimensions` of the class that `first` was loaded for, which give its slots these shapes.
  static Result<std::shared_ptr<CompiledModel>> Specialize(const std::shared_ptr<CompiledModel>& first,
                                                           std::span<const int64_t> dimensions, Shapes inputs,
                                                           Shapes outputs);
  CompiledModel(Device device, size_t input_count, std::shared_ptr<SpareTensors> spares);
  CompiledModel(const CompiledModel&) = delete;
  ~CompiledModel();

  const Device& device() const { return device_; }
  Program program() const { return program_; }
  // The one that it was specialized from, or null.
  const std::shared_ptr<CompiledModel>& first() const { return first_; }
  bool HasShapes(Shapes shapes) const;
  // Null for the last stage.
  const std::shared_ptr<const onnx::NextStage>& next() const { return next_; }
  // A specialized one is described only when this is first called.
  Result<std::shared_ptr<const ProgramInfo>> Describe();
  // The inputs, and then the outputs.
  std::span<const Slot> slots() const { return slots_; }
  std::span<const Slot> inputs() const { return slots().first(input_count_); }
  std::span<const Slot> outputs() const { return slots().subspan(input_count_); }
  // Whether the program has a slot for a random key between the two.
  bool takes_key() const { return takes_key_; }
  SpareTensors& spares() const { return *spares_; }

 private:
  const Device device_;
  Program program_{};
  std::shared_ptr<CompiledModel> first_;
  std::vector<Slot> slots_;
  std::vector<std::vector<int64_t>> numbers_;
  std::shared_ptr<const onnx::NextStage> next_;
  const size_t input_count_;
  bool takes_key_ = false;
  const std::shared_ptr<SpareTensors> spares_;

  std::mutex mutex_;
  std::shared_ptr<const ProgramInfo> info_;
};

}  // namespace tosavk
