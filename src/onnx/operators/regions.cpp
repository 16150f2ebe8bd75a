// Pooling over boxes, and convolution over windows, that the model places.
#include "onnx/operators/iterate.h"
#include "onnx/operators/taps.h"
#include "onnx/operators/window.h"
#include "onnx/precision.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// Each box is cut into bins, and each bin is sampled on a grid. One step takes the same few samples of all
// bins of all boxes, as [boxes, rows, columns, channels]. If the grid follows from a box's size, the steps
// are a loop on the device, as long as the finest grid, and boxes with coarser ones sit out the rest.
class RoiAligner {
 public:
  explicit RoiAligner(const Call& c)
      : b_(c.b), is_max_(c.Choice("mode", {"avg", "max"}) == "max"), ratio_(c.Int("sampling_ratio", 0)) {
    const Value x = c[0], boxes = Widen(c[1]);
    Require(x.rank() == 4 && IsFloat(x.type()) && boxes.rank() == 2 && boxes.dim(1) == 4 &&
                c[2].shape() == Shape{boxes.dim(0)} && ratio_ >= 0,
            "it needs images, boxes, an index for each box, and a sampling ratio from 0 up");
    const bool is_centred = c.opset >= 16 && c.Choice("coordinate_transformation_mode",
                                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const Value corners = boxes * c.Real("spatial_scale", 1) - (is_centred ? 0.5 : 0);
    const auto corner = [&](int64_t index) { return Along(Pick(corners, 1, index), 0, 3); };
    for (const int64_t axis : {0, 1}) {
      const int64_t bins = c.Int(axis == 0 ? "output_height" : "output_width", 1);
      Require(bins > 0, "its output must have a size");
      const Value start = corner(1 - axis), length = corner(3 - axis) - start;
      const Value bin = NearestQuotient(is_centred ? length : Max(length, 1), b_.Scalar(kFp32, bins));
      const Value grid = ratio_ > 0 ? b_.Scalar(kFp32, ratio_) : Clamp(Apply(Op::kCeil, bin), 0, kMaxGrid);
      axes_.push_back({x.dim(2 + axis), start + Along(Cast(Iota(b_, bins), kFp32), 1 + axis, 3) * bin, bin,
                       Cast(grid, kInt32)});
    }
    const Value image = Saturate(c[2]);
    image_ = Along(Checked(image, IsInside(image, x.dim(0)), "a box is of an image outside the batch"), 0, 3);
    pixels_ = Reshape(MoveAxis(x, 1, 3), {1, x.dim(0) * x.dim(2) * x.dim(3), x.dim(1)});
    samples_ = axes_[0].grid * axes_[1].grid;
    shape_ = {boxes.dim(0), axes_[0].starts.dim(1), axes_[1].starts.dim(2), x.dim(1)};
  }

  Value Run() const {
    Value all = Fill(b_, kFp32, shape_, 0);
    if (all.count() > 0) all = ratio_ > 0 ? OnFixedGrid(all) : OnAdaptiveGrid(all);
    if (!is_max_) all = all / Unsqueeze(Cast(Max(samples_, 1), kFp32), -1);
    return Cast(MoveAxis(all, 3, 1), pixels_.type());
  }

 private:
  // So that the samples of a bin can be counted in int32. No loop may take that many steps.
  static constexpr int64_t kMaxGrid = 46340;
  static constexpr int64_t kSamplesInStep = 4;

  struct Axis {
    Size size;
    Value starts, bin, grid;  // Where each bin starts, how long it is, and how many samples it has.
  };

  Value OnFixedGrid(Value zeros) const {
    Require(ratio_ <= kMaxGrid, "its sampling ratio is too large");
    const int64_t count = std::min(ratio_ * ratio_, kSamplesInStep);
    return Iterate(b_, CeilDiv(ratio_ * ratio_, count), {zeros}, [&](Value step, const Values& state) {
      return Values{With(state[0], step * count, count)};
    })[0];
  }

  Value OnAdaptiveGrid(Value zeros) const {
    const Value most = Reshape(Reduce(Op::kMaximum, samples_, {0}), {});
    const auto body = [&](const Values& state) {
      return Values{With(state[0], state[1], kSamplesInStep), state[1] + kSamplesInStep};
    };
    return While(
        {zeros, b_.Scalar(kInt32, 0)}, [&](const Values& state) { return Values{state[1] < most}; }, body)[0];
  }

  // A sample up to a pixel outside the image takes its edge. One further out has no weight.
  static Taps TapsAlong(const Axis& axis, Value sample) {
    const Value x = axis.starts + (Cast(sample, kFp32) + 0.5) * axis.bin / Cast(Max(axis.grid, 1), kFp32);
    const Value counts = (x >= -1) & (x <= axis.size), inside = Select(counts, Clamp(x, 0, axis.size - 1), 0);
    const Value below = Floor(inside), fraction = inside - below;
    return {{below, Select(counts, 1 - fraction, 0)}, {Min(below + 1, axis.size - 1), fraction}};
  }

  // ONNX's maximum is over the four weighted pixels of each sample, not over their sums.
  Value With(Value so_far, Value first, int64_t count) const {
    const Op op = is_max_ ? Op::kMaximum : Op::kAdd;
    const Value numbers = Along(Iota(b_, count) + first, 0, 4);
    const Value columns = Max(axes_[1].grid, 1), row = numbers / columns;
    const Taps y = TapsAlong(axes_[0], row), x = TapsAlong(axes_[1], numbers - row * columns);
    // Each is [2, 2, count, boxes, rows, columns].
    const Value line = image_ * axes_[0].size + Cast(Stacked(y, &Tap::position, 6), kInt32);
    const Value places = line * axes_[1].size + Cast(Stacked(x, &Tap::position, 5), kInt32);
    const Value weights = Stacked(y, &Tap::weight, 6) * Stacked(x, &Tap::weight, 5);
    // The bounds spare the gathers their checks.
    const Value inside = Min(Max(places, 0), pixels_.dim(1) - 1);
    const Size bins = Product(shape_, 0, 3);
    for (int64_t i = 0; i < count; ++i) {
      Value sample;
      for (int64_t tap = 0; tap < 4; ++tap) {
        const auto own = [&](Value all) {
          return Slice(Reshape(all, {4 * count, bins}), 0, tap * count + i, 1);
        };
        const Value term = Reshape(Widen(Gather(pixels_, own(inside))) * Unsqueeze(own(weights), 2), shape_);
        sample = sample ? Apply(op, sample, term) : term;
      }
      const Value with_it = Select(Equal(first + i, 0), sample, Apply(op, so_far, sample));
      so_far = Select(Unsqueeze(first + i < Lift(samples_, 3), -1), with_it, so_far);
    }
    return so_far;
  }

  Builder& b_;
  bool is_max_;
  int64_t ratio_;
  std::vector<Axis> axes_;
  Value image_, pixels_, samples_;
  Shape shape_;
};

// Samples each tap of each window where its offset puts it, and multiplies those columns by the weights.
Value DeformConv(const Call& c) {
  const Value x = Factor(c, c[0]), weights = Factor(c, c[1]);
  const Shape sizes = Part(x.shape(), 2), kernel = Part(weights.shape(), 2), places = Part(c[2].shape(), 2);
  const Window window = WindowOver(c, Pin(kernel), sizes);
  const int64_t axes = std::ssize(sizes), groups = c.Int("group", 1), sets = c.Int("offset_group", 1);
  Require(
      groups > 0 && sets > 0 && axes > 0 && places.size() == sizes.size() && kernel.size() == sizes.size(),
      "its groups or offsets do not fit");
  const Size batch = x.dim(0), images = batch * sets, taps = Product(kernel), points = Product(places);
  const Value offsets = Reshape(Widen(c[2]), {images, taps, axes, points});

  std::vector<Taps> around;
  for (int64_t axis = 0; axis < axes; ++axis) {
    Require(places[axis] == window.Count(axis, sizes[axis]), "its offsets do not fit its output");
    const Value tap = Along(Iota(c.b, kernel[axis]) * window.dilation[axis], 1 + axis, 1 + 2 * axes);
    const Value start = Along(Iota(c.b, places[axis]) * window.stride[axis], 1 + axes + axis, 1 + 2 * axes);
    const Value position = Reshape(Pick(offsets, 2, axis), Join({{images}, kernel, places})) +
                           Cast(start + tap - window.before[axis], offsets.type());
    around.push_back(LinearTaps(Reshape(position, {images, taps * points})));
  }
  Value samples =
      Sample(MoveAxis(Reshape(x, {images, x.dim(1) / sets, Product(sizes)}), 1, 2), sizes, around);
  if (c.Has(4)) samples = samples * Reshape(c[4], {images, taps * points, 1});

  const Size outputs = weights.dim(0), terms = weights.dim(1) * taps;
  const Value columns = Reshape(MoveAxis(Cast(samples, x.type()), 2, 1), {batch, groups, terms, points});
  const Value sum = Reshape(MatMul(Reshape(weights, {groups, outputs / groups, terms}), columns),
                            Join({{batch, outputs}, places}));
  return Cast(c.Has(3) ? sum + Along(c[3], 1, x.rank()) : sum, x.type());
}

// clang-format off
constexpr Operator kRows[] = {
    {"DeformConv", DeformConv, kAsGiven, kOther, {}, Role::kProduct},
    {"RoiAlign", [](const Call& c) { return RoiAligner(c).Run(); }, kAsGiven, kOther, {}, Role::kSampler},
};
// clang-format on

}  // namespace

Rows Regions() { return kRows; }

}  // namespace tosavk::onnx::operators
