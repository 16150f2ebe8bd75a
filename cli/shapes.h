// The option --shape, and seeded shapes from its ranges.
#pragma once

#include <random>
#include <span>

#include "cli/failure.h"
#include "tosavk/model_file.h"

namespace tosavk::cli {

struct SizeRange {
  int64_t least = 0, most = 0, step = 1;
  auto operator<=>(const SizeRange&) const = default;
};

struct NamedRanges {
  std::string name;
  std::vector<SizeRange> sizes;
};

// Arguments with a range in any of their sizes, and the others.
struct ShapeArguments {
  std::vector<NamedShape> fixed;
  std::vector<NamedRanges> ranged;
};

Outcome<ShapeArguments> ParseShapes(std::span<const std::string> arguments);

std::vector<NamedShape> LargestShapes(std::span<const NamedRanges> ranged);
// Each size is uniform over its range. Axes of `inputs` with the same name and range get the same size.
std::vector<NamedShape> DrawShapes(std::span<const NamedRanges> ranged, std::span<const Port> inputs,
                                   std::mt19937_64& engine);

}  // namespace tosavk::cli
