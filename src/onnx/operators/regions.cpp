// Pooling over boxes that the model computes.
#include "onnx/operators/iterate.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// Each box is cut into bins, and each bin is sampled on a grid. One step takes the same sample of all bins of
// all boxes, as [boxes, rows, columns, channels]. If the grid follows from a box's size, the steps are a loop
// on the device, as long as the finest grid, and boxes with coarser ones sit out the rest.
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

  struct Axis {
    Size size;
    Value starts, bin, grid;  // Where each bin starts, how long it is, and how many samples it has.
  };

  struct Tap {
    Value position, weight;
  };

  Value OnFixedGrid(Value zeros) const {
    Require(ratio_ <= kMaxGrid, "its sampling ratio is too large");
    return Iterate(b_, ratio_ * ratio_, {zeros},
                   [&](Value step, const Values& state) { return Values{With(state[0], step)}; })[0];
  }

  Value OnAdaptiveGrid(Value zeros) const {
    const Value steps = Reshape(Reduce(Op::kMaximum, samples_, {0}), {});
    const auto body = [&](const Values& state) {
      return Values{Select(Unsqueeze(state[1] < samples_, -1), With(state[0], state[1]), state[0]),
                    state[1] + 1};
    };
    return While(
        {zeros, b_.Scalar(kInt32, 0)}, [&](const Values& state) { return Values{state[1] < steps}; },
        body)[0];
  }

  // A sample up to a pixel outside the image takes its edge. One further out has no weight.
  static std::array<Tap, 2> TapsAlong(const Axis& axis, Value sample) {
    const Value x = axis.starts + (Cast(sample, kFp32) + 0.5) * axis.bin / Cast(Max(axis.grid, 1), kFp32);
    const Value counts = (x >= -1) & (x <= axis.size), inside = Select(counts, Clamp(x, 0, axis.size - 1), 0);
    const Value below = Floor(inside), fraction = inside - below, position = Cast(below, kInt32);
    return {{{position, Select(counts, 1 - fraction, 0)}, {Min(position + 1, axis.size - 1), fraction}}};
  }

  // ONNX's maximum is over the four weighted pixels of each sample, not over their sums.
  Value With(Value so_far, Value step) const {
    const Op op = is_max_ ? Op::kMaximum : Op::kAdd;
    const Value columns = Max(axes_[1].grid, 1), row = step / columns;
    Value sample;
    for (const Tap& y : TapsAlong(axes_[0], row)) {
      for (const Tap& x : TapsAlong(axes_[1], step - row * columns)) {
        const Value place = (image_ * axes_[0].size + y.position) * axes_[1].size + x.position;
        const Value term = Widen(Reshape(Gather(pixels_, Reshape(place, {1, place.count()})), shape_)) *
                           Unsqueeze(y.weight * x.weight, -1);
        sample = sample ? Apply(op, sample, term) : term;
      }
    }
    return Select(Equal(step, 0), sample, Apply(op, so_far, sample));
  }

  Builder& b_;
  bool is_max_;
  int64_t ratio_;
  std::vector<Axis> axes_;
  Value image_, pixels_, samples_;
  Shape shape_;
};

// clang-format off
constexpr Operator kRows[] = {
    {"RoiAlign", [](const Call& c) { return RoiAligner(c).Run(); }, kAsGiven, kOther, {}, Role::kSampler},
};
// clang-format on

}  // namespace

Rows Regions() { return kRows; }

}  // namespace tosavk::onnx::operators
