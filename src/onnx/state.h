// Pairs of an input and an output that are one variable, and so last from run to run.
#pragma once

#include "onnx/algebra/algebra.h"
#include "tosavk/model_file.h"

namespace tosavk::onnx {

// Moves the linked inputs and outputs to the ends of their lists, in the order of `links`. An input that
// one of `shapes` names gets its dynamic sizes from that.
void MoveStateToEnd(File& file, std::span<const StateLink> links, std::span<const NamedShape> shapes);

// TOSA's variables are int8, FP16 or FP32, so any other type is held in one of those.
class StateVariable {
 public:
  // `floats` is what FP32 is being converted to.
  StateVariable(Builder& b, const File& file, const Declaration& input, DType floats);

  // As the run finds it.
  Value value() const { return value_; }
  void Write(Value next) const;

 private:
  Value Held(Value x) const;

  std::string name_;
  Value value_;
  DType held_;
  uint32_t index_;
};

}  // namespace tosavk::onnx
