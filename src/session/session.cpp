#include "tosavk/session.h"

#include <algorithm>

#include "base/guard.h"
#include "base/result.h"
#include "session/inputs.h"
#include "session/random_keys.h"
#include "session/stages.h"

namespace tosavk {
namespace {

std::vector<Port> PortsOf(std::span<const CompiledModel::Slot> slots) {
  std::vector<Port> ports;
  for (const CompiledModel::Slot& slot : slots) ports.push_back(slot.port);
  return ports;
}

Result<std::vector<Tensor>> AllocateAll(const Device& device, std::span<const CompiledModel::Slot> slots) {
  std::vector<Tensor> tensors;
  for (const CompiledModel::Slot& slot : slots) tensors.push_back(TRY(Tensor::Allocate(device, slot.port)));
  return tensors;
}

}  // namespace

struct Session::State {
  // A run whose program is chosen, and whose inputs are not yet bound.
  struct Call {
    std::shared_ptr<Submission::State> run;
    std::vector<const Input*> inputs;
    std::vector<Stages::Carried> carried{};  // Where those lie, after earlier stages.
  };

  static Result<Session> Of(const std::shared_ptr<CompiledModel>& compiled,
                            std::shared_ptr<RandomKeys> keys) {
    return Session(std::make_shared<State>(compiled->device(), PortsOf(compiled->inputs()),
                                           PortsOf(compiled->outputs()), std::move(keys), compiled, nullptr,
                                           TRY(compiled->Describe())));
  }

  static Result<Session> LoadFixed(const Device& device, const Model& model, Program variables_of = {}) {
    TRY(StateOf(device).origin.RequireOwn());
    ArtifactRef artifact = model.artifact();
    artifact.variables_of = variables_of;
    return Of(TRY(CompiledModel::Load(device, artifact, model.inputs(), model.outputs(),
                                      SpareTensors::Create(device))),
              std::make_shared<RandomKeys>(model.options().seed));
  }

  Result<> RequireFixed() const {
    TRY(StateOf(device).origin.RequireOwn());
    if (fixed) return {};
    if (std::ranges::all_of(inputs, &Port::IsFixed)) return stages->model().RequireFixed();
    return Fail(ErrorCode::kInvalidArgument,
                "the model has dynamic dimensions; use the session that ForShapes gives");
  }

  // Calls `run` for each stage but the last.
  template <typename Run>
  Result<Call> Prepare(std::span<const Input> given, const KeepWaiting& keep_waiting, const Run& run) const {
    TRY(StateOf(device).origin.RequireOwn());
    std::vector<const Input*> arranged = TRY(Arrange(inputs, given));
    std::shared_ptr<CompiledModel> compiled =
        fixed ? fixed : TRY(stages->first().Get(ShapesOf(arranged), keep_waiting));
    if (compiled->next()) return PrepareLast(std::move(compiled), arranged, keep_waiting, run);
    std::vector<DType> types(arranged.size());
    std::ranges::transform(arranged, types.begin(), [](const Input* input) { return TypeOf(*input); });
    Call call{NewRun(std::move(compiled)), std::move(arranged)};
    call.run->dequantizes = Dequantizes(inputs, types);
    return call;
  }

  Result<Call> PrepareLast(std::shared_ptr<CompiledModel> first, std::span<const Input* const> arranged,
                           const KeepWaiting& keep_waiting,
                           const std::function<Result<>(const Call&)>& run) const {
    const auto call_for = [&](const Stages::Step& step) {
      Call call{NewRun(step.compiled), step.Tensors()};
      for (const Stages::Carried& input : step.inputs) {
        if (input.writer) call.run->writers.push_back(input.writer);
      }
      return call;
    };
    const auto run_stage = [&](const Stages::Step& step) -> Result<std::shared_ptr<Submission::State>> {
      const Call call = call_for(step);
      TRY(run(call));
      call.run->writers.clear();
      return call.run;
    };
    Stages::Step last = TRY(stages->ReachLast(std::move(first), arranged, run_stage, keep_waiting));
    Call call = call_for(last);
    call.carried = std::move(last.inputs);
    return call;
  }

