#include "compiler/ir/view.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/arithmetic.h"
#include "base/element_count.h"

namespace tosavk::compiler {
namespace {

bool Reverses(const View& view) { return std::ranges::any_of(view.axes, &View::Axis::reversed); }

std::vector<int> ByStride(const View& view) {
  std::vector<int> order(view.axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return view.axes[i].stride; });
  return order;
}

Sizes SizesOf(const View& view) {
  Sizes sizes;
  for (const View::Axis& axis : view.axes) sizes.push_back(axis.size);
  return sizes;
}

}  // namespace

int64_t Product(const Sizes& sizes) { return ElementCount(sizes); }

Sizes DenseStrides(const Sizes& sizes) {
  Sizes strides(sizes.size(), 1);
  for (size_t i = sizes.size(); i-- > 1;) strides[i - 1] = SaturatingMul(strides[i], sizes[i]);
  return strides;
}

View View::Dense(const Sizes& sizes) { return Broadcast(sizes, sizes); }

View View::Transposed(const Sizes& sizes, const std::vector<int>& order) {
  const Sizes strides = DenseStrides(sizes);
  View view;
  for (const int axis : order) view.axes.push_back({sizes[axis], strides[axis]});
  return view;
}

View View::Broadcast(const Sizes& from, const Sizes& to) {
  const Sizes strides = DenseStrides(from);
  View view;
  for (size_t i = 0; i < to.size(); ++i) view.axes.push_back({to[i], from[i] == to[i] ? strides[i] : 0});
  return view;
}

int64_t View::Count() const { return Product(SizesOf(*this)); }

int64_t View::Span() const {
  int64_t span = 1;
  for (const Axis& axis : axes) span = SaturatingAdd(span, SaturatingMul(axis.size - 1, axis.stride));
  return span;
}

View View::Distinct() const {
  View distinct = *this;
  for (Axis& axis : distinct.axes) {
    if (axis.stride == 0) axis.size = 1;
  }
  return distinct;
}

int64_t View::OffsetOf(int64_t element) const {
  int64_t result = offset;
  for (const Axis& axis : std::views::reverse(axes)) {
    const int64_t coordinate = element % axis.size;
    result += (axis.reversed ? axis.size - 1 - coordinate : coordinate) * axis.stride;
    element /= axis.size;
  }
  return result;
}

View View::Canonical() const {
  View result{.offset = offset};
  for (Axis axis : axes) {
    if (axis.size == 1) continue;
    axis.reversed &= axis.stride != 0;
    Axis* last = result.axes.empty() ? nullptr : &result.axes.back();
    if (last && last->reversed == axis.reversed && last->stride == SaturatingMul(axis.stride, axis.size)) {
      *last = {SaturatingMul(last->size, axis.size), axis.stride, axis.reversed};
    } else {
      result.axes.push_back(axis);
    }
  }
  return result;
}

std::optional<View> View::Sorting() const {
  const std::vector<int> order = ByStride(*this);
  if (std::ranges::is_sorted(order) || axes[order.back()].stride == 0 || Reverses(*this)) return std::nullopt;
  return Transposed(SizesOf(*this), order);
}

std::optional<View> View::Inverse(int64_t count) const {
  if (offset != 0 || Count() != count || Reverses(*this)) return std::nullopt;
  const std::vector<int> order = ByStride(*this);
  int64_t expected = 1;
  for (const int i : std::views::reverse(order)) {
    if (axes[i].size > 1 && axes[i].stride != expected) return std::nullopt;
    expected *= axes[i].size;
  }
  return Transposed(SizesOf(*this), order);
}

bool TakesOneOfEachPair(const View& view, int64_t count) {
  return view.offset < 2 && count % 2 == 0 && view.axes == std::vector<View::Axis>{{count / 2, 2}};
}

std::optional<View> Compose(const View& outer, const View& inner) {
  if (Reverses(outer) || Reverses(inner) || inner.axes.empty()) return std::nullopt;
  const Sizes steps = DenseStrides(SizesOf(inner));
  // The largest coordinate that `outer` reaches on each inner axis. A carry would break linearity.
  Sizes reach(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) reach[i] = outer.offset / steps[i] % inner.axes[i].size;

  View result{.offset = inner.OffsetOf(outer.offset)};
  for (View::Axis rest : outer.axes) {
    if (rest.stride == 0 || rest.size == 1) {
      result.axes.push_back({rest.size, 0});
      continue;
    }
    const auto position = static_cast<ptrdiff_t>(result.axes.size());
    while (rest.size > 1) {
      size_t i = 0;
      while (steps[i] > rest.stride) ++i;
      if (rest.stride % steps[i] != 0) return std::nullopt;
      const int64_t step = rest.stride / steps[i], room = inner.axes[i].size;
      int64_t size = rest.size;
      if ((size - 1) * step >= room) {
        size = room / step;
        if (room % step != 0 || size < 2 || rest.size % size != 0) return std::nullopt;
      }
      reach[i] += (size - 1) * step;
      if (reach[i] >= room) return std::nullopt;
      result.axes.insert(result.axes.begin() + position, {size, step * inner.axes[i].stride});
      rest = {rest.size / size, rest.stride * size};
    }
  }
  return result;
}

}  // namespace tosavk::compiler
