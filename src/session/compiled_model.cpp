#include "session/compiled_model.h"

#include "base/guard.h"
#include "base/result.h"
#include "session/device_state.h"
#include "session/symbolic_model.h"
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

Result<std::shared_ptr<CompiledModel>> CompiledModel::Load(const Device& device, const SymbolicModel& model,
                                                           Shapes shapes, uint64_t arena_id,
                                                           std::shared_ptr<SpareTensors> spares,
                                                           const std::string& fallback) {
  ArtifactRef artifact = model.artifact();
  artifact.arena_id = arena_id;
  std::shared_ptr<CompiledModel> compiled;
  if (model.outputs().empty()) {
    compiled = std::make_shared<CompiledModel>(device, model.inputs().size(), std::move(spares));
    for (const Port& port : model.inputs()) compiled->slots_.push_back({port});
    compiled->info_ = std::make_shared<const ProgramInfo>();
  } else {
    compiled = TRY(Load(device, artifact, model.inputs(), model.outputs(), std::move(spares), fallback));
  }
  compiled->numbers_.assign(shapes.begin() + std::ssize(model.inputs()), shapes.end());
  compiled->next_ = model.next();
  return compiled;
}

Result<std::shared_ptr<CompiledModel>> CompiledModel::Specialize(const std::shared_ptr<CompiledModel>& first,
                                                                 std::span<const int64_t> dimensions,
                                                                 Shapes inputs, Shapes outputs) {
  const Device& device = first->device_;
  const size_t count = first->input_count_;
  const auto compiled = std::make_shared<CompiledModel>(device, count, first->spares_);
  compiled->numbers_.assign(inputs.begin() + static_cast<ptrdiff_t>(count), inputs.end());
  compiled->next_ = first->next_;
  compiled->first_ = first;
  compiled->slots_ = first->slots_;
  compiled->takes_key_ = first->takes_key_;
  for (size_t i = 0; Slot& slot : compiled->slots_) {
    slot.port.shape = i < count ? inputs[i] : outputs[i - count];
    slot.type = slot.port.OnDevice();
    ++i;
  }
  if (outputs.empty()) {
    compiled->info_ = first->info_;
    return compiled;
  }
  compiled->program_ = TRY(StateOf(device).WithRoom(
      [&] { return device.backend().SpecializeProgram(first->program_, dimensions); }));
  return compiled;
}

CompiledModel::CompiledModel(Device device, size_t input_count, std::shared_ptr<SpareTensors> spares)
    : device_(std::move(device)), input_count_(input_count), spares_(std::move(spares)) {}

CompiledModel::~CompiledModel() { StateOf(device_).Release(program_); }

bool CompiledModel::HasShapes(Shapes shapes) const {
  return std::ranges::equal(inputs(), shapes.first(input_count_),
                            [](const Slot& slot, const auto& shape) { return slot.port.shape == shape; }) &&
         std::ranges::equal(numbers_, shapes.subspan(input_count_));
}

Result<std::shared_ptr<const ProgramInfo>> CompiledModel::Describe() {
  return Guard([&]() -> Result<std::shared_ptr<const ProgramInfo>> {
    const std::lock_guard lock(mutex_);
    if (!info_) info_ = std::make_shared<const ProgramInfo>(TRY(device_.backend().DescribeProgram(program_)));
    return info_;
  });
}

}  // namespace tosavk
