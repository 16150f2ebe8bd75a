#include "tosa/graph.h"

#include <cstring>

#include "base/result.h"

namespace tosavk::tosa {

std::string ShapeText(const Shape& shape) {
  constexpr size_t kLongest = 12;
  std::string text = "[";
  for (size_t i = 0; i < shape.size() && i < kLongest; ++i)
    text += Format("{}{}", i > 0 ? ", " : "", shape[i]);
  return text + (shape.size() > kLongest ? ", ...]" : "]");
}

Shape ShapeValues(const Value& value) {
  if (!value.symbolic.empty()) return value.symbolic;
  std::vector<int64_t> sizes(Count(value.shape).Pin());
  if (!sizes.empty()) std::memcpy(sizes.data(), value.data.data(), sizes.size() * sizeof(int64_t));
  return SizesOf(sizes);
}

}  // namespace tosavk::tosa
