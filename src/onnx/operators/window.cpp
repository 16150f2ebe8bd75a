#include "onnx/operators/window.h"

#include "base/arithmetic.h"

namespace tosavk::onnx::operators {

std::string_view AutoPad(const Call& c) {
  return c.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
}

Window GivenWindow(const Call& c, const Integers& kernel) {
  const auto axes = std::ssize(kernel);
  const auto list = [&](std::string_view name, int64_t length, int64_t least) {
    Integers given = c.Ints(name, Integers{});
    if (given.empty()) given.assign(length, least);
    if (std::ssize(given) != length || std::ranges::any_of(given, [&](int64_t size) { return size < least; }))
      Invalid("{} is {}, but needs {} sizes of at least {}", name, tosa::ShapeText(SizesOf(given)), length,
              least);
    return given;
  };
  Require(axes > 0 && std::ranges::all_of(kernel, [](int64_t size) { return size > 0; }),
          "its kernel is empty");
  const Shape pads = SizesOf(list("pads", 2 * axes, 0));
  const Window window{kernel, list("strides", axes, 1), list("dilations", axes, 1), Part(pads, 0, axes),
                      Part(pads, axes)};
  for (size_t axis = 0; axis < kernel.size(); ++axis)
    Require(window.Span(axis) <= INT32_MAX, "its window is too large");
  return window;
}

Window WindowOver(const Call& c, const Integers& kernel, const Shape& sizes) {
  Require(kernel.size() == sizes.size(), "its kernel and its input differ in rank");
  Window window = GivenWindow(c, kernel);
  const std::string_view mode = AutoPad(c);
  for (size_t axis = 0; axis < sizes.size() && mode != "NOTSET" && !mode.empty(); ++axis) {
    const Size reach =
        (CeilDiv(sizes[axis], window.stride[axis]) - 1) * window.stride[axis] + window.Span(axis);
    const Size total = mode == "VALID" || window.Span(axis) == 1 ? 0 : AtLeast(reach - sizes[axis], 0);
    window.before[axis] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    window.after[axis] = total - window.before[axis];
  }
  return window;
}

}  // namespace tosavk::onnx::operators
