#include "tosa/graph.h"

#include <cstring>

#include "base/arithmetic.h"
#include "base/element_count.h"
#include "base/result.h"

namespace tosavk::tosa {

int64_t Count(const Shape& shape) { return ElementCount(shape); }

std::string ShapeText(const Shape& shape) {
  constexpr size_t kLongest = 12;
  std::string text = "[";
  for (size_t i = 0; i < shape.size() && i < kLongest; ++i)
    text += Format("{}{}", i > 0 ? ", " : "", shape[i]);
  return text + (shape.size() > kLongest ? ", ...]" : "]");
}

Shape ShapeValues(const Value& value) {
  Shape sizes(Count(value.shape));
  if (!sizes.empty()) std::memcpy(sizes.data(), value.data.data(), sizes.size() * sizeof(int64_t));
  return sizes;
}

}  // namespace tosavk::tosa
