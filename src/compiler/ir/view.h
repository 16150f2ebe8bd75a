// Strided views: the index arithmetic that layout operators become.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tosavk::compiler {

using Sizes = std::vector<int64_t>;

// Saturates at INT64_MAX.
int64_t Product(const Sizes& sizes);

// Row-major strides.
Sizes DenseStrides(const Sizes& sizes);

// Element (c0, c1, ...) of a view is element `offset + sum(c * stride)` of a flat tensor.
struct View {
  struct Axis {
    int64_t size;
    int64_t stride;         // Not negative. Zero repeats.
    bool reversed = false;  // Counts c down from size - 1.
    bool operator==(const Axis&) const = default;
  };
  std::vector<Axis> axes;
  int64_t offset = 0;
  bool operator==(const View&) const = default;

  static View Dense(const Sizes& sizes);
  // Axis i of the result is axis order[i] of a tensor of `sizes`.
  static View Transposed(const Sizes& sizes, const std::vector<int>& order);
  // Repeats the axes that have size 1 in `from`.
  static View Broadcast(const Sizes& from, const Sizes& to);

  int64_t Count() const;
  // From the first element that it reaches to the last.
  int64_t Span() const;
  // Without the axes that repeat.
  View Distinct() const;
  int64_t OffsetOf(int64_t element) const;

  // Drops axes of size 1 and merges neighbours, so that equal views compare equal.
  View Canonical() const;

  // The reordering of this view's elements that puts them in the order of their source, unless they are
  // in it already or some repeat.
  std::optional<View> Sorting() const;

  // The view that undoes this one, if it only reorders a tensor of `count` elements.
  std::optional<View> Inverse(int64_t count) const;
};

// Whether it is the even or the odd elements of a tensor of `count`.
bool TakesOneOfEachPair(const View& view, int64_t count);

// `outer` of `inner` as one view, where strides can express it. Each axis of `outer` becomes one or
// more axes of the result, in order.
std::optional<View> Compose(const View& outer, const View& inner);

}  // namespace tosavk::compiler