  // Takes from `timeout` what the earlier stages use.
  Result<Call> Prepare(std::span<const Input> given, Timeout& timeout,
                       const KeepWaiting& keep_waiting) const {
    return Prepare(given, keep_waiting, [&](const Call& stage) -> Result<> {
      Waiter waiter(timeout, keep_waiting);
      TRY(Execute(stage, waiter));
      timeout = waiter.Remaining();
      return {};
    });
  }

  std::shared_ptr<Submission::State> NewRun(std::shared_ptr<CompiledModel> compiled) const {
    return std::make_shared<Submission::State>(std::move(compiled), keys->Next());
  }

  // The place comes first, so that callers who wait for one hold no tensors.
  Result<Submission> Start(const Call& call, Waiter& waiter) const {
    RunQueue::Place place = TRY(StateOf(device).runs.Enter(waiter));
    TRY(call.run->Bind(call.inputs));
    TRY(call.run->Submit(std::move(place), waiter));
    return Submission(call.run);
  }

  Result<Submission> Execute(const Call& call, Waiter& waiter) const {
    Submission submission = TRY(Start(call, waiter));
    Result<> finished = call.run->Finish(waiter);
    if (!finished) (void)submission.Stop();
    // So that the model is free when the caller goes on.
    if (waiter.interrupted()) (void)submission.Finish();
    TRY(std::move(finished));
    return submission;
  }

