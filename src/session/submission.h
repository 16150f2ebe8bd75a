// One run of a compiled model, from binding its tensors to reading its results.
#pragma once

#include "session/compiled_model.h"
#include "session/device_state.h"
#include "tosa/random_key.h"

namespace tosavk {

struct Submission::State {
  State(std::shared_ptr<CompiledModel> model, const tosa::RandomKey& random)
      : compiled(std::move(model)), key(random) {}
  State(const State&) = delete;
  ~State();

  // Inputs from `Arrange`. Arrays are copied to spare tensors, and the outputs are spare tensors too.
  Result<> Bind(std::span<const Input* const> inputs);
  // The caller's own tensors.
  Result<> Bind(std::span<const Tensor> inputs, std::span<const Tensor> outputs);
  // For both: adds the copy of the key to `writes`, if the program takes one.
  Result<> BindKey(std::vector<BufferWrite>& writes);

  Result<> Submit(RunQueue::Place place, Waiter& waiter);
  Result<> Finish(Waiter& waiter) const;
  Result<std::vector<DispatchTiming>> Profile() const;

  DeviceState& device() const { return StateOf(compiled->device()); }
  std::span<const Tensor> outputs() const { return std::span(tensors).last(compiled->outputs().size()); }
  std::vector<BindingRef> Bindings() const;
  Result<> RequireComplete() const;

  const std::shared_ptr<CompiledModel> compiled;
  const tosa::RandomKey key;
  std::optional<Tensor> key_tensor;
  std::vector<Tensor> tensors;  // By slot. The contract wants them alive while the run is pending.
  std::optional<SpareTensors::Set> spares;
  std::vector<std::shared_ptr<State>> writers;  // The earlier stages whose spare tensors it reads.
  std::shared_ptr<RunQueue::Run> run;
  bool dequantizes = false;
};

}  // namespace tosavk
