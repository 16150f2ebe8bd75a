// Strided views: the index arithmetic that layout operators become.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/size.h"

namespace tosavk::compiler {

// For simplifying index arithmetic, where false is always safe. Two symbolic sizes are compared with a guard,
// since how they stand to each other follows from the graph, as a window's last tap lies in its padded row,
// though the expressions may not show it. Beside a fixed size it would be chance, as it would if it does not
// hold for the typical sizes.
bool IsBelow(const Size& a, const Size& b);

// Row-major strides.
Sizes DenseStrides(const Sizes& sizes);

// Element (c0, c1, ...) of a view is element `offset + sum(c * stride)` of a flat tensor. Comparing
// views records no guard.
struct View {
  struct Axis {
    Size size;
    Size stride;            // Not negative. Zero repeats.
    bool reversed = false;  // Counts c down from size - 1.
    bool operator==(const Axis& other) const {
      return Same(size, other.size) && Same(stride, other.stride) && reversed == other.reversed;
    }
    bool Repeats() const { return Same(stride, 0); }
    bool IsStrided() const { return !Repeats() && !Same(stride, 1); }
  };
  std::vector<Axis> axes;
  Size offset = 0;
  bool operator==(const View& other) const { return axes == other.axes && Same(offset, other.offset); }

  static View Dense(const Sizes& sizes);
  // Axis i of the result is axis order[i] of a tensor of `sizes`.
  static View Transposed(const Sizes& sizes, const std::vector<int>& order);
  // Repeats the axes that have size 1 in `from`.
  static View Broadcast(const Sizes& from, const Sizes& to);

  bool IsFixed() const;
  Size Count() const;
  // From the first element that it reaches to the last.
  Size Span() const;
  // Without the axes that repeat.
  View Distinct() const;
  // At the typical sizes, so only a guide to the order in which elements lie.
  int64_t TypicalOffsetOf(int64_t element) const;

  // Drops axes of size 1 and merges neighbours, so that equal views compare equal.
  View Canonical() const;

  // The reordering of this view's elements that puts them in the order of their source, unless they are
  // in it already or some repeat.
  std::optional<View> Sorting() const;

  // The view that undoes this one, if it only reorders a tensor of `count` elements.
  std::optional<View> Inverse(const Size& count) const;
};

// Whether it is the even or the odd elements of a tensor of `count`.
bool TakesOneOfEachPair(const View& view, const Size& count);

// `outer` of `inner` as one view, where strides can express it. Each axis of `outer` becomes one or
// more axes of the result, in order.
std::optional<View> Compose(const View& outer, const View& inner);

}  // namespace tosavk::compiler
