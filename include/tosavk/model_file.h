// A TOSA or ONNX model that has been read and checked, with no device. The file may be hostile.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tosavk/model.h"
#include "tosavk/port.h"

namespace tosavk {

// The shape of an input; or, with one size, that of every dynamic axis with this name.
struct NamedShape {
  std::string name;
  std::vector<int64_t> shape;
};

// When a model's large constants are kept apart from its graph, which lifts the limit of 2 GiB.
enum class Split : uint8_t { kNever, kIfTooLarge, kAlways };

// An input and an output of an ONNX model that become one variable, with the input's name. It starts as the
// input's default value, or as zeros.
struct StateLink {
  std::string input, output;
};

struct ModelOptions {
  // With none, the least one under which the graph is valid.
  std::optional<TargetWords> target;
  // kFp16 or kBf16 converts the FP32 of an ONNX model.
  DType dtype = DType::kFp32;
  // If false, the inputs and outputs of an ONNX model have the types of its TOSA file: `dtype` for FP32, and
  // int32 for 64-bit integers.
  bool keep_types = true;
  // As for `Model::Fix`.
  std::vector<NamedShape> shapes;
  // The text of a file of INT8 scales, or empty for none. By default, the file beside the model if there is
  // one.
  std::optional<std::string> scales;
  ProgramLimits limits;
  // How many compilations a session keeps of a model with dynamic sizes. Each serves a class of shapes.
  uint32_t max_shapes = 64;
  // A model whose file is split stays so.
  Split split = Split::kNever;
  // kInt8 or kInt4 quantizes the float weights of matrix products and large tables, in blocks of 32.
  DType weights = DType::kUnknown;
  // For a model with no dynamic size.
  std::vector<StateLink> state;
  // Of the random operators. With one, each session draws the same numbers in its first run, in its second,
  // and so on.
  std::optional<uint64_t> seed;
  // Those of `Model::optional_inputs` that runs will give. They follow the other inputs, in this order.
  std::vector<std::string> overrides;
};

// One of the files that hold a model. Its name is that of the .tosa file, and then `suffix`.
struct ModelFile {
  std::string suffix;
  std::vector<std::span<const std::byte>> pieces;  // In order. Valid while the model is, and perhaps mapped.
};

struct ModelState;

// A shared handle, which any thread may use.
//
// An invalid file gives kInvalidArgument, and an option that does not fit it kIncompatible. The message of a
// refused ONNX model has a line for each node.
class Model {
 public:
  // A split model's weights, and the large constants of a TOSA file of 256 MiB or more, stay in their file,
  // from which each load reads them. It may be replaced or deleted. Once it has been written to, loads fail.
  static Result<Model> Open(const std::string& path, const ModelOptions& options = {});
  // An ONNX model with external data needs `Open`, and so does a split one.
  static Result<Model> Read(const ByteSource& file, const ModelOptions& options = {});

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  // The inputs of an ONNX model that have a default value, and so are constants.
  const std::vector<Port>& optional_inputs() const;
  // An ONNX model's `metadata_props`. They are its own bytes: escape them before showing them.
  const std::map<std::string, std::string>& metadata() const;
  const ModelOptions& options() const;
  bool IsOnnx() const;
  // The files that it was read from: its own, and those of its external data, weights and scales.
  const std::vector<std::string>& sources() const;

  // Whether all inputs have their sizes, and no shape depends on data. The model is then one TOSA graph.
  bool IsFixed() const;
  // An input that is not named takes the sizes that others give to the names of its axes.
  Result<Model> Fix(std::span<const NamedShape> shapes) const;
  // Names the first input with a dynamic size, or the nodes whose shapes depend on data.
  Result<> RequireFixed() const;

  // The same model with these INT8 scales: an entry for each input, and for each output.
  Result<Model> WithScales(std::span<const std::optional<Quantization>> inputs,
                           std::span<const std::optional<Quantization>> outputs) const;

  // The TOSA graph, and the target to load it under. Empty unless the model is fixed.
  const ModelInfo& info() const;
  const ByteSource& graph() const;
  TargetWords target() const;
  // Both, with the weights if it is split. `info` counts those as constants, and `graph` has them as inputs.
  // Load it whole: the large constants of any other model may be among its weights too, to spare a copy.
  ArtifactRef artifact() const;

  // The same graph, if it can stand alone as a .tosa file. Valid while the model is.
  Result<std::span<const std::byte>> ToTosa() const;
  // The graph, and then its weights if it is split, and its scales if it has any.
  Result<std::vector<ModelFile>> ToFiles() const;
  // Writes all of those files or none, and removes the weights and scales of a model that they replace. Gives
  // kIncompatible rather than replace a source, or another tool's model or weights.
  Result<> Save(const std::string& path) const;

 private:
  friend ModelState;
  friend const ModelState& StateOf(const Model& model) { return *model.state_; }
  explicit Model(std::shared_ptr<const ModelState> state) : state_(std::move(state)) {}

  std::shared_ptr<const ModelState> state_;
};

}  // namespace tosavk
