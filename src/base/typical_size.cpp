#include "base/typical_size.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tosavk {
namespace {

// A size this many times the next smaller one starts the outliers.
constexpr double kOutlierGap = 16;
// Twice the ratio of the two in a normal distribution, so that ordinary values keep their root mean square.
constexpr double kMostOverMedian = 3;

}  // namespace

double TypicalSize(std::span<const double> values) {
  std::vector<double> sizes;
  double squares = 0;
  for (const double value : values) {
    if (value == 0 || !std::isfinite(value)) continue;
    sizes.push_back(std::abs(value));
    squares += value * value;
  }
  if (sizes.empty()) return 0;
  std::ranges::sort(sizes);
  // Gaps below 1 do not count: there the smaller values are as likely to be rounding noise.
  const auto last_ordinary = std::ranges::adjacent_find(
      sizes, [](double smaller, double larger) { return larger > kOutlierGap * std::max(smaller, 1.0); });
  const double median = sizes[(last_ordinary - sizes.begin()) / 2];
  return std::min(std::sqrt(squares / static_cast<double>(values.size())),
                  std::max(1.0, kMostOverMedian * median));
}

}  // namespace tosavk
