#include "tosavk/session.h"

#include "base/guard.h"
#include "base/result.h"
#include "session/device_state.h"

namespace tosavk {
namespace {

Result<> CheckType(const TensorInfo& wanted, DType dtype, const std::vector<int64_t>& shape,
                   std::string_view role) {
  if (dtype == wanted.dtype && shape == wanted.shape) return {};
  return Fail(ErrorCode::kInvalidArgument, "{} {} must be {}, not {}", role, Quote(wanted.name),
              FormatType(wanted.dtype, wanted.shape), FormatType(dtype, shape));
}

Result<> AppendBindings(const Device& device, std::span<const TensorInfo> wanted,
                        std::span<const Tensor> given, AccessMode access, std::vector<BindingRef>& bindings) {
  const std::string_view role = access == AccessMode::kRead ? "input" : "output";
  if (given.size() != wanted.size()) {
    return Fail(ErrorCode::kInvalidArgument, "wrong number of {}s: {} given, but the model has {}", role,
                given.size(), wanted.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    TRY(CheckType(wanted[i], given[i].dtype(), given[i].shape(), role));
    if (given[i].device() != device) {
      return Fail(ErrorCode::kInvalidArgument, "{} {} is on another device than the model", role,
                  Quote(wanted[i].name));
    }
    bindings.push_back(
        {static_cast<uint32_t>(bindings.size()), given[i].buffer(), {0, given[i].bytes()}, access});
  }
  return {};
}

Result<std::vector<BindingRef>> Bind(const Session& session, std::span<const Tensor> inputs,
                                     std::span<const Tensor> outputs) {
  std::vector<BindingRef> bindings;
  bindings.reserve(inputs.size() + outputs.size());
  TRY(AppendBindings(session.device(), session.info().model.inputs, inputs, AccessMode::kRead, bindings));
  TRY(AppendBindings(session.device(), session.info().model.outputs, outputs, AccessMode::kWrite, bindings));
  return bindings;
}

Result<std::vector<Tensor>> AllocateAll(const Device& device, std::span<const TensorInfo> infos) {
  return Guard([&]() -> Result<std::vector<Tensor>> {
    std::vector<Tensor> tensors;
    for (const TensorInfo& info : infos)
      tensors.push_back(TRY(Tensor::Allocate(device, info.dtype, info.shape)));
    return tensors;
  });
}

// The inputs in graph order, each of the right type.
Result<std::vector<const HostTensor*>> Arrange(std::span<const TensorInfo> wanted,
                                               std::span<const HostTensor> given) {
  std::vector<std::string> names;
  for (const HostTensor& input : given) names.push_back(input.name);
  const std::vector<size_t> indices = TRY(MatchNames(wanted, names, "input"));
  std::vector<const HostTensor*> arranged(wanted.size());
  for (size_t i = 0; i < given.size(); ++i) arranged[indices[i]] = &given[i];
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!arranged[i]) return Fail(ErrorCode::kInvalidArgument, "input {} is missing", Quote(wanted[i].name));
    TRY(CheckType(wanted[i], arranged[i]->dtype, arranged[i]->shape, "input"));
  }
  return arranged;
}

}  // namespace

struct Session::State {
  ~State() { device.state_->Release(program); }

  Device device;
  Program program;
  ProgramInfo info;
};

struct Submission::State {
  ~State() { session.device().state_->Release(event); }

  Session session;
  Event event;
  std::vector<Tensor> tensors;  // The contract wants them alive for as long as the event.
};

Result<bool> Submission::Wait(Timeout timeout) const {
  Backend& backend = state_->session.device().backend();
  const EventStatus status = TRY(backend.WaitEvent(state_->event, timeout)).status;
  if (status == EventStatus::kFailed) TRY(backend.EventError(state_->event));
  return status == EventStatus::kComplete;
}

Result<> Submission::Finish(Timeout timeout) const {
  return Guard([&]() -> Result<> {
    if (TRY(Wait(timeout))) return {};
    return Fail(ErrorCode::kDeadlineExpired, "the run did not end within its timeout");
  });
}

Result<Session> Session::Load(const Device& device, const ByteSource& file,
                              const std::optional<TargetWords>& target) {
  return Guard([&]() -> Result<Session> {
    TRY(RefuseOtherFormats(file));
    const TargetWords words = target ? *target : TRY(InferTarget(file));
    device.state_->Collect();
    const std::shared_ptr<State> state(new State{device});
    state->program = TRY(device.backend().LoadProgram(device.context(), {.target = words, .payload = file}));
    state->info = TRY(device.backend().DescribeProgram(state->program));
    return Session(state);
  });
}

Result<Session> Session::Load(const Device& device, const std::string& path,
                              const std::optional<TargetWords>& target) {
  return Load(device, TRY(FileSource::Open(path)), target);
}

const Device& Session::device() const { return state_->device; }
const ProgramInfo& Session::info() const { return state_->info; }

Result<std::vector<HostTensor>> Session::Run(std::span<const HostTensor> inputs, Timeout timeout) const {
  return Guard([&]() -> Result<std::vector<HostTensor>> {
    const std::vector<const HostTensor*> arranged = TRY(Arrange(info().model.inputs, inputs));
    const std::vector<Tensor> sources = TRY(AllocateInputs()), results = TRY(AllocateOutputs());
    for (size_t i = 0; i < sources.size(); ++i) TRY(sources[i].Write(arranged[i]->data));

    const Submission submission = TRY(Submit(sources, results, timeout));
    TRY(submission.Finish(timeout));

    std::vector<HostTensor> outputs;
    for (const TensorInfo& output : info().model.outputs) {
      std::vector<std::byte> data(output.bytes);
      TRY(results[outputs.size()].Read(data));
      outputs.push_back({output.name, output.dtype, output.shape, std::move(data)});
    }
    return outputs;
  });
}

Result<std::vector<Tensor>> Session::AllocateInputs() const {
  return AllocateAll(device(), info().model.inputs);
}

Result<std::vector<Tensor>> Session::AllocateOutputs() const {
  return AllocateAll(device(), info().model.outputs);
}

Result<Submission> Session::Submit(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                   Timeout timeout) const {
  return Guard([&]() -> Result<Submission> {
    const std::vector<BindingRef> bindings = TRY(Bind(*this, inputs, outputs));
    const std::shared_ptr<Submission::State> state(
        new Submission::State{*this, {}, {inputs.begin(), inputs.end()}});
    state->tensors.insert(state->tensors.end(), outputs.begin(), outputs.end());
    device().state_->Collect();
    SubmitResult event = device().backend().Submit(device().queue(), state_->program, bindings, timeout);
    state->event = event ? *event : event.error().event;
    if (!event) return std::unexpected(std::move(event.error().error));
    return Submission(state);
  });
}

Result<std::vector<DispatchTiming>> Session::Profile(std::span<const Tensor> inputs,
                                                     std::span<const Tensor> outputs) const {
  return Guard([&]() -> Result<std::vector<DispatchTiming>> {
    const std::vector<BindingRef> bindings = TRY(Bind(*this, inputs, outputs));
    return device().backend().Profile(device().queue(), state_->program, bindings);
  });
}

Result<> Session::ResetVariables() const {
  device().state_->Collect();
  return device().backend().ResetVariables(state_->program);
}

}  // namespace tosavk
