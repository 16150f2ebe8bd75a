#include "base/guard.h"
#include "base/result.h"
#include "session/seeded.h"
#include "tosavk/session.h"

namespace tosavk {
namespace {

Result<Model> FixedBy(const Model& model, std::span<const Tensor> inputs) {
  if (!inputs.empty() && inputs.size() != model.inputs().size()) {
    return Fail(ErrorCode::kInvalidArgument, "wrong number of inputs: {} given, but the model has {}",
                inputs.size(), model.inputs().size());
  }
  std::vector<NamedShape> shapes;
  for (const Tensor& input : inputs) shapes.push_back({model.inputs()[shapes.size()].name, input.shape()});
  const Model fixed = model.IsFixed() ? model : TRY(model.Fix(shapes));
  TRY(fixed.RequireFixed());
  return fixed;
}

Result<std::vector<std::byte>> BytesOf(const Tensor& given, const TensorInfo& wanted) {
  if (given.dtype() != wanted.dtype || given.shape() != wanted.shape) {
    return Fail(ErrorCode::kInvalidArgument, "input {} must be {}, not {}", Quote(wanted.name),
                FormatType(wanted.dtype, wanted.shape), FormatType(given.dtype(), given.shape()));
  }
  std::vector<std::byte> bytes(given.bytes());
  TRY(given.Read(bytes));
  return bytes;
}

}  // namespace

Result<TuneReport> Tune(const Device& device, const Model& model, std::span<const Tensor> inputs,
                        const TuneOptions& options) {
  return Guard([&]() -> Result<TuneReport> {
    const Model fixed = TRY(FixedBy(model, inputs));
    std::vector<std::vector<std::byte>> values;
    for (const TensorInfo& input : fixed.info().inputs) {
      const auto slot = static_cast<uint32_t>(values.size());
      values.push_back(inputs.empty() ? SeededBytes(input, slot + 1) : TRY(BytesOf(inputs[slot], input)));
    }
    const std::vector<std::span<const std::byte>> views(values.begin(), values.end());
    return device.backend().TuneProgram(fixed.artifact(), views, options);
  });
}

}  // namespace tosavk
