#include "session/compiled_model.h"

#include <algorithm>
#include <bit>

#include "base/result.h"
#include "session/device_state.h"

namespace tosavk {
namespace {

// Beyond these, there is a spare set only for each one in use. So steady callers allocate nothing, and a
// burst leaves nothing behind.
constexpr size_t kIdleSpares = 2;

}  // namespace

Result<std::shared_ptr<CompiledModel>> CompiledModel::Load(const Device& device, const Model& model,
                                                           Program variables_of, uint64_t arena_id) {
  const auto compiled = std::make_shared<CompiledModel>(device, model);
  ArtifactRef artifact = model.artifact();
  artifact.variables_of = variables_of;
  artifact.arena_id = arena_id;
  Backend& backend = device.backend();
  compiled->program_ =
      TRY(StateOf(device).WithRoom([&] { return backend.LoadProgram(device.context(), artifact); }));
  compiled->info_ = std::make_shared<const ProgramInfo>(TRY(backend.DescribeProgram(compiled->program_)));
  StateOf(device).evictor.Add(compiled);
  return compiled;
}

CompiledModel::CompiledModel(Device device, const Model& model)
    : device_(std::move(device)), input_count_(model.inputs().size()) {
  for (const Port& port : model.inputs())
    slots_.push_back({port, port.OnDevice(), "input " + Quote(port.name)});
  for (const Port& port : model.outputs())
    slots_.push_back({port, port.OnDevice(), "output " + Quote(port.name)});
}

CompiledModel::~CompiledModel() { StateOf(device_).Release(program_); }

CompiledModel::TensorSet CompiledModel::TakeSpares() {
  const std::lock_guard lock(mutex_);
  // So that returning a set cannot fail.
  spares_.reserve(std::bit_ceil(spares_.size() + sets_in_use_ + 1));
  if (spares_.empty()) spares_.emplace_back(slots_.size());
  TensorSet set = std::move(spares_.back());
  spares_.pop_back();
  ++sets_in_use_;
  return set;
}

void CompiledModel::ReturnSpares(TensorSet set) noexcept {
  const std::lock_guard lock(mutex_);
  --sets_in_use_;
  if (std::ranges::any_of(set, &std::optional<Tensor>::has_value)) spares_.push_back(std::move(set));
  while (spares_.size() > kIdleSpares + sets_in_use_) spares_.pop_back();
}

bool CompiledModel::DropSpares() {
  const std::lock_guard lock(mutex_);
  const bool had_any = !spares_.empty();
  spares_.clear();
  return had_any;
}

}  // namespace tosavk
