// Fixing a model's shapes, and importing, quantizing and splitting its graph.
#include <algorithm>
#include <map>

#include "backend/model.h"
#include "base/guard.h"
#include "base/result.h"
#include "session/model_state.h"
#include "session/weights_file.h"
#include "tosa/quantize.h"
#include "tosa/writer.h"
#include "tosavk/session.h"

namespace tosavk {
namespace {

Result<> RequireRoom(const tosa::Graph& graph) {
  const uint64_t bytes = tosa::EstimateFileBytes(graph);
  if (bytes <= ProgramLimits().max_artifact_bytes) return {};
  return Fail(ErrorCode::kResourceLimit, "the model needs {} bytes as TOSA, over the limit of 2 GiB", bytes);
}

}  // namespace

Result<std::vector<Port>> WithShapes(std::vector<Port> ports, std::span<const NamedShape> shapes) {
  std::map<std::string, int64_t> sizes;
  for (const NamedShape& given : shapes) {
    const auto port = std::ranges::find(ports, given.name, &Port::name);
    const auto has_axis = [&](const Port& other) { return std::ranges::contains(other.axes, given.name); };
    if (port == ports.end() && (given.name.empty() || std::ranges::none_of(ports, has_axis)))
      return Fail(ErrorCode::kIncompatible, "the model has no input or dynamic dimension {}",
                  Quote(given.name));
    if (port == ports.end()) {
      if (given.shape.size() != 1 || given.shape[0] < 0)
        return Fail(ErrorCode::kIncompatible, "the axis {} takes one size", Quote(given.name));
      sizes[given.name] = given.shape[0];
      continue;
    }
    if (!Accepts(*port, {port->dtype, given.shape})) {
      return Fail(ErrorCode::kIncompatible, "input {} must be {}, not {}", Quote(port->name),
                  port->Describe(), FormatType(port->dtype, given.shape));
    }
    for (size_t axis = 0; axis < port->axes.size(); ++axis)
      sizes.emplace(port->axes[axis], given.shape[axis]);
    if (!port->IsFixed()) port->shape = given.shape;
    port->has_rank = true;
  }
  sizes.erase("");
  for (Port& port : ports) {
    for (size_t axis = 0; axis < port.axes.size(); ++axis) {
      if (port.shape[axis] == kOpenSize && sizes.contains(port.axes[axis]))
        port.shape[axis] = sizes[port.axes[axis]];
    }
  }
  return ports;
}

Result<> RequireAllSizes(std::span<const Port> inputs) {
  const auto open = std::ranges::find_if_not(inputs, &Port::IsFixed);
  if (open == inputs.end()) return {};
  return Fail(ErrorCode::kIncompatible, "input {} is {}, whose shape must be given", Quote(open->name),
              open->Describe());
}

Result<> ModelState::Quantize(tosa::Graph& whole, ConstantCache& cache) const {
  return Quantizes() ? tosa::QuantizeWeights(whole, options.weights, cache) : Result<>();
}

// Fails if it would have to be, and may not.
Result<bool> ModelState::MustSplit(const tosa::Graph& whole) const {
  if (options.split == Split::kAlways) return true;
  const Result<> fits = RequireRoom(whole);
  if (fits || options.split == Split::kIfTooLarge) return !fits;
  return Fail(fits.error().code, "{}; allow it to be split, with ModelOptions::split", fits.error().message);
}

// Writes a valid graph, and takes the outcome.
Result<> ModelState::Write(tosa::Graph whole, bool splits) {
  if (splits) {
    weights = tosa::SplitWeights(whole, Crc32);
    weights_storage = whole.storage;
    TRY(RequireRoom(whole));
  }
  TRY(TakeGraph(tosa::Share(tosa::Write(std::exchange(whole, {}))), ""));
  return {};
}

Result<onnx::Imported> ModelState::ImportSymbolic(std::span<const tosa::Shape> shapes,
                                                  std::shared_ptr<ShapeEnv> env) const {
  onnx::Options how = ImportOptions();
  how.env = std::move(env);
  onnx::Imported made = TRY(onnx::Import(*open_file, shapes, how));
  if (made.outputs.empty()) return made;
  TRY(Quantize(made.graph, *constants));
  TRY(MustSplit(made.graph));
  return made;
}

Result<> ModelState::Import(Use use) {
  std::vector<tosa::Shape> shapes;
  for (const Port& input : inputs) shapes.push_back(SizesOf(input.shape));
  onnx::Imported made = TRY(onnx::Import(*open_file, shapes, ImportOptions()));
  if (made.next) {
    why_staged = made.next->reason;
    return {};
  }
  open_file = nullptr;
  TRY(Quantize(made.graph, *constants));
  if (TRY(MustSplit(made.graph)) && use != Use::kLoading) {
    constants = nullptr;
    TRY(Write(std::move(made.graph), /*splits=*/true));
  } else {
    tosa::Weights unbound = tosa::UnbindWeights(made.graph, *constants);
    TRY(RequireRoom(made.graph));
    imported = std::make_shared<const ImportedGraph>(std::exchange(made.graph, {}), std::move(unbound),
                                                     std::exchange(constants, nullptr),
                                                     /*keeps_cache=*/use != Use::kOnlyShape, options.limits);
    info = backend::Describe(
        TRY(backend::ReadValid(imported->rest(), options.target, options.limits, imported->weights())));
  }
  inputs = std::move(made.inputs);
  outputs = std::move(made.outputs);
  return {};
}

Result<Model> ModelState::Fix(std::span<const NamedShape> shapes, Use use) const {
  const auto state = std::make_shared<ModelState>(*this);
  state->inputs = TRY(WithShapes(inputs, shapes));
  if (open_file && !why_staged && std::ranges::all_of(state->inputs, &Port::IsFixed)) TRY(state->Import(use));
  return Model(state);
}

Model ModelState::ForStage(const onnx::NextStage& stage) const {
  const auto state = std::make_shared<ModelState>(*this);
  state->open_file = stage.file;
  state->inputs = stage.tensors;
  state->why_staged = stage.reason;
  return Model(state);
}

Result<Model> Model::Fix(std::span<const NamedShape> shapes) const {
  return Guard([&] { return state_->Fix(shapes, ModelState::Use::kOneOfMany); });
}

Result<Model> FixShapes(const Model& model, Shapes shapes) {
  std::vector<NamedShape> named;
  for (const Port& input : model.inputs()) named.push_back({input.name, shapes[named.size()]});
  return StateOf(model).Fix(named, ModelState::Use::kLoading);
}

}  // namespace tosavk
