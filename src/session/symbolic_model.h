// A model with dynamic sizes as a graph whose sizes are symbolic, for the class of some shapes.
#pragma once

#include <mutex>

#include "backend/graph_source.h"
#include "base/shape_env.h"
#include "onnx/import.h"
#include "session/shapes.h"

namespace tosavk {

// What the shapes of a run say beyond what the model declares.
struct Dimensions {
  Dimensions(std::span<const Port> inputs, Shapes shapes);

  std::vector<size_t> ranks;    // Of the inputs that declare none; and then 1 for each negative number, or 0.
  std::vector<int64_t> values;  // Of the dynamic axes, in order; and then the numbers' magnitudes.
};

// Shapes of a model's inputs, with a dimension for each dynamic axis and each number. Until they are imported
// and compiled, their class has all shapes that could come to share a plan with these.
struct ShapeClass {
  // With `is_fixed` it has none, and these shapes alone.
  ShapeClass(std::span<const Port> ports, Shapes shapes, bool is_fixed = false);

  // None outside the class.
  std::optional<SizeValues> Bind(const Dimensions& dimensions) const;

  std::vector<size_t> ranks;  // As in Dimensions.
  std::shared_ptr<ShapeEnv> env;
  std::vector<Sizes> inputs, outputs;  // The latter once it is imported.
};

class SymbolicModel {
 public:
  static Result<std::unique_ptr<SymbolicModel>> Import(const Model& model, Shapes shapes,
                                                       bool is_fixed = false);
  SymbolicModel(Model model, Shapes shapes, bool is_fixed);
  SymbolicModel(const SymbolicModel&) = delete;

  // Valid while this is.
  ArtifactRef artifact() const { return {.payload = source_}; }
  // At the shapes at hand.
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  // As in onnx::Imported.
  const std::shared_ptr<const onnx::NextStage>& next() const { return next_; }
  // Fails unless the graph is the whole model.
  Result<> RequireWhole() const;
  // That of the graph which the backend took last, and whole once that is compiled. Not while it is at work.
  const ShapeClass& shape_class() const { return class_; }

 private:
  Result<onnx::Imported> ImportAnew();

  const Model model_;
  const std::vector<std::vector<int64_t>> shapes_;
  const bool is_fixed_;
  backend::GraphSource source_;
  std::vector<Port> inputs_, outputs_;
  std::shared_ptr<const onnx::NextStage> next_;

  std::mutex mutex_;
  std::optional<tosa::Graph> first_;  // Until the backend takes it.
  ShapeClass class_;
};

// Whether a graph of fixed sizes should be tried where one with symbolic sizes has failed so.
bool MayFallBack(const Error& error);
// For ProgramInfo::fallbacks.
std::string FallbackNote(const Error& error);

}  // namespace tosavk
