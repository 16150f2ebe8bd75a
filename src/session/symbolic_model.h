// A model with open sizes as a graph whose sizes are symbolic, for the class of some shapes.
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

  std::vector<size_t> ranks;    // Of the inputs that declare none.
  std::vector<int64_t> values;  // Of the open axes, in order.
};

// Shapes of a model's inputs, with a dimension for each open axis. Until they are imported and compiled,
// their class has all shapes that could come to share a plan with these.
struct ShapeClass {
  ShapeClass(std::span<const Port> ports, Shapes shapes);

  // None outside the class.
  std::optional<SizeValues> Bind(const Dimensions& dimensions) const;

  std::vector<size_t> ranks;  // As in Dimensions.
  std::shared_ptr<ShapeEnv> env;
  std::vector<Sizes> inputs, outputs;  // The latter once it is imported.
};

class SymbolicModel {
 public:
  static Result<std::unique_ptr<SymbolicModel>> Import(const Model& model, Shapes shapes);
  SymbolicModel(Model model, Shapes shapes);
  SymbolicModel(const SymbolicModel&) = delete;

  // Valid while this is.
  ArtifactRef artifact() const { return {.payload = source_}; }
  // At the shapes at hand.
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  // That of the graph which the backend took last, and whole once that is compiled. Not while it is at work.
  const ShapeClass& shape_class() const { return class_; }

 private:
  Result<onnx::Imported> ImportAnew();

  const Model model_;
  const std::vector<std::vector<int64_t>> shapes_;
  backend::GraphSource source_;
  std::vector<Port> inputs_, outputs_;

  std::mutex mutex_;
  std::optional<tosa::Graph> first_;  // Until the backend takes it.
  ShapeClass class_;
};

// Whether a graph of fixed sizes should be tried where one with symbolic sizes has failed so.
bool MayFallBack(const Error& error);
// For ProgramInfo::fallbacks.
std::string FallbackNote(const Error& error);

}  // namespace tosavk
