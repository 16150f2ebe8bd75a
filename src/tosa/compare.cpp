#include "tosa/compare.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/element_count.h"
#include "tosa/elements.h"

namespace tosavk::tosa {
namespace {

// A size this many times the next smaller one starts the outliers.
constexpr double kOutlierGap = 16;
// How far over the median the typical size may be. For `atol`, twice the ratio of the root mean square to the
// median in a normal distribution, so that ordinary values keep the former. The bounds on relative errors are
// far wider than any `rtol`, and get no such room.
constexpr double kAtolOverMedian = 3, kRelativeOverMedian = 1;

// An element as the exact sum of two doubles, since one cannot hold a 64-bit integer.
struct Element {
  Element(const ArrayView& array, size_t index) {
    constexpr int64_t kLow = int64_t{1} << 32;
    const uint64_t bits = ElementBits(array.dtype, array.data, index);
    int64_t rest = 0;
    if (array.dtype == DType::kInt64) rest = static_cast<int64_t>(bits) % kLow;
    if (array.dtype == DType::kUint64) rest = static_cast<int64_t>(bits % kLow);
    high = Decode(array.dtype, bits - static_cast<uint64_t>(rest));
    low = static_cast<double>(rest);
  }

  double Rounded() const { return high + low; }
  double DistanceTo(const Element& other) const { return std::abs((high - other.high) + (low - other.low)); }

  double high, low;
};

// Of the finite expected values.
class Magnitudes {
 public:
  Magnitudes(const ArrayView& expected, size_t count, const Tolerance& tolerance) {
    std::vector<double> sizes;
    for (size_t i = 0; i < count; ++i) {
      const double size = std::abs(Element(expected, i).Rounded() - tolerance.zero_point);
      if (size != 0 && std::isfinite(size)) sizes.push_back(size);
    }
    if (sizes.empty()) {
      rms_ = median_ = tolerance.size_of_zeros;
      return;
    }
    std::ranges::sort(sizes);
    norm_ = std::sqrt(std::inner_product(sizes.begin(), sizes.end(), sizes.begin(), 0.0));
    rms_ = norm_ / std::sqrt(static_cast<double>(count));
    // Gaps below 1 do not count: there the smaller values are as likely to be rounding noise.
    const auto gap = std::ranges::adjacent_find(
        sizes, [](double smaller, double larger) { return larger > kOutlierGap * std::max(smaller, 1.0); });
    const size_t middle = sizes.size() / 2;
    median_ = gap != sizes.end() ? sizes[(gap - sizes.begin()) / 2]
                                 : std::midpoint(sizes[(sizes.size() - 1) / 2], sizes[middle]);
  }

  double norm() const { return norm_; }
  double Typical(double most_over_median) const {
    return std::min(rms_, std::max(1.0, most_over_median * median_));
  }

 private:
  double norm_ = 0, rms_ = 0, median_ = 0;  // The median leaves out zeros and outliers.
};

double LargestFinite(DType type) { return Decode(type, Encode(type, INFINITY) - 1); }

// `errors` has those that are not zero.
double RmsWithoutLargest(std::vector<double>& errors, size_t count, size_t left_out) {
  if (errors.size() <= left_out) return 0;
  const auto end = errors.end() - static_cast<ptrdiff_t>(left_out);
  std::ranges::nth_element(errors, end);
  return std::sqrt(std::inner_product(errors.begin(), end, errors.begin(), 0.0) /
                   static_cast<double>(count - left_out));
}

}  // namespace

Difference Compare(const ArrayView& actual, const ArrayView& expected, const Tolerance& tolerance) {
  Difference result{.count = static_cast<size_t>(ElementCount(actual.shape))};
  const Magnitudes sizes(expected, result.count, tolerance);
  result.atol = tolerance.atol.value_or(tolerance.rtol * sizes.Typical(kAtolOverMedian));
  const double typical = sizes.Typical(kRelativeOverMedian);
  const double largest =
      tolerance.saturates && IsFloat(actual.dtype) ? LargestFinite(actual.dtype) : INFINITY;

  double squares = 0;
  std::vector<double> relative_errors;
  for (size_t i = 0; i < result.count; ++i) {
    const Element got(actual, i), wanted(expected, i);
    const double value = wanted.Rounded(), error = got.DistanceTo(wanted);
    if (!std::isfinite(error)) {
      if (got.high == value || (std::isnan(got.high) && std::isnan(value))) continue;
      if (result.not_finite++ == 0) result.first_not_finite = i;
      if (result.mismatches++ == 0) result.first_mismatch = i;
      continue;
    }
    if (error == 0 || (std::abs(value) > largest && got.high == std::copysign(largest, value))) continue;
    squares += error * error;
    if (error > result.max_error) std::tie(result.max_error, result.max_error_at) = std::pair(error, i);
    if (error > result.atol + tolerance.rtol * std::abs(value) && result.mismatches++ == 0)
      result.first_mismatch = i;

    if (error <= tolerance.slack) continue;
    const double relative =
        (error - tolerance.slack) / std::max(std::abs(value - tolerance.zero_point), typical);
    relative_errors.push_back(relative);
    if (relative > tolerance.single) ++result.over_single;
    if (relative > result.max_relative)
      std::tie(result.max_relative, result.max_relative_at) = std::pair(relative, i);
  }
  result.relative_l2 = squares == 0 ? 0 : std::sqrt(squares) / sizes.norm();
  result.rms_relative = RmsWithoutLargest(relative_errors, result.count, tolerance.flips);
  return result;
}

}  // namespace tosavk::tosa
