#include "tosavk/model_file.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "backend/model.h"
#include "base/file_stamp.h"
#include "base/guard.h"
#include "base/result.h"
#include "onnx/import.h"
#include "session/imported_graph.h"
#include "session/scales.h"
#include "session/shape_cache.h"
#include "session/weights_file.h"
#include "tosa/foreign.h"
#include "tosa/host_types.h"
#include "tosa/outline.h"
#include "tosa/quantize.h"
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
  return !tosa::IsTosa(head) && fnmatch("*.onnx", path.c_str(), FNM_CASEFOLD) == 0;
}

Result<> RequireRoom(const tosa::Graph& graph) {
  const uint64_t bytes = tosa::EstimateFileBytes(graph);
  if (bytes <= ProgramLimits().max_artifact_bytes) return {};
  return Fail(ErrorCode::kResourceLimit, "the model needs {} bytes as TOSA, over the limit of 2 GiB", bytes);
}

std::vector<Port> PortsOf(std::span<const TensorInfo> tensors, std::span<const DType> types) {
  std::vector<Port> ports;
  for (const TensorInfo& tensor : tensors) {
    Port& port = ports.emplace_back(tensor.name, types[ports.size()], tensor.shape);
    port.is_wide = tosa::Is64Bit(port.dtype);
    if (port.is_wide) port.shape.pop_back();
  }
  return ports;
}

