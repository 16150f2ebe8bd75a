// Reading a Model from an ONNX or a TOSA file, with the weights and scales that lie beside it.
#include <algorithm>

#include "backend/model.h"
#include "base/guard.h"
#include "base/result.h"
#include "base/text.h"
#include "session/model_state.h"
#include "session/open_to_load.h"
#include "session/scales.h"
#include "session/weights_file.h"
#include "tosa/foreign.h"
#include "tosa/host_types.h"
#include "tosa/outline.h"
#include "tosa/random_key.h"
#include "tosa/writer.h"
#include "tosavk/session.h"

namespace tosavk {
namespace {

// A smaller TOSA file stays in memory, and may then be overwritten while the model lives.
constexpr uint64_t kLeastMappedBytes = 256 << 20;

// Refuses the other formats that people mistake for these two.
Result<bool> HoldsOnnx(const ByteSource& file, const std::string& path) {
  std::vector<std::byte> head(std::min<uint64_t>(file.Size(), tosa::kHeadBytes));
  TRY(file.ReadAt(0, head));
  if (tosa::IsOnnx(head)) return true;
  TRY(tosa::RefuseForeign(head));
  return !tosa::IsTosa(head) && Lower(path).ends_with(".onnx");
}

Result<> CheckTypes(const ModelOptions& options) {
  if (options.dtype != DType::kFp32 && options.dtype != DType::kFp16 && options.dtype != DType::kBf16)
    return Fail(ErrorCode::kIncompatible, "a model can be converted to float16 or bfloat16, not to {}",
                Name(options.dtype));
  if (options.weights != DType::kUnknown && options.weights != DType::kInt8 &&
      options.weights != DType::kInt4)
    return Fail(ErrorCode::kIncompatible, "weights can be quantized to int8 or int4, not to {}",
                Name(options.weights));
  return {};
}

// For a TOSA file.
Result<> RefuseOnnxOptions(const ModelOptions& options) {
  if (options.dtype != DType::kFp32)
    return Fail(ErrorCode::kIncompatible, "only an ONNX model can be converted to another dtype");
  if (!options.state.empty())
    return Fail(ErrorCode::kIncompatible, "only the inputs and outputs of an ONNX model can become state");
  if (!options.overrides.empty())
    return Fail(ErrorCode::kIncompatible, "only an ONNX model has optional inputs");
  return {};
}

std::vector<Port> PortsOf(std::span<const TensorInfo> tensors, std::span<const DType> types) {
  std::vector<Port> ports;
  for (const TensorInfo& tensor : tensors) {
    Port& port = ports.emplace_back(tensor.name, types[ports.size()], tensor.shape);
    port.is_wide = tosa::Is64Bit(port.dtype) || port.dtype == DType::kFp64;
    if (port.is_wide) port.shape.pop_back();
  }
  return ports;
}

}  // namespace

Result<> ModelState::TakeWeights(tosa::Graph& valid, const std::string& path) {
  const std::vector<uint32_t> checksums = TRY(tosa::ReadWeightMarks(valid));
  if (checksums.empty()) return {};
  const std::vector<TensorInfo> all = backend::Describe(valid).inputs;
  const std::span<const TensorInfo> tensors = std::span(all).last(checksums.size());
  if (weights.empty()) {
    if (path.empty())
      return Fail(ErrorCode::kInvalidArgument, "the model is split, so it must be given by its path");
    MappedWeights mapped = TRY(MapWeights(path + kWeightsSuffix, tensors, checksums));
    stamps.push_back(StampOf(mapped.file));
    weights = std::move(mapped.weights);
    weights_storage = {std::move(mapped.mapping)};
  }
  weights_header = WeightsHeader(tensors);
  return tosa::BindWeights(valid, weights);
}

Result<tosa::Graph> ModelState::TakeGraph(tosa::SharedBytes bytes, const std::string& path) {
  graph.bytes = std::move(bytes);
  tosa::Graph valid = TRY(backend::ReadValid(graph, options.target, options.limits));
  TRY(TakeWeights(valid, path));
  info = backend::Describe(valid);
  const tosa::HostTypes types = TRY(tosa::ReadHostTypes(valid));
  inputs = PortsOf(info.inputs, types.inputs);
  if (tosa::EndsWithRandomKey(info.inputs)) inputs.pop_back();
  outputs = PortsOf(info.outputs, types.outputs);
  return valid;
}

Result<> ModelState::TakeScales(const std::string& path) {
  const std::string beside = path + kScalesSuffix;
  std::string text = options.scales.value_or("");
  if (options.scales ? text.empty() : path.empty() || !os::Exists(beside)) return {};
  if (!options.scales) {
    const FileSource file = TRY(FileSource::Open(beside));
    stamps.push_back(StampOf(file));
    text.resize(file.Size());
    TRY(file.ReadAt(0, std::as_writable_bytes(std::span(text))));
  }
  const Result<> read = ReadScales(std::move(text), TRY(ReadCrc32(*graph.bytes)), inputs, outputs);
  if (read) return {};
  return Fail(ErrorCode::kInvalidArgument, "cannot use the scales{}: {}",
              options.scales ? "" : Format(" in {:?}", beside), read.error().message);
}

// Each file was read whole, but one may have been replaced before the next was opened.
Result<> ModelState::TakeSources() {
  for (const FileStamp& stamp : std::exchange(stamps, {})) {
    TRY(stamp.RequireInPlace());
    sources.push_back(os::Absolute(stamp.path).string());
  }
  return {};
}

// `graph` is the outline of `file` so far, and `valid` was read from it.
Result<> ModelState::LeaveInFile(const FileSource& file, tosa::Graph valid) {
  if (!weights.empty()) {  // What could stay in a file is in that of the weights.
    graph.bytes = TRY(tosa::ReadBytes(file, options.limits));
    return {};
  }
  const std::shared_ptr<const void> mapping = TRY(file.Map());
  const std::span mapped(static_cast<const std::byte*>(mapping.get()), file.Size());
  in_file.emplace(file, tosa::SharedSource(), TRY(tosa::CompleteOutline(valid, *graph.bytes, mapped)));
  in_file->rest.bytes = tosa::Share(tosa::Write(valid));
  graph.bytes = tosa::Share(mapped, mapping);
  return {};
}

Result<> ModelState::ReadOnnx(const ByteSource& file, const std::string& path, bool only_loads) {
  tosa::SharedBytes bytes = TRY(tosa::ReadBytes(file, options.limits));
  onnx::Options how = ImportOptions();
  how.maps_data = only_loads && !Quantizes();
  onnx::Parsed parsed = TRY(onnx::Parse(std::exchange(bytes, nullptr), path, how));
  std::ranges::move(parsed.data_files, std::back_inserter(stamps));
  TRY(TakeSources());
  open_file = std::move(parsed.file);
  constants = std::move(parsed.constants);
  notes = std::make_shared<Notes>(std::move(parsed.optional_inputs), std::move(parsed.metadata));
  inputs = std::move(parsed.inputs);
  outputs = std::move(parsed.outputs);
  return {};
}

Result<> ModelState::ReadTosa(const ByteSource& file, const FileSource* opened, const std::string& path) {
  const bool stays_in_file =
      opened && file.Size() >= kLeastMappedBytes && !Quantizes() && options.split != Split::kAlways;
  tosa::SharedBytes bytes = TRY((stays_in_file ? tosa::ReadOutline : tosa::ReadBytes)(file, options.limits));
  TRY(RefuseOnnxOptions(options));
  tosa::Graph valid = TRY(TakeGraph(std::move(bytes), path));
  if (stays_in_file) TRY(LeaveInFile(*opened, std::exchange(valid, {})));
  TRY(TakeScales(path));
  TRY(TakeSources());
  if (Quantizes() && !weights.empty())
    return Fail(ErrorCode::kIncompatible, "a split model cannot be quantized; start from its source");
  if (Quantizes() || (options.split == Split::kAlways && weights.empty())) {
    const std::pair scaled(inputs, outputs);
    ConstantCache none;
    TRY(Quantize(valid, none));
    const bool splits = TRY(MustSplit(valid));
    TRY(Write(std::move(valid), splits));
    std::tie(inputs, outputs) = scaled;
  }
  const auto has_scale = [](const Port& port) { return port.quantization.has_value(); };
  if (std::ranges::any_of(inputs, has_scale) || std::ranges::any_of(outputs, has_scale))
    scales_text = FormatScales(TRY(ReadCrc32(*graph.bytes)), inputs, outputs);
  return {};
}

Result<Model> ModelState::Read(const ByteSource& file, const FileSource* opened, const ModelOptions& options,
                               bool only_loads) {
  TRY(CheckTypes(options));
  const auto state = std::make_shared<ModelState>(options);
  const std::string path = opened ? StampOf(*opened).path : "";
  if (opened) state->stamps.push_back(StampOf(*opened));
  state->is_onnx = TRY(HoldsOnnx(file, path));
  TRY(state->is_onnx ? state->ReadOnnx(file, path, only_loads) : state->ReadTosa(file, opened, path));

  std::vector<NamedShape> shapes = options.shapes;
  std::erase_if(shapes, [&](const NamedShape& given) {
    return std::ranges::contains(options.state, given.name, &StateLink::input);
  });
  state->inputs = TRY(WithShapes(std::move(state->inputs), shapes));
  // Each shape would have variables of its own.
  if (!options.state.empty() && !std::ranges::all_of(state->inputs, &Port::IsFixed))
    return Fail(ErrorCode::kIncompatible, "a model with state needs the shapes of all its inputs");
  const Use use = only_loads ? Use::kLoading : Use::kOnlyShape;
  if (state->open_file)
    TRY(std::ranges::all_of(state->inputs, &Port::IsFixed) ? state->Import(use)
                                                           : onnx::CheckOperators(*state->open_file));
  return Model(state);
}

Result<Model> Model::Open(const std::string& path, const ModelOptions& options) {
  return Guard([&]() -> Result<Model> {
    const FileSource file = TRY(FileSource::Open(path));
    return ModelState::Read(file, &file, options);
  });
}

Result<Model> OpenToLoad(const std::string& path, const ModelOptions& options) {
  return Guard([&]() -> Result<Model> {
    const FileSource file = TRY(FileSource::Open(path));
    return ModelState::Read(file, &file, options, /*only_loads=*/true);
  });
}

Result<Model> Model::Read(const ByteSource& file, const ModelOptions& options) {
  return Guard([&] { return ModelState::Read(file, nullptr, options); });
}

}  // namespace tosavk
