// The walk over a graph: each node's function is called in turn, on the values that its names stand for.
#pragma once

#include <list>
#include <unordered_map>

#include "onnx/origins.h"
#include "onnx/stages/cut.h"

namespace tosavk::onnx {

// The names of one run of a graph: the main one, a branch, an iteration of a loop or the body of a function.
class Scope {
 public:
  // What all scopes of an import share.
  struct Import {
    const File& file;
    DType floats;  // What the file's FP32 is converted to.
    Builder& builder;
    bool may_cut;  // If not, a shape that depends on data is refused.
    UseFinder uses{file, builder};
    std::list<Scope> scopes;
    Origins origins;
    Cutter cutter{file};
  };

  // Throws `Refusals`, with a line for each node that cannot be imported.
  // `state` follows the inputs, and keeps its types. It gives nothing if the cutter has cut the graph.
  static Values RunMain(Import& import, Values inputs, const Values& state);
  Values RunNested(const Node& node, const Graph& graph, const Values& arguments) const;

  // Of a name in the main graph, once that has run.
  static Value FindInMain(const Import& import, const std::string& name) {
    return import.scopes.front().Find(name);
  }

  Value Pinned(Value x) const { return import_->origins.Pinned(x); }

  // Follows a reference to the attributes of the node that called the function.
  const Attribute* Resolve(std::span<const Attribute> attributes, std::string_view name) const;

 private:
  explicit Scope(Import& import) : import_(&import) {}

  Values Run(const Graph& graph, const Uses& uses, const Values& arguments) &&;
  Values Walk(const Graph& graph, const Values& arguments);
  Values Lower(const Node& node) const;
  Values Lower(const Operator& row, const Node& node, Values inputs) const;
  Values RunFunction(const Function& function, const Node& node, const Values& arguments) const;
  Value Find(const std::string& name) const;
  void Defer(const Graph& graph, const Node& node, Deferral deferral, std::vector<Error>& errors);
  void StandIn(const Graph& graph, const Node& node);

  Import* import_;
  const Scope* outer_ = nullptr;  // Whose names a nested graph sees.
  // Inside a function.
  const Function* function_ = nullptr;
  const Node* caller_ = nullptr;
  const Scope* caller_scope_ = nullptr;
  int depth_ = 0;
  const Uses* uses_ = nullptr;

  std::unordered_map<std::string_view, Value> values_;
  std::unordered_map<std::string_view, const Tensor*> initializers_;
};

// The nodes whose operators are refused whatever the shapes.
std::vector<Error> RefuseUnknownOperators(const File& file);

}  // namespace tosavk::onnx
