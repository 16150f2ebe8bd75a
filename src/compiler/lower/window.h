// Sliding windows as views, for convolutions and pools alike.
#pragma once

#include "compiler/lower/operators.h"

namespace tosavk::compiler {

// The axes of a window that slides over a padded [n, spatial..., channels] tensor.
struct Windows {
  NodeId padded;
  std::vector<View::Axis> positions;  // n, then the result's spatial axes.
  std::vector<View::Axis> taps;       // The kernel's spatial axes.
  View::Axis channels;
  Size offset = 0;

  // [positions..., taps..., channels]: the rows of an implicit matrix product.
  NodeId ByPosition(Builder& b) const;
  // [taps..., positions..., channels, repeats]: reductions over its first axes give the result.
  NodeId ByTap(Builder& b, const Size& repeats = 1) const;
};

struct WindowShape {
  Sizes kernel, stride, dilation;
  Sizes pad;  // Before and after each spatial axis. A negative amount crops.
};

WindowShape WindowOf(const Call& call, Sizes kernel);

Windows SlideOver(Builder& b, NodeId x, const Sizes& shape, const WindowShape& window, const Sizes& result,
                  NodeId fill);

}  // namespace tosavk::compiler
