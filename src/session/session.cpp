#include "tosavk/session.h"

#include <algorithm>
#include <mutex>

#include "base/guard.h"
#include "base/result.h"
#include "session/device_state.h"
#include "session/shape_cache.h"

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

Result<> RequireFixed(const Session& session) {
  if (std::ranges::all_of(session.inputs(), &Port::IsFixed)) return {};
  return Fail(ErrorCode::kInvalidArgument, "the model has open sizes; use the session that ForShapes gives");
}

Result<std::vector<BindingRef>> Bind(const Session& session, std::span<const Tensor> inputs,
                                     std::span<const Tensor> outputs) {
  TRY(RequireFixed(session));
  std::vector<BindingRef> bindings;
  bindings.reserve(inputs.size() + outputs.size());
  TRY(AppendBindings(session.device(), session.info().model.inputs, inputs, AccessMode::kRead, bindings));
  TRY(AppendBindings(session.device(), session.info().model.outputs, outputs, AccessMode::kWrite, bindings));
  return bindings;
}

Result<std::vector<Tensor>> AllocateAll(const Session& session, std::span<const TensorInfo> infos) {
  return Guard([&]() -> Result<std::vector<Tensor>> {
    TRY(RequireFixed(session));
    std::vector<Tensor> tensors;
    for (const TensorInfo& info : infos)
      tensors.push_back(TRY(Tensor::Allocate(session.device(), info.dtype, info.shape)));
    return tensors;
  });
}

// The inputs in graph order, each of a type and shape that its port takes.
Result<std::vector<ArrayView>> Arrange(std::span<const Port> wanted, std::span<const HostTensor> given) {
  std::vector<std::string> names;
  for (const HostTensor& input : given) names.push_back(input.name);
  const std::vector<size_t> indices = TRY(MatchNames(wanted, names, "input"));
  std::vector<ArrayView> arranged;
  for (const Port& port : wanted) {
    const auto index = std::ranges::find(indices, arranged.size());
    if (index == indices.end())
      return Fail(ErrorCode::kInvalidArgument, "input {} is missing", Quote(port.name));
    const HostTensor& input = given[index - indices.begin()];
    if (!Accepts(port, arranged.emplace_back(input.dtype, input.shape, input.data))) {
      return Fail(ErrorCode::kInvalidArgument, "input {} must be {}, not {}", Quote(port.name),
                  port.Describe(), FormatType(input.dtype, input.shape));
    }
  }
  return arranged;
}

struct RunTensors {
  std::vector<Tensor> inputs, outputs;
};

// The tensors of finished calls to `Run`: as many sets as there have been calls at once.
class Spares {
 public:
  Result<RunTensors> Take(const Session& session) {
    std::unique_lock lock(mutex_);
    if (sets_.empty()) {
      lock.unlock();
      RunTensors fresh{TRY(session.AllocateInputs())};
      fresh.outputs = TRY(session.AllocateOutputs());
      return fresh;
    }
    RunTensors set = std::move(sets_.back());
    sets_.pop_back();
    return set;
  }

  void Keep(RunTensors set) {
    const std::lock_guard lock(mutex_);
    sets_.push_back(std::move(set));
  }

 private:
  std::mutex mutex_;
  std::vector<RunTensors> sets_;
};

}  // namespace

struct Session::State {
  ~State() { device.state_->Release(program); }

