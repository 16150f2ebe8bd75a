// What the handles of one Model share. model_read.cpp reads it from a file, and model_graph.cpp makes the
// graph that it is loaded or saved as.
#pragma once

#include "base/file_stamp.h"
#include "onnx/import.h"
#include "session/imported_graph.h"
#include "session/shapes.h"
#include "tosavk/file.h"

namespace tosavk {

struct ModelState {
  // `opened` is the same file, if it came by its path. `only_loads` is for `OpenToLoad`.
  static Result<Model> Read(const ByteSource& file, const FileSource* opened, const ModelOptions& options,
                            bool only_loads = false);
  Result<> ReadOnnx(const ByteSource& file, const std::string& path, bool only_loads);
  Result<> ReadTosa(const ByteSource& file, const FileSource* opened, const std::string& path);

  bool Quantizes() const { return options.weights != DType::kUnknown; }
  onnx::Options ImportOptions() const {
    return {options.dtype, options.keep_types, options.split != Split::kNever,
            options.state, options.overrides,  options.shapes};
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
  Result<onnx::Imported> ImportSymbolic(std::span<const tosa::Shape> shapes,
                                        std::shared_ptr<ShapeEnv> env) const;
  Result<> Import(Use use);
  Result<Model> Fix(std::span<const NamedShape> shapes, Use use) const;
  // The model that a later stage of this one is.
  Model ForStage(const onnx::NextStage& stage) const;
  Result<std::span<const std::byte>> GraphBytes() const {
    return imported ? imported->WholeFile() : *graph.bytes;
  }

  ModelOptions options;
  std::vector<Port> inputs, outputs;
  // Every shape copies this state, and these may be long.
  struct Notes {
    std::vector<Port> optional_inputs;
    std::map<std::string, std::string> metadata;
  };
  std::shared_ptr<const Notes> notes = std::make_shared<Notes>();
  bool is_onnx = false;
  // These two until the model is fixed.
  std::shared_ptr<const onnx::File> open_file;
  std::shared_ptr<ConstantCache> constants;
  std::optional<Error> why_staged;  // If its inputs have their sizes, and yet it is not one graph.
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

}  // namespace tosavk
