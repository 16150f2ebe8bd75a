// Cuts a graph in two where a shape depends on data.
//
// The walk over the main graph leaves out each node that throws a `Deferral`, and all that depend on it. What
// it did import is a *stage*. The nodes that were left out become another file, the *rest*, whose inputs are
// the values that cross the cut. The rest is imported in the same way once the stage has run, and the host
// has read the small values that were asked for.
//
// - What follows from constants and sizes does not cross the cut, but is imported again in the rest. So
//   weights stay constants, and sizes keep their relations.
// - Only the main graph is cut. A node that waits inside a branch, a function or a loop's body first has that
//   graph inlined.
// - A stage computes nothing if it asks for an input, or inlines. Its rest is then the whole graph.
#pragma once

#include <set>
#include <unordered_map>

#include "onnx/deferral.h"

namespace tosavk::onnx {

class Cutter {
 public:
  // Gives the value of a name in the main graph.
  using Lookup = std::function<Value(const std::string&)>;

  // A value that crosses the cut.
  struct Crossing {
    Declaration input;             // Of the rest.
    std::optional<size_t> source;  // The input of the stage that it is...
    Value value;                   // ...or else what the stage must give for it.
  };
  struct Rest {
    File file;
    std::vector<Crossing> crossings;  // As its inputs.
  };

  explicit Cutter(const File& file) : file_(file) {}

  // These are for nodes of the main graph, in order.

  // Whether it needs a node that was left out. It is then left out too.
  bool Waits(const Node& node);
  // Whether it is an If whose condition follows from the inputs that the caller gives, with no device.
  bool IsPickedByInput(const Node& node, const Lookup& find);
  void Defer(const Node& node, Deferral deferral);

  bool cuts() const { return !deferrals_.empty(); }
  // One for each node that was deferred.
  std::vector<Error> Reasons() const;
  Rest Cut(const Lookup& find);

 private:
  using Names = std::set<std::string>;

  void LeaveOut(const Node& node);
  void Index();
  const Declaration* InputNamed(const std::string& name) const;
  bool IsGiven(const std::string& name) const;
  void Trace(const std::string& name, const Lookup& find, Names& roots, int& budget) const;
  bool Rewrite(Names& read, const Lookup& find, File& rest) const;
  std::vector<Node> Remainder(const Names& read, const Lookup& find, std::map<std::string, Value>& added,
                              Names& varying) const;
  Crossing Cross(const std::string& name, Value x, Intake::Form form) const;

  const File& file_;
  std::map<const Node*, Deferral> deferrals_;
  std::set<const Node*> left_out_;
  std::set<std::string_view> missing_;  // Their outputs.
  // Made on demand, since most files have no stages.
  std::unordered_map<std::string_view, const Node*> producers_;
  std::unordered_map<std::string_view, size_t> inputs_;
};

// The most elements that the host reads of one value.
inline constexpr int64_t kMaxReadBack = 256;

}  // namespace tosavk::onnx
