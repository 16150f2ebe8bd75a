#include <cstring>

#include "base/element_count.h"
#include "base/guard.h"
#include "base/result.h"
#include "session/device_state.h"
#include "session/inputs.h"
#include "session/seeded.h"
#include "session/symbolic_model.h"

namespace tosavk {
namespace {

using Bytes = std::vector<std::byte>;

// Repeated or cut, since such values are at least of the kind that the model is given.
Bytes Resized(std::span<const std::byte> values, const Port& port) {
  const TensorType type = port.OnDevice();
  Bytes resized(StorageBytes(type.dtype, ElementCount(type.shape)));
  for (size_t at = 0; at < resized.size(); at += values.size())
    std::memcpy(&resized[at], values.data(), std::min(values.size(), resized.size() - at));
  return resized;
}

// The inputs are for the ports `given`, and the artifact takes `taken`.
Result<TuneReport> TuneArtifact(const Device& device, const ArtifactRef& artifact,
                                std::span<const Input* const> inputs, std::span<const Port> given,
                                std::span<const Port> taken, const TuneOptions& options) {
  std::vector<Bytes> scratch(inputs.size());
  std::vector<std::span<const std::byte>> values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    values.push_back(TRY(DeviceBytes(given[i], *inputs[i], "input " + Quote(given[i].name), scratch[i])));
    if (given[i].shape != taken[i].shape) values[i] = scratch[i] = Resized(values[i], taken[i]);
  }
  return StateOf(device).WithRoom([&] { return device.backend().TuneProgram(artifact, values, options); });
}

struct TunedClass {
  std::vector<Port> given;
  std::unique_ptr<SymbolicModel> timed;
};

// A choice serves the whole class, so it is timed at the typical sizes, unless the guards exclude those.
Result<TunedClass> ClassToTune(const Device& device, const Model& model, Shapes shapes) {
  std::unique_ptr<SymbolicModel> symbolic = TRY(SymbolicModel::Import(model, shapes));
  TRY(symbolic->RequireWhole());
  TRY(device.backend().PlanProgram(symbolic->artifact()));
  std::vector<std::vector<int64_t>> typical;
  for (const Sizes& sizes : symbolic->shape_class().inputs) {
    std::vector<int64_t>& shape = typical.emplace_back();
    for (const Size& size : sizes) shape.push_back(size.Typical());
  }
  std::vector<Port> given = symbolic->inputs();
  if (symbolic->shape_class().Bind(Dimensions(model.inputs(), typical)))
    symbolic = TRY(SymbolicModel::Import(model, typical));
  return TunedClass{std::move(given), std::move(symbolic)};
}

Result<TuneReport> TuneOnGiven(const Device& device, const Model& model, std::span<const Input> given,
                               const TuneOptions& options) {
  TRY(StateOf(device).origin.RequireOwn());
  const std::vector<const Input*> inputs = TRY(Arrange(model.inputs(), given));
  if (!model.IsFixed()) {
    const Result<TunedClass> tuned = ClassToTune(device, model, ShapesOf(inputs));
    if (tuned)
      return TuneArtifact(device, tuned->timed->artifact(), inputs, tuned->given, tuned->timed->inputs(),
                          options);
    if (!MayFallBack(tuned.error())) return std::unexpected(tuned.error());
  }
  const Model fixed = model.IsFixed() ? model : TRY(FixShapes(model, ShapesOf(inputs)));
  TRY(fixed.RequireFixed());
  return TuneArtifact(device, fixed.artifact(), inputs, fixed.inputs(), fixed.inputs(), options);
}

}  // namespace

Result<TuneReport> TuneOn(const Device& device, const Model& model, std::span<const Input> inputs,
                          const TuneOptions& options) {
  return Guard([&]() -> Result<TuneReport> {
    if (!inputs.empty()) return TuneOnGiven(device, model, inputs, options);
    TRY(model.RequireFixed());
    std::vector<HostTensor> arrays;
    for (uint32_t seed = 0; const Port& port : model.inputs()) arrays.push_back(SeededArray(port, ++seed));
    std::vector<Input> seeded;
    for (const HostTensor& array : arrays) seeded.push_back({"", array.View()});
    return TuneOnGiven(device, model, seeded, options);
  });
}

Result<TuneReport> Tune(const Device& device, const Model& model, std::span<const Tensor> inputs,
                        const TuneOptions& options) {
  return Guard([&] {
    std::vector<Input> given;
    for (const Tensor& input : inputs) given.push_back({"", input});
    return TuneOn(device, model, given, options);
  });
}

}  // namespace tosavk
