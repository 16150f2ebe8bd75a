// A mark says what TOSA cannot. It is an IDENTITY beside a tensor of the entry block, whose location holds
// the text and whose result is unused.
#pragma once

#include <set>
#include <string>

#include "tosa/graph.h"

namespace tosavk::tosa {

class Marker {
 public:
  explicit Marker(Graph& graph) : graph_(graph) {
    for (const Value& value : graph.values) names_.insert(value.name);
  }

  // A name that no other value has.
  std::string Unique(std::string name) {
    while (!names_.insert(name).second) name += '_';
    return name;
  }

  void Add(ValueId id, std::string text) {
    graph_.blocks[0].operators.push_back({.op = Op::kIdentity,
                                          .inputs = {id},
                                          .outputs = {static_cast<ValueId>(graph_.values.size())},
                                          .location = std::move(text)});
    const Value& value = graph_.values[id];
    graph_.values.push_back({Unique(value.name), value.type, value.shape});
  }

 private:
  Graph& graph_;
  std::set<std::string> names_;
};

}  // namespace tosavk::tosa
