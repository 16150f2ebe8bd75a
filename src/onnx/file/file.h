// An ONNX file in memory. Only the nodes that an output needs are kept, in running order.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/constant_cache.h"
#include "tosa/graph.h"
#include "tosavk/port.h"

namespace tosavk::onnx {

using tosa::Shape;
using Integers = std::vector<int64_t>;

// The number that ONNX gives an element type.
enum class Element : int32_t {};

// kUnknown for those that have no DType.
DType TypeOf(Element element);
std::string_view Name(Element element);

// 4-bit elements take a byte each in the importer.
size_t ElementBytes(DType type);

struct Tensor {
  std::string name;
  Element element{};
  Integers shape;
  Blob data;  // Whole, unless the type has no DType.
};

// How a stage (stages/cut.h) takes an input. The defaults are those of a file's own.
struct Intake {
  enum class Form : uint8_t {
    kTensor,
    kNumbers,  // The host knows its elements. Such inputs come last.
    kShape,    // Only its shape is needed, so it comes as an empty tensor, with a further last axis.
  };

  Form form = Form::kTensor;
  bool is_computed = false;  // By an earlier stage, whose type it keeps.
  bool is_narrow = false;    // Whether 32 bits hold it, if its type has 64.
  DType stands_for = DType::kUnknown;
};

struct Declaration {
  std::string name;
  Element element{};              // Zero for what is no tensor.
  std::optional<Integers> shape;  // None if even the rank is open.
  std::vector<std::string> axes;  // The names of dynamic sizes.
  Intake intake{};
};

struct Graph;
struct Operator;

// A single value is a list of one.
struct Attribute {
  std::string name;
  std::string reference;  // In a function: the attribute of the calling node that this stands for.
  Integers integers;
  std::vector<float> reals;
  std::vector<std::string> texts;
  std::shared_ptr<const Tensor> tensor;
  std::shared_ptr<const Graph> graph;
};

struct Node {
  std::string name;
  std::string op;  // With its domain, unless that is the standard one: "com.microsoft.Gelu".
  std::string domain, overload;
  std::string source;                        // The line of Python that it came from, if the exporter says.
  std::vector<std::string> inputs, outputs;  // Empty for one that is left out.
  std::vector<Attribute> attributes;
  const Operator* row = nullptr;  // In place of the table's, if an earlier stage began the node's work.
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Tensor> initializers;
  std::vector<Declaration> inputs, outputs;
  std::map<std::string, Declaration> values;
  std::vector<std::string> captures;  // What it uses of the graphs around it.
};

using Opsets = std::map<std::string, int64_t>;  // By domain. The standard one is "".

struct Function {
  Graph body;
  Opsets opsets;
  std::vector<Attribute> defaults;
};

struct File {
  Graph graph;                               // Its inputs leave out those that have an initializer.
  std::vector<Declaration> optional_inputs;  // Those that have one.
  Opsets opsets;
  std::map<std::pair<std::string, std::string>, Function> functions;  // By `Node::op` and overload.
  std::shared_ptr<ConstantCache> constants;                           // Holds the data of its tensors.
  std::map<std::string, std::string> metadata{};

  // The one that a node calls, if any.
  const Function* FunctionOf(const Node& node) const {
    const auto found = functions.find({node.op, node.overload});
    return found == functions.end() ? nullptr : &found->second;
  }
};

}  // namespace tosavk::onnx