  Device device;
  std::vector<Port> inputs, outputs;
  std::shared_ptr<RandomKeys> keys;
  // One or the other.
  std::shared_ptr<CompiledModel> fixed;
  std::shared_ptr<Stages> stages;
  std::shared_ptr<const ProgramInfo> info;  // Of the first.
};

Result<Session> Session::Load(const Device& device, const Model& model) {
  return Guard([&]() -> Result<Session> {
    TRY(StateOf(device).origin.RequireOwn());
    if (model.IsFixed()) return State::LoadFixed(device, model);
    return Session(std::make_shared<State>(device, model.inputs(), model.outputs(),
                                           std::make_shared<RandomKeys>(model.options().seed), nullptr,
                                           std::make_shared<Stages>(device, model)));
  });
}

Result<Session> Session::LoadSharing(const Session& partner, const Model& model) {
  return Guard([&]() -> Result<Session> {
    if (!partner.state_->fixed || !model.IsFixed())
      return Fail(ErrorCode::kIncompatible, "a model with dynamic dimensions has no variables to share");
    return State::LoadFixed(partner.device(), model, partner.state_->fixed->program());
  });
}

Result<Session> Session::Load(const Device& device, const ByteSource& file,
                              const std::optional<TargetWords>& target) {
  return Load(device, TRY(Model::Read(file, {.target = target, .limits = StateOf(device).limits})));
}

Result<Session> Session::Load(const Device& device, const std::string& path,
                              const std::optional<TargetWords>& target) {
  return Load(device,
              TRY(Model::Open(path, {.target = target, .scales = "", .limits = StateOf(device).limits})));
}

const Device& Session::device() const { return state_->device; }
const std::vector<Port>& Session::inputs() const { return state_->inputs; }
const std::vector<Port>& Session::outputs() const { return state_->outputs; }

const ProgramInfo& Session::info() const {
  static const ProgramInfo kNone;
  return state_->fixed ? *state_->info : kNone;
}

std::shared_ptr<const ProgramInfo> Session::LastInfo() const {
  if (state_->fixed) return state_->info;
  return StateOf(device()).origin.IsInherited() ? nullptr : state_->stages->LastInfo();
}

CompileCounts Session::GetCompileCounts() const {
  if (state_->fixed) {
    return {.fixed_shapes = 1,
            .kernels_compiled = info().kernels_compiled,
            .kernels_from_cache = info().kernels_from_cache};
  }
  return StateOf(device()).origin.IsInherited() ? CompileCounts() : state_->stages->counts();
}

Result<Session> Session::ForShapes(std::span<const std::vector<int64_t>> shapes) const {
  return Guard([&]() -> Result<Session> {
    TRY(StateOf(device()).origin.RequireOwn());
    const auto fits = [](const Port& port, const std::vector<int64_t>& shape) {
      return Accepts(port, {port.dtype, shape});
    };
    if (!std::ranges::equal(inputs(), shapes, fits))
      return Fail(ErrorCode::kInvalidArgument, "the shapes do not fit the model's inputs");
    if (state_->fixed) return *this;
    const std::shared_ptr<CompiledModel> compiled = TRY(state_->stages->first().Get(shapes, {}));
    if (!compiled->next()) return State::Of(compiled, state_->keys);
    // With fixed sizes, the device takes a branch that an input picks.
    const Model fixed = TRY(FixShapes(state_->stages->model(), shapes));
    TRY(fixed.RequireFixed());
    return State::LoadFixed(device(), fixed);
  });
}

Result<Submission> Session::Start(std::span<const Input> inputs, Timeout timeout,
                                  const KeepWaiting& keep_waiting) const {
  return Guard([&]() -> Result<Submission> {
    const State::Call call = TRY(state_->Prepare(inputs, timeout, keep_waiting));
    Waiter waiter(timeout, keep_waiting);
    return state_->Start(call, waiter);
  });
}

Result<Submission> Session::Execute(std::span<const Input> inputs, Timeout timeout,
                                    const KeepWaiting& keep_waiting) const {
  return Guard([&]() -> Result<Submission> {
    const State::Call call = TRY(state_->Prepare(inputs, timeout, keep_waiting));
    Waiter waiter(timeout, keep_waiting);
    return state_->Execute(call, waiter);
  });
}

Result<std::vector<HostTensor>> Session::Run(std::span<const HostTensor> inputs, Timeout timeout) const {
  return Guard([&]() -> Result<std::vector<HostTensor>> {
    std::vector<Input> views;
    for (const HostTensor& input : inputs) views.push_back({input.name, input.View()});
    return TRY(Execute(views, timeout)).Results();
  });
}

Result<RunProfile> Session::ProfileRun(std::span<const Input> inputs, const KeepWaiting& keep_waiting) const {
  return Guard([&]() -> Result<RunProfile> {
    RunProfile whole;
    const auto profile = [&](const State::Call& call) -> Result<> {
      TRY(call.run->Bind(call.inputs));
      std::vector<DispatchTiming> timings = TRY(call.run->Profile());
      Append(whole, {TRY(call.run->compiled->Describe()), std::move(timings)});
      return {};
    };
    TRY(state_->Prepare(inputs, keep_waiting, profile).and_then(profile));
    return whole;
  });
}

Result<> Session::ResetVariables() const {
  if (!state_->fixed) return {};  // Dynamic sizes allow no variables.
  StateOf(device()).Collect();
  return device().backend().ResetVariables(state_->fixed->program());
}

Result<std::vector<Tensor>> Session::AllocateInputs() const {
  return Guard([&]() -> Result<std::vector<Tensor>> {
    TRY(state_->RequireFixed());
    return AllocateAll(device(), state_->fixed->inputs());
  });
}

Result<std::vector<Tensor>> Session::AllocateOutputs() const {
  return Guard([&]() -> Result<std::vector<Tensor>> {
    TRY(state_->RequireFixed());
    return AllocateAll(device(), state_->fixed->outputs());
  });
}

Result<Submission> Session::Submit(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                   Timeout timeout) const {
  return Guard([&]() -> Result<Submission> {
    TRY(state_->RequireFixed());
    auto run = std::make_shared<Submission::State>(state_->fixed, state_->keys->Next());
    TRY(run->Bind(inputs, outputs));
    const KeepWaiting always;
    Waiter waiter(timeout, always);
    RunQueue::Place place = TRY(StateOf(device()).runs.Enter(waiter));
    TRY(run->Submit(std::move(place), waiter));
    return Submission(std::move(run));
  });
}

Result<std::vector<DispatchTiming>> Session::Profile(std::span<const Tensor> inputs,
                                                     std::span<const Tensor> outputs) const {
  return Guard([&]() -> Result<std::vector<DispatchTiming>> {
    TRY(state_->RequireFixed());
    Submission::State run(state_->fixed, state_->keys->Next());
    TRY(run.Bind(inputs, outputs));
    return run.Profile();
  });
}

}  // namespace tosavk
