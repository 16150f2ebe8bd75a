// A model that is compiled for one shape of each input, and the tensors that its finished runs have left.
#pragma once

#include <mutex>

#include "tosavk/session.h"

namespace tosavk {

class CompiledModel {
 public:
  // An input or an output.
  struct Slot {
    Port port;
    TensorType type;    // On the device.
    std::string label;  // Starts a message: `input "x"`.
  };
  // A tensor or none for each slot.
  using TensorSet = std::vector<std::optional<Tensor>>;

  // The model must be fixed. The last two are as in ArtifactRef.
  static Result<std::shared_ptr<CompiledModel>> Load(const Device& device, const Model& model,
                                                     Program variables_of = {}, uint64_t arena_id = 0);
  CompiledModel(Device device, const Model& model);
  CompiledModel(const CompiledModel&) = delete;
  ~CompiledModel();

  const Device& device() const { return device_; }
  Program program() const { return program_; }
  const std::shared_ptr<const ProgramInfo>& info() const { return info_; }
  // The inputs, and then the outputs.
  std::span<const Slot> slots() const { return slots_; }
  std::span<const Slot> inputs() const { return slots().first(input_count_); }
  std::span<const Slot> outputs() const { return slots().subspan(input_count_); }

  // Each set that is taken must be returned, with the tensors that nothing else uses.
  TensorSet TakeSpares();
  void ReturnSpares(TensorSet set) noexcept;
  // False if there were none.
  bool DropSpares();

 private:
  const Device device_;
  Program program_{};
  std::shared_ptr<const ProgramInfo> info_;
  std::vector<Slot> slots_;
  const size_t input_count_;

  std::mutex mutex_;
  std::vector<TensorSet> spares_;
  size_t sets_in_use_ = 0;
};

}  // namespace tosavk
