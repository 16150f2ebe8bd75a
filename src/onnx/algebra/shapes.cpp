#include "onnx/algebra/shapes.h"

#include <algorithm>
#include <numeric>

namespace tosavk::onnx {
namespace {

template <typename List>
List PartOf(const List& list, int64_t begin, int64_t end) {
  end = std::clamp<int64_t>(end, 0, std::ssize(list));
  return {list.begin() + std::clamp<int64_t>(begin, 0, end), list.begin() + end};
}

template <typename List>
List Joined(std::initializer_list<List> parts) {
  List whole;
  for (const List& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

}  // namespace

Size Product(const Shape& shape, int64_t begin, int64_t end) { return tosa::Count(Part(shape, begin, end)); }

Shape Part(const Shape& shape, int64_t begin, int64_t end) { return PartOf(shape, begin, end); }

Integers Part(const Integers& list, int64_t begin, int64_t end) { return PartOf(list, begin, end); }

Shape Join(std::initializer_list<Shape> parts) { return Joined(parts); }

Integers Join(std::initializer_list<Integers> parts) { return Joined(parts); }

Shape With(Shape shape, int64_t axis, const Size& size) {
  shape.at(axis) = size;
  return shape;
}

Integers Between(int64_t begin, int64_t end) {
  Integers numbers(std::max<int64_t>(end - begin, 0));
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

}  // namespace tosavk::onnx