Result<std::vector<Port>> WithShapes(std::vector<Port> ports, std::span<const NamedShape> shapes) {
  std::map<std::string, int64_t> sizes;
  for (const NamedShape& given : shapes) {
    const auto port = std::ranges::find(ports, given.name, &Port::name);
    const auto has_axis = [&](const Port& other) { return std::ranges::contains(other.axes, given.name); };
    if (port == ports.end() && (given.name.empty() || std::ranges::none_of(ports, has_axis)))
      return Fail(ErrorCode::kIncompatible, "the model has no input or open axis {}", Quote(given.name));
    if (port == ports.end()) {
      if (given.shape.size() != 1 || given.shape[0] < 0)
        return Fail(ErrorCode::kIncompatible, "the axis {} takes one size", Quote(given.name));
      sizes[given.name] = given.shape[0];
      continue;
    }
    if (!Accepts(*port, {port->dtype, given.shape}) ||
        std::ranges::any_of(given.shape, [](int64_t size) { return size < 0; })) {
      return Fail(ErrorCode::kIncompatible, "input {} must be {}, not {}", Quote(port->name),
                  port->Describe(), FormatType(port->dtype, given.shape));
    }
    for (size_t axis = 0; axis < port->axes.size(); ++axis)
      sizes.emplace(port->axes[axis], given.shape[axis]);
    port->shape = given.shape;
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

}  // namespace

struct Model::State {
  // `opened` is the same file, if it came by its path.
  static Result<Model> Read(const ByteSource& file, const FileSource* opened, const ModelOptions& options);

  onnx::Options ImportOptions() const {
    return {options.dtype, options.keep_types, options.split != Split::kNever, options.state};
  }
  Result<tosa::Graph> TakeGraph(tosa::SharedBytes bytes, const std::string& path);
  Result<> TakeWeights(tosa::Graph& valid, const std::string& path);
  Result<> Quantize(tosa::Graph& whole, ConstantCache& cache) const;
  Result<bool> MustSplit(const tosa::Graph& whole) const;
  Result<> Write(tosa::Graph whole, bool splits);
  Result<> TakeScales(const std::string& path);
  Result<> TakeSources();
  Result<> LeaveInFile(const FileSource& file, tosa::Graph valid);
  // Why the shapes are being fixed.
  enum class Use : uint8_t { kOnlyShape, kOneOfMany, kLoading };
  Result<> Import(Use use);
  Result<Model> Fix(std::span<const NamedShape> shapes, Use use) const;
  Result<std::span<const std::byte>> GraphBytes() const {
    return imported ? imported->WholeFile() : *graph.bytes;
  }

  ModelOptions options;
  std::vector<Port> inputs, outputs;
  bool is_onnx = false;
  // These two until the model is fixed.
  std::shared_ptr<const onnx::File> open_file;
  std::shared_ptr<ConstantCache> constants;
  // One or the other: the first for an ONNX model that is not split.
  std::shared_ptr<const ImportedGraph> imported;
  tosa::SharedSource graph;
  ModelInfo info;
  tosa::Weights weights;
  std::vector<std::shared_ptr<const void>> weights_storage;
  std::string weights_header, scales_text;  // As their files would have them.
  std::vector<FileStamp> stamps;            // Until all files have been read.
  std::vector<std::string> sources;

  // A whole model whose large constants stay in its file. It is loaded as a split one is.
  struct InFile {
    FileSource file;
    tosa::SharedSource rest;
    tosa::Weights constants;
  };
  std::optional<InFile> in_file;
};

Result<> Model::State::TakeWeights(tosa::Graph& valid, const std::string& path) {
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

Result<> Model::State::Quantize(tosa::Graph& whole, ConstantCache& cache) const {
  return options.weights == DType::kUnknown ? Result<>()
                                            : tosa::QuantizeWeights(whole, options.weights, cache);
}

// Fails if it would have to be, and may not.
Result<bool> Model::State::MustSplit(const tosa::Graph& whole) const {
  if (options.split == Split::kAlways) return true;
  const Result<> fits = RequireRoom(whole);
  if (fits || options.split == Split::kIfTooLarge) return !fits;
  return Fail(fits.error().code, "{}; convert it with --split", fits.error().message);
}

// Writes a valid graph, and takes the outcome.
Result<> Model::State::Write(tosa::Graph whole, bool splits) {
  if (splits) {
    weights = tosa::SplitWeights(whole, Crc32);
    weights_storage = whole.storage;
    TRY(RequireRoom(whole));
  }
  TRY(TakeGraph(tosa::Share(tosa::Write(std::exchange(whole, {}))), ""));
  return {};
}

Result<tosa::Graph> Model::State::TakeGraph(tosa::SharedBytes bytes, const std::string& path) {
  graph.bytes = std::move(bytes);
  tosa::Graph valid = TRY(backend::ReadValid(graph, options.target, options.limits));
  TRY(TakeWeights(valid, path));
  info = backend::Describe(valid);
  const tosa::HostTypes types = TRY(tosa::ReadHostTypes(valid));
  inputs = PortsOf(info.inputs, types.inputs);
  outputs = PortsOf(info.outputs, types.outputs);
  return valid;
}

Result<> Model::State::TakeScales(const std::string& path) {
  const std::string beside = path + kScalesSuffix;
  std::string text = options.scales.value_or("");
  if (options.scales ? text.empty() : path.empty() || access(beside.c_str(), F_OK) != 0) return {};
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
Result<> Model::State::TakeSources() {
  for (const FileStamp& stamp : std::exchange(stamps, {})) {
    TRY(stamp.RequireInPlace());
    sources.push_back(std::filesystem::absolute(stamp.path));
  }
  return {};
}

// `graph` is the outline of `file` so far, and `valid` was read from it.
Result<> Model::State::LeaveInFile(const FileSource& file, tosa::Graph valid) {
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

Result<> Model::State::Import(Use use) {
  std::vector<tosa::Shape> shapes;
  for (const Port& input : inputs) shapes.push_back(input.shape);
  onnx::Imported made = TRY(onnx::Import(*std::exchange(open_file, nullptr), shapes, ImportOptions()));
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

Result<Model> Model::State::Fix(std::span<const NamedShape> shapes, Use use) const {
  const auto state = std::make_shared<State>(*this);
  state->inputs = TRY(WithShapes(inputs, shapes));
  if (open_file && std::ranges::all_of(state->inputs, &Port::IsFixed)) TRY(state->Import(use));
  return Model(state);
}

Result<Model> Model::State::Read(const ByteSource& file, const FileSource* opened,
                                 const ModelOptions& options) {
  if (options.dtype != DType::kFp32 && options.dtype != DType::kFp16 && options.dtype != DType::kBf16)
    return Fail(ErrorCode::kIncompatible, "a model can be converted to float16 or bfloat16, not to {}",
                Name(options.dtype));
  const bool quantizes = options.weights != DType::kUnknown;
  if (quantizes && options.weights != DType::kInt8 && options.weights != DType::kInt4)
    return Fail(ErrorCode::kIncompatible, "weights can be quantized to int8 or int4, not to {}",
                Name(options.weights));
  const auto state = std::make_shared<State>(options);
  const std::string path = opened ? StampOf(*opened).path : "";
  if (opened) state->stamps.push_back(StampOf(*opened));
  state->is_onnx = TRY(HoldsOnnx(file, path));
  const bool stays_in_file = opened && file.Size() >= kLeastMappedBytes && !state->is_onnx && !quantizes &&
                             options.split != Split::kAlways;
  tosa::SharedBytes bytes = TRY((stays_in_file ? tosa::ReadOutline : tosa::ReadBytes)(file, options.limits));
  if (state->is_onnx) {
    onnx::Parsed parsed = TRY(onnx::Parse(std::exchange(bytes, nullptr), path, state->ImportOptions()));
    std::ranges::move(parsed.data_files, std::back_inserter(state->stamps));
    TRY(state->TakeSources());
    state->open_file = std::move(parsed.file);
    state->constants = std::move(parsed.constants);
    state->inputs = std::move(parsed.inputs);
    state->outputs = std::move(parsed.outputs);
  } else {
    if (options.dtype != DType::kFp32)
      return Fail(ErrorCode::kIncompatible, "only an ONNX model can be converted to another dtype");
    if (!options.state.empty())
      return Fail(ErrorCode::kIncompatible, "only the inputs and outputs of an ONNX model can become state");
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
  state->inputs = TRY(WithShapes(std::move(state->inputs), options.shapes));
  // Each shape would have variables of its own.
  if (!options.state.empty() && !std::ranges::all_of(state->inputs, &Port::IsFixed))
    return Fail(ErrorCode::kIncompatible, "a model with state needs the shapes of all its inputs");
  if (state->open_file)
    TRY(std::ranges::all_of(state->inputs, &Port::IsFixed) ? state->Import(Use::kOnlyShape)
                                                           : onnx::CheckOperators(*state->open_file));
  return Model(state);
}

Result<Model> Model::Open(const std::string& path, const ModelOptions& options) {
  return Guard([&]() -> Result<Model> {
    const FileSource file = TRY(FileSource::Open(path));
    return State::Read(file, &file, options);
  });
}

Result<Model> Model::Read(const ByteSource& file, const ModelOptions& options) {
  return Guard([&] { return State::Read(file, nullptr, options); });
}

Result<Model> Model::Fix(std::span<const NamedShape> shapes) const {
  return Guard([&] { return state_->Fix(shapes, State::Use::kOneOfMany); });
}

Result<Model> FixShapes(const Model& model, Shapes shapes) {
  std::vector<NamedShape> named;
  for (const Port& input : model.inputs()) named.push_back({input.name, shapes[named.size()]});
  return model.state_->Fix(named, Model::State::Use::kLoading);
}

Result<Model> Model::WithScales(std::span<const std::optional<Quantization>> inputs,
                                std::span<const std::optional<Quantization>> outputs) const {
  return Guard([&]() -> Result<Model> {
    TRY(RequireFixed());
    const auto state = std::make_shared<State>(*state_);
    TRY(SetScales(inputs, state->inputs));
    TRY(SetScales(outputs, state->outputs));
    const std::span<const std::byte> file = TRY(state->GraphBytes());
    state->scales_text = FormatScales(TRY(ReadCrc32(file)), state->inputs, state->outputs);
    return Model(state);
  });
}

Result<> Model::RequireFixed() const {
  return Guard([&]() -> Result<> {
    const auto open = std::ranges::find_if_not(inputs(), &Port::IsFixed);
    if (open == inputs().end()) return {};
    return Fail(ErrorCode::kIncompatible, "input {} is {}, whose shape must be given", Quote(open->name),
                open->Describe());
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
