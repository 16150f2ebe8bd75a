#include "session/submission.h"

#include <algorithm>

#include "base/guard.h"
#include "base/result.h"
#include "session/inputs.h"
#include "session/results.h"

namespace tosavk {
namespace {

using Slot = CompiledModel::Slot;

Result<> RequireOn(const Device& device, const Tensor& tensor, const Slot& slot) {
  if (tensor.device() == device) return {};
  return Fail(ErrorCode::kInvalidArgument, "{} is on another device than the model", slot.label);
}

Result<> RequireFit(const Device& device, std::span<const Tensor> given, std::span<const Slot> slots,
                    std::string_view role) {
  if (given.size() != slots.size()) {
    return Fail(ErrorCode::kInvalidArgument, "wrong number of {}s: {} given, but the model has {}", role,
                given.size(), slots.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    const TensorType& wanted = slots[i].type;
    if (!HasType(given[i], wanted)) {
      return Fail(ErrorCode::kInvalidArgument, "{} must be {}, not {}", slots[i].label,
                  FormatType(wanted.dtype, wanted.shape), FormatType(given[i].dtype(), given[i].shape()));
    }
    TRY(RequireOn(device, given[i], slots[i]));
  }
  return {};
}

}  // namespace

Submission::State::~State() {
  if (device().origin.IsInherited()) return;
  const bool is_idle = !run || device().runs.Abandon(*run);
  if (!spares) return;
  // A run that was never submitted may have failed for want of room, so it keeps nothing.
  if (!run || !is_idle) spares->clear();
  tensors.clear();
  key_tensor.reset();
  compiled->spares().Return(*std::move(spares));
}

Result<> Submission::State::Bind(std::span<const Input* const> inputs) {
  const std::span<const Slot> slots = compiled->slots();
  tensors.reserve(slots.size());
  spares = compiled->spares().Take(slots.size() + 1);
  // A run that was abandoned may still read what was once an output, though nothing holds that.
  device().Collect();
  if (device().runs.HasAbandoned()) std::ranges::fill(*spares, std::nullopt);
  std::vector<std::vector<std::byte>> scratch(inputs.size());
  std::vector<BufferWrite> writes;
  for (size_t i = 0; i < slots.size(); ++i) {
    const Input* input = i < inputs.size() ? inputs[i] : nullptr;
    if (const auto* tensor = input ? std::get_if<Tensor>(&input->value) : nullptr) {
      TRY(RequireOn(compiled->device(), *tensor, slots[i]));
      if (HasType(*tensor, slots[i].type)) {
        tensors.push_back(*tensor);
        continue;
      }
    }
    std::optional<Tensor>& spare = (*spares)[i];
    TRY(SpareTensors::Fit(compiled->device(), slots[i].port, slots[i].type, spare,
                          /*is_input=*/input != nullptr));
    tensors.push_back(*spare);
    if (!input) continue;
    writes.push_back({spare->buffer(), TRY(DeviceBytes(slots[i].port, *input, slots[i].label, scratch[i]))});
  }
  TRY(BindKey(writes));
  return device().backend->WriteBuffers(writes);
}

Result<> Submission::State::BindKey(std::vector<BufferWrite>& writes) {
  if (!compiled->takes_key()) return {};
  const Port port{.dtype = DType::kInt32, .shape = {std::ssize(key)}};
  std::optional<Tensor>& tensor = spares ? spares->back() : key_tensor;
  TRY(SpareTensors::Fit(compiled->device(), port, port.OnDevice(), tensor, /*is_input=*/true));
  key_tensor = tensor;
  writes.push_back({key_tensor->buffer(), std::as_bytes(std::span(key))});
  return {};
}

Result<> Submission::State::Bind(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  TRY(RequireFit(compiled->device(), inputs, compiled->inputs(), "input"));
  TRY(RequireFit(compiled->device(), outputs, compiled->outputs(), "output"));
  tensors.reserve(inputs.size() + outputs.size());
  tensors.assign(inputs.begin(), inputs.end());
  tensors.insert(tensors.end(), outputs.begin(), outputs.end());
  std::vector<BufferWrite> writes;
  TRY(BindKey(writes));
  return writes.empty() ? Result<>() : device().backend->WriteBuffers(writes);
}

std::vector<BindingRef> Submission::State::Bindings() const {
  std::vector<BindingRef> bindings;
  bindings.reserve(tensors.size() + 1);
  const auto add = [&](const Tensor& tensor, AccessMode access) {
    bindings.push_back(
        {static_cast<uint32_t>(bindings.size()), tensor.buffer(), {0, tensor.bytes()}, access});
  };
  for (const Tensor& input : std::span(tensors).first(compiled->inputs().size()))
    add(input, AccessMode::kRead);
  if (key_tensor) add(*key_tensor, AccessMode::kRead);
  for (const Tensor& output : outputs()) add(output, AccessMode::kWrite);
  return bindings;
}

Result<> Submission::State::Submit(RunQueue::Place place, Waiter& waiter) {
  const std::vector<BindingRef> bindings = Bindings();
  // Recording its commands takes memory too.
  run = TRY(
      device().WithRoom([&] { return device().runs.Submit(place, compiled->program(), bindings, waiter); }));
  return {};
}

Result<> Submission::State::Finish(Waiter& waiter) const {
  while (!TRY(device().runs.Wait(*run, {static_cast<uint64_t>(waiter.Slice().count())}))) TRY(waiter.Check());
  return {};
}

Result<std::vector<DispatchTiming>> Submission::State::Profile() const {
  device().Collect();
  return device().backend->Profile(device().queue, compiled->program(), Bindings());
}

Result<> Submission::State::RequireComplete() const {
  TRY(device().origin.RequireOwn());
  return device().runs.Outcome(*run);
}

Result<bool> Submission::Wait(Timeout timeout) const {
  return Guard([&]() -> Result<bool> {
    TRY(state_->device().origin.RequireOwn());
    return state_->device().runs.Wait(*state_->run, timeout);
  });
}

Result<> Submission::Finish(Timeout timeout, const KeepWaiting& keep_waiting) const {
  return Guard([&]() -> Result<> {
    TRY(state_->device().origin.RequireOwn());
    Waiter waiter(timeout, keep_waiting);
    return state_->Finish(waiter);
  });
}

Result<> Submission::Stop() const {
  return Guard([&]() -> Result<> {
    TRY(state_->device().origin.RequireOwn());
    return state_->device().runs.Stop(*state_->run);
  });
}

Result<std::vector<TensorType>> Submission::ResultTypes() const {
  return Guard([&]() -> Result<std::vector<TensorType>> {
    TRY(state_->RequireComplete());
    std::vector<TensorType> types;
    for (const Slot& slot : state_->compiled->outputs())
      types.push_back({ResultType(slot.port, state_->dequantizes), slot.port.shape});
    return types;
  });
}

Result<> Submission::Read(size_t output, DType type, std::span<std::byte> out) const {
  return Guard([&]() -> Result<> {
    TRY(state_->RequireComplete());
    const std::span<const Slot> slots = state_->compiled->outputs();
    if (output >= slots.size())
      return Fail(ErrorCode::kInvalidArgument, "there is no output {}; the model has {}", output,
                  slots.size());
    return ReadTensor(state_->outputs()[output], slots[output].port, type, out);
  });
}

Result<> Submission::ReadAll(std::span<const DType> types, std::span<const std::span<std::byte>> out) const {
  return Guard([&]() -> Result<> {
    TRY(state_->RequireComplete());
    const std::span<const Slot> slots = state_->compiled->outputs();
    if (types.size() != slots.size() || out.size() != slots.size())
      return Fail(ErrorCode::kInvalidArgument, "each of the model's {} outputs needs a type and room",
                  slots.size());
    std::vector<TensorRead> reads;
    for (size_t i = 0; i < slots.size(); ++i)
      reads.push_back({state_->outputs()[i], slots[i].port, types[i], out[i]});
    return ReadTensors(state_->compiled->device(), reads);
  });
}

Result<std::vector<HostTensor>> Submission::Results() const {
  return Guard([&]() -> Result<std::vector<HostTensor>> {
    TRY(state_->RequireComplete());
    std::vector<HostTensor> results;
    std::vector<DType> types;
    std::vector<std::span<std::byte>> room;
    for (const Slot& slot : state_->compiled->outputs()) {
      results.push_back(ResultFor(slot.port, state_->dequantizes));
      types.push_back(results.back().dtype);
    }
    for (HostTensor& result : results) room.emplace_back(result.data);
    TRY(ReadAll(types, room));
    return results;
  });
}

Result<std::vector<Tensor>> Submission::Outputs() const {
  return Guard([&]() -> Result<std::vector<Tensor>> {
    TRY(state_->RequireComplete());
    return std::vector(state_->outputs().begin(), state_->outputs().end());
  });
}

}  // namespace tosavk
