#include "session/compiled_model.h"

#include "base/guard.h"
#include "base/result.h"
#include "session/device_state.h"
#include "tosa/random_key.h"

namespace tosavk {

Result<std::shared_ptr<CompiledModel>> CompiledModel::Load(const Device& device, const ArtifactRef& artifact,
                                                           std::span<const Port> inputs,
                                                           std::span<const Port> outputs,
                                                           std::shared_ptr<SpareTensors> spares,
                                                           const std::string& fallback) {
  const auto compiled = std::make_shared<CompiledModel>(device, inputs.size(), std::move(spares));
  for (const Port& port : inputs)
    compiled->slots_.push_back({port, port.OnDevice(), "input " + Quote(port.name)});
  for (const Port& port : outputs)
    compiled->slots_.push_back({port, port.OnDevice(), "output " + Quote(port.name)});
  Backend& backend = device.backend();
  compiled->program_ =
      TRY(StateOf(device).WithRoom([&] { return backend.LoadProgram(device.context(), artifact); }));
  ProgramInfo info = TRY(backend.DescribeProgram(compiled->program_));
  compiled->takes_key_ = tosa::EndsWithRandomKey(info.model.inputs);
  if (!fallback.empty()) info.fallbacks.push_back(fallback);
  compiled->info_ = std::make_shared<const ProgramInfo>(std::move(info));
  return compiled;
}

Result<std::shared_ptr<CompiledModel>> CompiledModel::Specialize(const std::shared_ptr<CompiledModel>& first,
                                                                 std::span<const int64_t> dimensions,
                                                                 Shapes inputs, Shapes outputs) {
  const Device& device = first->device_;
  const auto compiled = std::make_shared<CompiledModel>(device, inputs.size(), first->spares_);
  compiled->first_ = first;
  compiled->slots_ = first->slots_;
  compiled->takes_key_ = first->takes_key_;
  for (size_t i = 0; Slot& slot : compiled->slots_) {
    slot.port.shape = i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
    slot.type = slot.port.OnDevice();
    ++i;
  }
  compiled->program_ = TRY(StateOf(device).WithRoom(
      [&] { return device.backend().SpecializeProgram(first->program_, dimensions); }));
  return compiled;
}

CompiledModel::CompiledModel(Device device, size_t input_count, std::shared_ptr<SpareTensors> spares)
    : device_(std::move(device)), input_count_(input_count), spares_(std::move(spares)) {}

CompiledModel::~CompiledModel() { StateOf(device_).Release(program_); }

Result<std::shared_ptr<const ProgramInfo>> CompiledModel::Describe() {
  return Guard([&]() -> Result<std::shared_ptr<const ProgramInfo>> {
    const std::lock_guard lock(mutex_);
    if (!info_) info_ = std::make_shared<const ProgramInfo>(TRY(device_.backend().DescribeProgram(program_)));
    return info_;
  });
}

}  // namespace tosavk
