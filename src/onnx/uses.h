// What the values of a graph go on to be used for, where that changes how they are best computed.
#pragma once

#include <unordered_set>

#include "onnx/file/file.h"

namespace tosavk::onnx {

class Scope;

struct Uses {
  Uses(const Graph& graph, const Scope& scope);

  // Names whose last bit decides a floor, a comparison, a sine or the like.
  std::unordered_set<std::string_view> sharp;
  // Names that lead to the indices of a scatter, or to a NonZero. Exporters spell an assignment to a slice
  // as a scatter over a grid of indices as large as the slice, which the device would have to sort.
  std::unordered_set<std::string_view> indices;
};

}  // namespace tosavk::onnx