  Device device;
  Program program;
  ProgramInfo info;
  std::vector<Port> inputs, outputs;
  std::unique_ptr<ShapeCache> shapes;  // In place of a program, if sizes are open.
  mutable Spares spares;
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

Result<> Submission::Stop() const { return state_->session.device().backend().StopRun(state_->event); }

Result<Session> Session::Load(const Device& device, const Model& model) { return Compile(device, model, {}); }

Result<Session> Session::LoadSharing(const Session& partner, const Model& model) {
  return Guard([&]() -> Result<Session> {
    if (partner.state_->shapes || !model.IsFixed())
      return Fail(ErrorCode::kIncompatible, "a model with open sizes has no variables to share");
    return Compile(partner.device(), model, partner.state_->program);
  });
}

Result<Session> Session::Compile(const Device& device, const Model& model, Program variables_of) {
  return Guard([&]() -> Result<Session> {
    const std::shared_ptr<State> state(
        new State{.device = device, .inputs = model.inputs(), .outputs = model.outputs()});
    if (!model.IsFixed()) {
      state->shapes = std::make_unique<ShapeCache>(model);
      return Session(state);
    }
    device.state_->Collect();
    ArtifactRef artifact = model.artifact();
    artifact.variables_of = variables_of;
    state->program = TRY(device.backend().LoadProgram(device.context(), artifact));
    state->info = TRY(device.backend().DescribeProgram(state->program));
    return Session(state);
  });
}

Result<Session> Session::Load(const Device& device, const ByteSource& file,
                              const std::optional<TargetWords>& target) {
  return Load(device, TRY(Model::Read(file, {.target = target, .limits = device.state_->limits})));
}

Result<Session> Session::Load(const Device& device, const std::string& path,
                              const std::optional<TargetWords>& target) {
  return Load(device,
              TRY(Model::Open(path, {.target = target, .scales = "", .limits = device.state_->limits})));
}

const Device& Session::device() const { return state_->device; }
const std::vector<Port>& Session::inputs() const { return state_->inputs; }
const std::vector<Port>& Session::outputs() const { return state_->outputs; }
const ProgramInfo& Session::info() const { return state_->info; }

Result<Session> Session::ForShapes(std::span<const std::vector<int64_t>> shapes) const {
  return Guard([&]() -> Result<Session> {
    TRY(device().state_->origin.RequireOwn());
    const auto fits = [](const Port& port, const std::vector<int64_t>& shape) {
      return Accepts(port, {port.dtype, shape});
    };
    if (!std::ranges::equal(inputs(), shapes, fits))
      return Fail(ErrorCode::kInvalidArgument, "the shapes do not fit the model's inputs");
    return state_->shapes ? state_->shapes->Get(device(), shapes) : *this;
  });
}

Result<std::vector<HostTensor>> Session::Run(std::span<const HostTensor> given, Timeout timeout) const {
  return Guard([&]() -> Result<std::vector<HostTensor>> {
    const std::vector<ArrayView> arrays = TRY(Arrange(inputs(), given));
    std::vector<std::vector<int64_t>> shapes;
    std::vector<DType> types;
    for (const ArrayView& array : arrays) {
      shapes.emplace_back(array.shape.begin(), array.shape.end());
      types.push_back(array.dtype);
    }
    const Session fixed = TRY(ForShapes(shapes));
    RunTensors tensors = TRY(fixed.state_->spares.Take(fixed));
    const auto& [sources, results] = tensors;
    std::vector<std::byte> scratch;
    for (size_t i = 0; const Port& port : fixed.inputs()) {
      const std::span<const std::byte> bytes =
          TRY(ToDevice(port, arrays[i], "input " + Quote(port.name), scratch));
      TRY(sources[i++].Write(bytes));
    }

    const Submission submission = TRY(fixed.Submit(sources, results, timeout));
    TRY(submission.Finish(timeout));

    std::vector<HostTensor> values;
    for (const Port& port : fixed.outputs())
      values.push_back(TRY(ReadTensor(results[values.size()], port, Dequantizes(inputs(), types))));
    fixed.state_->spares.Keep(std::move(tensors));
    return values;
  });
}

Result<std::vector<Tensor>> Session::AllocateInputs() const {
  return AllocateAll(*this, info().model.inputs);
}

Result<std::vector<Tensor>> Session::AllocateOutputs() const {
  return AllocateAll(*this, info().model.outputs);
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
  if (state_->shapes) return {};  // Open sizes allow no variables.
  device().state_->Collect();
  return device().backend().ResetVariables(state_->program);
}

}  // namespace tosavk
