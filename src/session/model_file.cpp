#include "tosavk/model_file.h"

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

Result<Model> ModelState::Read(const ByteSource& file, const FileSource* opened, const ModelOptions& options,
                               bool only_loads) {
  if (options.dtype != DType::kFp32 && options.dtype != DType::kFp16 && options.dtype != DType::kBf16)
    return Fail(ErrorCode::kIncompatible, "a model can be converted to float16 or bfloat16, not to {}",
                Name(options.dtype));
  const bool quantizes = options.weights != DType::kUnknown;
  if (quantizes && options.weights != DType::kInt8 && options.weights != DType::kInt4)
    return Fail(ErrorCode::kIncompatible, "weights can be quantized to int8 or int4, not to {}",
                Name(options.weights));
  const auto state = std::make_shared<ModelState>(options);
  const std::string path = opened ? StampOf(*opened).path : "";
  if (opened) state->stamps.push_back(StampOf(*opened));
  state->is_onnx = TRY(HoldsOnnx(file, path));
  const bool stays_in_file = opened && file.Size() >= kLeastMappedBytes && !state->is_onnx && !quantizes &&
                             options.split != Split::kAlways;
  tosa::SharedBytes bytes = TRY((stays_in_file ? tosa::ReadOutline : tosa::ReadBytes)(file, options.limits));
  if (state->is_onnx) {
    onnx::Options how = state->ImportOptions();
    how.maps_data = only_loads && !quantizes;
    onnx::Parsed parsed = TRY(onnx::Parse(std::exchange(bytes, nullptr), path, how));
    std::ranges::move(parsed.data_files, std::back_inserter(state->stamps));
    TRY(state->TakeSources());
    state->open_file = std::move(parsed.file);
    state->constants = std::move(parsed.constants);
    state->notes = std::make_shared<Notes>(std::move(parsed.optional_inputs), std::move(parsed.metadata));
    state->inputs = std::move(parsed.inputs);
    state->outputs = std::move(parsed.outputs);
  } else {
    if (options.dtype != DType::kFp32)
      return Fail(ErrorCode::kIncompatible, "only an ONNX model can be converted to another dtype");
    if (!options.state.empty())
      return Fail(ErrorCode::kIncompatible, "only the inputs and outputs of an ONNX model can become state");
    if (!options.overrides.empty())
      return Fail(ErrorCode::kIncompatible, "only an ONNX model has optional inputs");
    tosa::Graph valid = TRY(state->TakeGraph(std::move(bytes), path));
    if (stays_in_file) TRY(state->LeaveInFile(*opened, std::exchange(valid, {})));
    TRY(state->TakeScales(path));
    TRY(state->TakeSources());
    if (quantizes && !state->weights.empty())
      return Fail(ErrorCode::kIncompatible, "a split model cannot be quantized; start from its source");
    if (quantizes || (options.split == Split::kAlways && state->weights.empty())) {
      const std::pair scaled(state->inputs, state->outputs);
      ConstantCache none;
      TRY(state->Quantize(valid, none));
      const bool splits = TRY(state->MustSplit(valid));
      TRY(state->Write(std::move(valid), splits));
      std::tie(state->inputs, state->outputs) = scaled;
    }
    const auto has_scale = [](const Port& port) { return port.quantization.has_value(); };
    if (std::ranges::any_of(state->inputs, has_scale) || std::ranges::any_of(state->outputs, has_scale))
      state->scales_text = FormatScales(TRY(ReadCrc32(*state->graph.bytes)), state->inputs, state->outputs);
  }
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

Result<Model> Model::WithScales(std::span<const std::optional<Quantization>> inputs,
                                std::span<const std::optional<Quantization>> outputs) const {
  return Guard([&]() -> Result<Model> {
    TRY(RequireFixed());
    const auto state = std::make_shared<ModelState>(*state_);
    TRY(SetScales(inputs, state->inputs));
    TRY(SetScales(outputs, state->outputs));
    const std::span<const std::byte> file = TRY(state->GraphBytes());
    state->scales_text = FormatScales(TRY(ReadCrc32(file)), state->inputs, state->outputs);
    return Model(state);
  });
}

Result<> Model::RequireFixed() const {
  return Guard([&]() -> Result<> {
    TRY(RequireAllSizes(inputs()));
    if (state_->why_staged) return std::unexpected(*state_->why_staged);
    return {};
  });
}

Result<std::span<const std::byte>> Model::ToTosa() const {
  return Guard([&]() -> Result<std::span<const std::byte>> {
    if (!state_->weights.empty()) return Fail(ErrorCode::kUnsupported, "a split model is more than one file");
    return TRY(ToFiles())[0].pieces[0];
  });
}

Result<std::vector<ModelFile>> Model::ToFiles() const {
  return Guard([&]() -> Result<std::vector<ModelFile>> {
    TRY(RequireFixed());
    for (const std::vector<Port>* ports : {&inputs(), &outputs()}) {
      for (const Port& port : *ports) {
        if (std::ranges::contains(port.shape, 0))
          return Fail(ErrorCode::kUnsupported, "{} is {}, and TOSA has no empty tensor", Quote(port.name),
                      port.Describe());
      }
    }
    const std::span<const std::byte> file = TRY(state_->GraphBytes());
    std::vector<ModelFile> files{{"", {file}}};
    if (!state_->weights.empty()) {
      files.push_back({kWeightsSuffix, {std::as_bytes(std::span(state_->weights_header))}});
      files.back().pieces.insert(files.back().pieces.end(), state_->weights.begin(), state_->weights.end());
    }
    if (!state_->scales_text.empty())
      files.push_back({kScalesSuffix, {std::as_bytes(std::span(state_->scales_text))}});
    return files;
  });
}

const std::vector<Port>& Model::inputs() const { return state_->inputs; }
const std::vector<Port>& Model::outputs() const { return state_->outputs; }
const std::vector<Port>& Model::optional_inputs() const { return state_->notes->optional_inputs; }
const std::map<std::string, std::string>& Model::metadata() const { return state_->notes->metadata; }
const ModelOptions& Model::options() const { return state_->options; }
bool Model::IsOnnx() const { return state_->is_onnx; }
const std::vector<std::string>& Model::sources() const { return state_->sources; }
bool Model::IsFixed() const { return !state_->open_file; }
const ModelInfo& Model::info() const { return state_->info; }
const ByteSource& Model::graph() const {
  if (state_->in_file) return state_->in_file->file;
  if (state_->imported) return *state_->imported;
  return state_->graph;
}
TargetWords Model::target() const { return state_->options.target.value_or(state_->info.target); }
ArtifactRef Model::artifact() const {
  if (const auto& in_file = state_->in_file)
    return {.target = target(), .payload = in_file->rest, .weights = in_file->constants};
  if (const auto& imported = state_->imported)
    return {.target = target(), .payload = imported->rest(), .weights = imported->weights()};
  return {.target = target(), .payload = graph(), .weights = state_->weights};
}

}  // namespace tosavk
