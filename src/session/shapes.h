// Giving sizes to a model's open inputs.
#pragma once

#include "tosavk/model_file.h"

namespace tosavk {

// One for each input, in graph order. The elements of the numbers that a later stage takes follow them.
using Shapes = std::span<const std::vector<int64_t>>;

// The ports with the sizes that `shapes` give them, as in Model::Fix.
Result<std::vector<Port>> WithShapes(std::vector<Port> ports, std::span<const NamedShape> shapes);
// Names the first of them with a dynamic size.
Result<> RequireAllSizes(std::span<const Port> inputs);

// The result is only for loading, so it is not split even if its files would be.
Result<Model> FixShapes(const Model& model, Shapes shapes);

}  // namespace tosavk
