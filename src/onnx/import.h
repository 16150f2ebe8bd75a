// From an ONNX file and the shapes of its inputs to a TOSA graph. It knows nothing of devices.
//
// Importing is partial evaluation. `scope.cpp` walks the graph, and calls for each node the function in its
// row of `table.h`. Those are written in the arithmetic of `algebra/`, which computes sizes and other small
// constants on the host, and emits TOSA for all else.
//
// Sizes may be symbolic. Short lists of them stay on the host as expressions (`algebra/symbolic.h`), and the
// graph computes every tensor whose count is symbolic. `origins.h` brings one back where only the host will
// do. A size that depends on data ends a stage, as `stages/cut.h` says.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/constant_cache.h"
#include "base/digest.h"
#include "base/file_stamp.h"
#include "tosa/graph.h"
#include "tosa/reader.h"
#include "tosavk/model_file.h"

namespace tosavk::onnx {

struct File;

struct Options {
  // FP16 or BF16 converts a model's FP32.
  DType floats = DType::kFp32;
  // Whether FP32 inputs and outputs stay FP32 in a converted model. If not, or with state, the graph must
  // be the whole model.
  bool keep_types = true;
  // Whether the weights may come to more than a TOSA file can hold.
  bool may_split = false;
  std::span<const StateLink> state;
  std::span<const std::string> overrides{};
  // Those that name a variable fix its dynamic sizes.
  std::span<const NamedShape> shapes{};
  // Whether large external data stays in its file, as base/mapping.h has it.
  bool maps_data = false;
  // That of the symbolic sizes among the inputs' shapes. Null if they are all fixed.
  std::shared_ptr<ShapeEnv> env{};
};

struct Parsed {
  std::shared_ptr<const File> file;
  // The file's constants, and what imports have made of them.
  std::shared_ptr<ConstantCache> constants;
  std::vector<Port> inputs, outputs;  // As the file declares them.
  std::vector<FileStamp> data_files;  // Of its external data.
  std::vector<Port> optional_inputs;
  std::map<std::string, std::string> metadata;
};

// The bytes may be hostile. `path` is where they came from, for external data, or empty.
Result<Parsed> Parse(const tosa::SharedBytes& bytes, const std::string& path, const Options& options);

// Fails for the operators that no shapes would help.
Result<> CheckOperators(const File& file);

// What is left to do after a stage.
struct NextStage {
  std::shared_ptr<const File> file;
  Digest digest;  // Equal for equal stages of one model.
  // Its inputs: the tensors, and then those whose elements the host must know.
  std::vector<Port> tensors, numbers;
  // Of each of those: an index into the inputs, the numbers and then the outputs of the stage before.
  std::vector<size_t> sources;
  Error reason;  // Why the model is not one graph, with a line for each node.
};

struct Imported {
  tosa::Graph graph;
  // In ONNX's types. An empty one has a tensor of one element in the graph.
  std::vector<Port> inputs, outputs;
  // The outputs' shapes for the whole class. A port has the values at hand.
  std::vector<tosa::Shape> output_shapes;
  // Unless this is null, the outputs are those that it needs. There may be none, and then no graph.
  std::shared_ptr<const NextStage> next;
};

// `shapes` follows the inputs, and has the elements of those that are `NextStage::numbers`: a float as an
// integer if int32 holds it, and else as the bits of a double. The message of a refusal has a line for each
// node.
Result<Imported> Import(const File& file, std::span<const tosa::Shape> shapes, const Options& options);

}  // namespace tosavk::onnx
