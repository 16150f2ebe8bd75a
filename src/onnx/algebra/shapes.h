// Shapes, whose sizes may be symbolic, and lists of plain integers such as axes.
#pragma once

#include <initializer_list>

#include "onnx/file/file.h"

namespace tosavk::onnx {

// The product of the sizes from `begin` up to `end`.
Size Product(const Shape& shape, int64_t begin = 0, int64_t end = INT64_MAX);
Shape Part(const Shape& shape, int64_t begin, int64_t end = INT64_MAX);
Integers Part(const Integers& list, int64_t begin, int64_t end = INT64_MAX);
Shape Join(std::initializer_list<Shape> parts);
Integers Join(std::initializer_list<Integers> parts);
// `shape`, with another size on one axis.
Shape With(Shape shape, int64_t axis, const Size& size);
// `begin`, `begin` + 1, and so on up to `end`.
Integers Between(int64_t begin, int64_t end);

// Unlike std::max and std::min, these give `size` in a tie, so that a size which at times meets its bound
// does not split its class there.
inline Size AtLeast(const Size& size, const Size& bound) { return size >= bound ? size : bound; }
inline Size AtMost(const Size& size, const Size& bound) { return size <= bound ? size : bound; }

// Its value, with a guard on that alone. `Pin` would also hold each dimension that it is made of, where a
// remainder or a ratio can stay the same for many.
inline int64_t Guarded(const Size& size) {
  static_cast<void>(size == size.Unguarded());
  return size.Unguarded();
}

}  // namespace tosavk::onnx
