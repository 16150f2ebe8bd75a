#include "base/guard.h"
#include "base/result.h"
#include "session/device_state.h"
#include "session/inputs.h"
#include "session/seeded.h"
#include "session/shape_cache.h"

namespace tosavk {
namespace {

Result<TuneReport> TuneOnGiven(const Device& device, const Model& model, std::span<const Input> given,
                               const TuneOptions& options) {
  TRY(StateOf(device).origin.RequireOwn());
  const std::vector<const Input*> inputs = TRY(Arrange(model.inputs(), given));
  const Model fixed = model.IsFixed() ? model : TRY(FixShapes(model, ShapesOf(inputs)));
  std::vector<std::vector<std::byte>> scratch(inputs.size());
  std::vector<std::span<const std::byte>> values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = fixed.inputs()[i];
    values.push_back(TRY(DeviceBytes(port, *inputs[i], "input " + Quote(port.name), scratch[i])));
  }
  return StateOf(device).WithRoom(
      [&] { return device.backend().TuneProgram(fixed.artifact(), values, options); });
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
