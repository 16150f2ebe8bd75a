#include "session/inputs.h"

#include "base/element_count.h"
#include "base/result.h"

namespace tosavk {
namespace {

// With no data if it is a tensor.
ArrayView ViewOf(const Input& input) {
  if (const auto* tensor = std::get_if<Tensor>(&input.value))
    return {tensor->port().dtype, tensor->port().shape};
  return std::get<ArrayView>(input.value);
}

bool Takes(const Port& port, const Input& input) {
  const ArrayView view = ViewOf(input);
  if (std::holds_alternative<ArrayView>(input.value)) return Accepts(port, view, input.conversion);
  // A tensor may also have the TOSA type that stands for its port's.
  return Accepts(port, {view.dtype == DeviceType(port.dtype) ? port.dtype : view.dtype, view.shape});
}

Result<HostTensor> Download(const Tensor& tensor) {
  const Port& port = tensor.port();
  if (tensor.bytes() != StorageBytes(port.dtype, ElementCount(port.shape)))
    return ReadTensor(tensor, port, /*dequantize=*/false);
  HostTensor values{"", port.dtype, port.shape, std::vector<std::byte>(tensor.bytes())};
  TRY(tensor.Read(values.data));
  return values;
}

}  // namespace

Result<std::vector<const Input*>> Arrange(std::span<const Port> ports, std::span<const Input> given) {
  std::vector<std::string> names;
  names.reserve(given.size());
  for (const Input& input : given) names.push_back(input.name);
  const std::vector<size_t> indices = TRY(MatchNames(ports, names, "input"));
  std::vector<const Input*> arranged(ports.size());
  for (size_t i = 0; i < given.size(); ++i) arranged[indices[i]] = &given[i];
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!arranged[i]) return Fail(ErrorCode::kInvalidArgument, "input {} is missing", Quote(ports[i].name));
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (Takes(ports[i], *arranged[i])) continue;
    const ArrayView view = ViewOf(*arranged[i]);
    return Fail(ErrorCode::kInvalidArgument, "input {} must be {}, not {}", Quote(ports[i].name),
                ports[i].Describe(), FormatType(view.dtype, view.shape));
  }
  return arranged;
}

DType TypeOf(const Input& input) { return ViewOf(input).dtype; }

std::vector<int64_t> ShapeOf(const Input& input) {
  const std::span<const int64_t> shape = ViewOf(input).shape;
  return {shape.begin(), shape.end()};
}

std::vector<std::vector<int64_t>> ShapesOf(std::span<const Input* const> inputs) {
  std::vector<std::vector<int64_t>> shapes;
  shapes.reserve(inputs.size());
  for (const Input* input : inputs) shapes.push_back(ShapeOf(*input));
  return shapes;
}

bool HasType(const Tensor& tensor, const TensorType& type) {
  return tensor.dtype() == type.dtype && tensor.shape() == type.shape;
}

Result<std::span<const std::byte>> DeviceBytes(const Port& port, const Input& input, const std::string& what,
                                               std::vector<std::byte>& scratch) {
  const auto* tensor = std::get_if<Tensor>(&input.value);
  if (!tensor) return ToDevice(port, std::get<ArrayView>(input.value), what, scratch, input.conversion);
  if (HasType(*tensor, port.OnDevice())) {
    scratch.resize(tensor->bytes());
    TRY(tensor->Read(scratch));
    return scratch;
  }
  HostTensor values = TRY(Download(*tensor));
  const std::span<const std::byte> bytes =
      TRY(ToDevice(port, values.View(), what, scratch, Conversion::kLossless));
  if (bytes.data() == values.data.data()) scratch = std::move(values.data);
  return scratch;
}

}  // namespace tosavk
