// With fixed sizes, the host computes ranges, masks and all else that follows from sizes alone. With symbolic
// ones the graph does, so each such value keeps the node that gave it, for the few uses that need the host.
#pragma once

#include <unordered_map>

#include "onnx/table.h"

namespace tosavk::onnx {

class Origins {
 public:
  // Lowers one node again, on other inputs.
  using Lower = std::function<Values(Values inputs)>;

  // Notes the results of a node, if its inputs follow from sizes. Gives those to use.
  Values Note(const Operator& row, const Lower& lower, const Values& inputs, Values results);

  // `x` as it would be with fixed sizes, if it follows from sizes alone. Those are pinned.
  Value Pinned(Value x);

 private:
  struct Origin {
    Lower lower;
    Values inputs;
    size_t output;
    bool is_pointwise;
    int depth;  // Of the origins that lead to it.
    Value pinned{};
  };

  Origin* Find(Value x);
  static Value Replay(const Origin& origin, Values inputs);
  bool FindArgument(const Origin& origin, Value& argument, int& budget);
  Value Evaluate(const Origin& origin, Value argument);
  Value Tabulated(const Origin& origin);

  std::unordered_map<const Value::State*, Origin> origins_;
};

}  // namespace tosavk::onnx
