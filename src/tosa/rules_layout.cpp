// The rules of the operators that only move elements.
#include <algorithm>
#include <numeric>

#include "tosa/check.h"

namespace tosavk::tosa::rules {

std::optional<Shape> Concat(OpCheck& c) {
  c.Limit(c.inputs(), kMaxList, "the number of inputs");
  if (!CheckAxis(c)) return std::nullopt;
  const int32_t axis = c.attributes.axis;
  Shape shape = c.Dims(0);
  for (size_t i = 1; i < c.inputs(); ++i) {
    Shape other = c.Dims(i);
    if (other.size() != shape.size()) return c.Invalid("{} must have the rank of {}", c.Input(i), c.Input(0));
    other[axis] = shape[axis] += other[axis];
    if (other != shape)
      return c.Invalid("{} may differ from {} only on axis {}", c.Input(i), c.Input(0), axis);
  }
  return shape;
}

std::optional<Shape> Pad(OpCheck& c) {
  Shape shape = c.Dims(0);
  const auto padding = c.Sizes(1, 2 * shape.size());
  if (!padding) return std::nullopt;
  if (std::ranges::any_of(*padding, [](const Size& size) { return size < 0; }))
    return c.Invalid("{} is {}, but cannot be negative", c.Input(1), ShapeText(*padding));
  for (size_t i = 0; i < padding->size(); ++i) shape[i / 2] += (*padding)[i];
  return shape;
}

std::optional<Shape> Reshape(OpCheck& c) {
  if (c.Dims(1)[0] > kMaxRank.none) return c.Invalid("{} has more axes than a tensor can", c.Input(1));
  auto shape = c.Sizes(1, c.Dims(1)[0].Pin());
  if (shape && Count(*shape) != Count(c.Dims(0))) {
    return c.Invalid("{} is {}, which must have as many elements as {}", c.Input(1), ShapeText(*shape),
                     c.Input(0));
  }
  return shape;
}

std::optional<Shape> Reverse(OpCheck& c) {
  CheckAxis(c);
  return c.Dims(0);
}

std::optional<Shape> Slice(OpCheck& c) {
  const Shape& shape = c.Dims(0);
  const auto start = c.Sizes(1, shape.size()), size = c.Sizes(2, shape.size());
  if (!start || !size) return std::nullopt;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*start)[axis] < 0 || (*size)[axis] < 1 || (*start)[axis] + (*size)[axis] > shape[axis]) {
      return c.Invalid("start {} and size {} must select at least one element, and only those within {}",
                       ShapeText(*start), ShapeText(*size), c.Input(0));
    }
  }
  return size;
}

std::optional<Shape> Tile(OpCheck& c) {
  Shape shape = c.Dims(0);
  const auto multiples = c.Sizes(1, shape.size());
  if (!multiples) return std::nullopt;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= (*multiples)[axis];
  return shape;
}

std::optional<Shape> Transpose(OpCheck& c) {
  const std::vector<int32_t>& perms = c.attributes.perms;
  std::vector<int32_t> axes(c.Dims(0).size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(perms, axes)) {
    return c.Invalid("perms {} must name each axis of {} once", ShapeText({perms.begin(), perms.end()}),
                     c.Input(0));
  }
  Shape shape;
  for (const int32_t axis : perms) shape.push_back(c.Dims(0)[axis]);
  return shape;
}

std::optional<Shape> Gather(OpCheck& c) {
  const Shape &values = c.Dims(0), &indices = c.Dims(1);
  if (values[0] != indices[0]) return c.Invalid("{} must have the batch size of {}", c.Input(1), c.Input(0));
  return Shape{values[0], indices[1], values[2]};
}

std::optional<Shape> Scatter(OpCheck& c) {
  const auto updates = Gather(c);
  if (updates && c.Dims(2) != *updates) c.Invalid("{} must have shape {}", c.Input(2), ShapeText(*updates));
  return c.Dims(0);
}

}  // namespace tosavk::tosa::rules
