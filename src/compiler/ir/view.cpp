#include "compiler/ir/view.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace tosavk::compiler {
namespace {

bool Reverses(const View& view) { return std::ranges::any_of(view.axes, &View::Axis::reversed); }

std::vector<int> ByStride(const View& view) {
  std::vector<int> order(view.axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return view.axes[i].stride.Typical(); });
  return order;
}

Sizes SizesOf(const View& view) {
  Sizes sizes;
  for (const View::Axis& axis : view.axes) sizes.push_back(axis.size);
  return sizes;
}

// The quotient and the remainder, if the expressions show them.
std::optional<std::pair<Size, Size>> DivMod(const Size& a, const Size& b) {
  if (Same(a, 0) || IsBelow(a, b)) return std::pair(Size(), a);
  if (a.IsFixed() && b.IsFixed()) return std::pair(a / b, a % b);
  const auto [quotient, rest] = DivideTerms(a, b);
  if (Same(rest, 0) || (rest.Least() >= 0 && IsBelow(rest, b))) return std::pair(quotient, rest);
  if (rest.Most() < 0 && AlwaysAtMost(-rest, b)) return std::pair(quotient - 1, rest + b);
  return std::nullopt;
}

}  // namespace

bool IsBelow(const Size& a, const Size& b) {
  if (a.IsFixed() && b.IsFixed()) return a < b;
  return AlwaysBelow(a, b) || (!a.IsFixed() && !b.IsFixed() && a.Typical() < b.Typical() && a < b);
}

Sizes DenseStrides(const Sizes& sizes) {
  Sizes strides(sizes.size(), 1);
  for (size_t i = sizes.size(); i-- > 1;) strides[i - 1] = strides[i] * sizes[i];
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
  for (size_t i = 0; i < to.size(); ++i) {
    const bool is_kept = Same(from[i], to[i]) || (!Same(from[i], 1) && from[i] == to[i]);
    view.axes.push_back({to[i], is_kept ? strides[i] : 0});
  }
  return view;
}

bool View::IsFixed() const {
  return offset.IsFixed() && std::ranges::all_of(axes, [](const Axis& axis) {
           return axis.size.IsFixed() && axis.stride.IsFixed();
         });
}

Size View::Count() const { return Product(SizesOf(*this)); }

Size View::Span() const {
  Size span = 1;
  for (const Axis& axis : axes) span += (axis.size - 1) * axis.stride;
  return span;
}

View View::Distinct() const {
  View distinct = *this;
  for (Axis& axis : distinct.axes) {
    if (axis.Repeats()) axis.size = 1;
  }
  return distinct;
}

int64_t View::TypicalOffsetOf(int64_t element) const {
  Size result = offset.Typical();
  for (const Axis& axis : std::views::reverse(axes)) {
    const int64_t size = axis.size.Typical(), coordinate = element % size;
    result += Size(axis.reversed ? size - 1 - coordinate : coordinate) * axis.stride.Typical();
    element /= size;
  }
  return result.Pin();
}

View View::Canonical() const {
  View result{.offset = offset};
  for (Axis axis : axes) {
    if (Same(axis.size, 1)) continue;
    axis.reversed &= !axis.Repeats();
    Axis* last = result.axes.empty() ? nullptr : &result.axes.back();
    if (last && last->reversed == axis.reversed && Same(last->stride, axis.stride * axis.size)) {
      *last = {last->size * axis.size, axis.stride, axis.reversed};
    } else {
      result.axes.push_back(axis);
    }
  }
  return result;
}

std::optional<View> View::Sorting() const {
  const std::vector<int> order = ByStride(*this);
  if (std::ranges::is_sorted(order) || axes[order.back()].Repeats() || Reverses(*this)) return std::nullopt;
  return Transposed(SizesOf(*this), order);
}

std::optional<View> View::Inverse(const Size& count) const {
  if (!Same(offset, 0) || !Same(Count(), count) || Reverses(*this)) return std::nullopt;
  const std::vector<int> order = ByStride(*this);
  Size expected = 1;
  for (const int i : std::views::reverse(order)) {
    if (!Same(axes[i].size, 1) && !Same(axes[i].stride, expected)) return std::nullopt;
    expected *= axes[i].size;
  }
  return Transposed(SizesOf(*this), order);
}

bool TakesOneOfEachPair(const View& view, const Size& count) {
  return (Same(view.offset, 0) || Same(view.offset, 1)) && Divides(2, count) &&
         view.axes == std::vector<View::Axis>{{count / 2, 2}};
}

std::optional<View> Compose(const View& outer, const View& inner) {
  if (Reverses(outer) || Reverses(inner) || inner.axes.empty()) return std::nullopt;
  const Sizes steps = DenseStrides(SizesOf(inner));
  // The largest coordinate that `outer` reaches on each inner axis. A carry would break linearity.
  Sizes reach;
  View result{.offset = inner.offset};
  Size left = outer.offset;
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::optional<std::pair<Size, Size>> digits = DivMod(left, steps[i]);
    if (!digits) return std::nullopt;
    result.offset += reach.emplace_back(digits->first) * inner.axes[i].stride;
    left = digits->second;
  }

  for (View::Axis rest : outer.axes) {
    if (rest.Repeats() || Same(rest.size, 1)) {
      result.axes.push_back({rest.size, 0});
      continue;
    }
    const auto position = static_cast<ptrdiff_t>(result.axes.size());
    while (!Same(rest.size, 1)) {
      size_t i = 0;
      while (!Divides(steps[i], rest.stride)) ++i;
      const Size step = rest.stride / steps[i], room = inner.axes[i].size;
      // It takes as much as the inner axis has room for, if that leaves a whole number for the next.
      const bool fills = Divides(step, room) && !Same(step, room) && Divides(room / step, rest.size);
      const Size size = fills ? room / step : rest.size;
      if (!(fills && Same(reach[i], 0)) && !IsBelow(reach[i] + (size - 1) * step, room)) return std::nullopt;
      reach[i] += (size - 1) * step;
      result.axes.insert(result.axes.begin() + position, {size, step * inner.axes[i].stride});
      rest = {rest.size / size, rest.stride * size};
    }
  }
  return result;
}

}  // namespace tosavk::compiler
