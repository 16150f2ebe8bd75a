#include "tests/fuzz/generator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "tests/compiler/zoo.h"
#include "tests/fuzz/harness.h"
#include "tosa/operators.h"
#include "tosa/verifier.h"

namespace tosavk::fuzz {
namespace {

using namespace tosa;
using Values = Builder::Values;

constexpr int kMaxSteps = 24, kMaxDepth = 3;
constexpr int64_t kMaxConstant = 1024;

struct TooLarge {};

class Generator {
 public:
  explicit Generator(std::span<const uint8_t> choices) : choices_(choices) {}

  Graph Run() {
    wildness_ = Below(5);
    Shape shape(Below(16) == 0 ? Below(33) : Below(6));
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = i < 5 ? Size() : 1 + Below(2);
    live_ = {Fresh(Below(2) == 0 ? DType::kFp32 : DType::kFp16, shape)};
    for (int i = 0; i < kMaxSteps && !choices_.empty(); ++i) Step();
    Values outputs = {live_.back()};
    for (const ValueId id : live_) {
      if (id != live_.back() && id % 3 == 0 && !std::ranges::count(outputs, id)) outputs.push_back(id);
    }
    return b_.Finish(outputs);
  }

 private:
  int Below(int64_t count) { return choices_.Below(count); }

  // Mostly small, else at an edge: of a vector, a tile, level 8K, a grid or 32 bits.
  int32_t Size() {
    constexpr std::array kEdges = {
        8,        15,    16,    17,      31,      32,      33,      64,      77,
        128,      256,   1000,  1024,    4096,    8191,    8192,    16383,   46341,
        65535,    65536, 65537, 1 << 20, 1 << 24, 1 << 27, 1 << 29, 1 << 30, INT32_MAX - 1,
        INT32_MAX};
    const int choice = Below(256);
    // Only such a mix keeps tensors within the limits while strides, pads and windows are all huge.
    if (wildness_ == 4)
      return choice < 144 ? 1 + choice % 4 / 2 * (1 + choice % 2) : kEdges[kEdges.size() - 1 - choice % 9];
    if (choice < 160) return choice < 64 ? 1 : 1 + choice % 6;
    return kEdges[choice % std::array<size_t, 4>{8, 11, 17, kEdges.size()}[wildness_]];
  }

  Shape Dims(ValueId x) const { return b_[x].shape; }
  int Axis(ValueId x) { return Below(std::ssize(b_[x].shape)); }

  // The builder's shape rules, like the verifier's, expect sound operands.
  static void Require(const Shape& shape) {
    const auto unsound = [](const auto& size) { return size < 1 || size > INT32_MAX; };
    if (std::ranges::any_of(shape, unsound) || Count(shape) > kMaxElements) throw TooLarge();
  }

  ValueId Sound(ValueId x) const {
    Require(b_[x].shape);
    return x;
  }

  // An earlier value, an input or a constant. A large constant is a small one, tiled.
  ValueId Fresh(DType type, const Shape& shape) {
    Require(shape);
    const int choice = Below(4);
    for (const ValueId id : live_) {
      if (choice == 3 && b_[id].type == type && Count(b_[id].shape) == Count(shape) && Moves(type))
        return b_.Reshape(id, shape);
    }
    if (choice == 1 && Count(shape) <= kMaxConstant) return b_.Random(type, shape, -7, 7);
    if (choice != 2 || shape.empty() || !Moves(type)) return b_.Input(type, shape);
    Shape small = shape, multiples = shape;
    for (size_t i = 0; i < shape.size(); ++i) (shape[i] <= 4 && i < 5 ? multiples : small)[i] = 1;
    return b_(Op::kTile, {b_.Random(type, small, -7, 7), b_.Sizes(multiples)});
  }

  static bool Moves(DType type) { return type != DType::kInt4 && type != DType::kInt48; }

  ValueId As(ValueId x, DType type) {
    if (b_[x].type == type) return x;
    for (const TypeRow& row : Info(Op::kCast).rows) {
      if (row.in == b_[x].type && row.out == type) return b_.Cast(x, type);
    }
    return Fresh(type, Dims(x));
  }

  ValueId WithRank(ValueId x, size_t rank) {
    Shape shape = Dims(x);
    if (shape.size() == rank) return x;
    while (shape.size() < rank) shape.insert(shape.begin() + Below(std::ssize(shape) + 1), 1);
    while (shape.size() > rank) {
      const int axis = Below(std::ssize(shape) - 1);
      shape[axis + 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    }
    Require(shape);
    return b_.Reshape(x, shape);
  }

  ValueId WithAxes(ValueId x) { return b_[x].shape.empty() ? WithRank(x, 1) : x; }

  ValueId Pick() { return live_[live_.size() - 1 - (Below(4) == 3 ? Below(std::ssize(live_)) : 0)]; }

  ValueId ZeroPoint(DType type) {
    return b_.Constant(type, {1}, {type == DType::kInt8 ? Below(3) - 1.0 : 0});
  }

  void Step() {
    ValueId x = Pick();
    if (b_[x].type == DType::kInt48) x = b_.Rescale(x, DType::kInt32, {0.5});
    if (b_[x].type == DType::kInt4) x = Fresh(DType::kInt8, Dims(x));
    const int choice = Below(16);
    if (choice < 3) {
      for (int left = choice == 0 ? Below(32) : 0; left >= 0; --left) x = Sound(View(WithAxes(x)));
    } else if (choice == 3) {
      x = Pattern(x);
    } else if (choice == 4 && depth_ < kMaxDepth) {
      x = Flow(x);
    } else {
      // Half of the time, one of the first ten operators: those with windows and sums.
      x = Apply(Info(static_cast<Op>(1 + Below(choice < 10 ? 10 : static_cast<int>(Op::kRescale)))), x);
    }
    live_.push_back(Sound(x));
  }

  ValueId View(ValueId x) {
    Shape shape = Dims(x), list(shape.size());
    const int axis = Axis(x), other = Axis(x);
    switch (Below(7)) {
      case 0: {
        const int64_t factor = std::gcd<int64_t>(shape[axis].Pin(), Size());
        shape[axis] /= factor;
        if (axis == other && shape.size() < 8) shape.insert(shape.begin() + axis, 1);
        shape[other] *= factor;
        Require(shape);
        return b_.Reshape(x, shape);
      }
      case 1: {
        std::vector<int32_t> perms(shape.size());
        std::iota(perms.begin(), perms.end(), 0);
        std::swap(perms[axis], perms[other]);
        return b_.Transpose(x, perms);
      }
      case 2:
        list[axis] = (Size() - 1) % shape[axis];
        shape[axis] -= list[axis];
        shape[other] = std::min<int64_t>(shape[other].Pin(), Below(2) == 0 ? Size() : INT32_MAX);
        return b_.Slice(x, list, shape);
      case 3:
        list.assign(shape.size(), 1);
        list[axis] = Size();
        return b_(Op::kTile, {x, b_.Sizes(list)});
      case 4:
        list.resize(2 * shape.size());
        list[2 * axis] = Size() - 1;
        list[2 * other + 1] = Size();
        return b_.Pad(x, list, Below(2));
      case 5: return WithRank(x, 1 + Below(5));
      default: return b_(Op::kReverse, {x}, {.axis = axis});
    }
  }

  // What the fuser and the passes look for.
  ValueId Pattern(ValueId x) {
    x = WithRank(As(x, Below(2) == 0 ? DType::kFp16 : DType::kFp32), 3);
    const DType type = b_[x].type;
    const Shape shape = Dims(x);
    switch (Below(4)) {
      case 0: return zoo::Softmax(b_, x, Axis(x));
      case 1: return shape[2] <= kMaxConstant ? zoo::LayerNorm(b_, x) : zoo::Gelu(b_, x);
      case 2: {
        const int64_t keys = Size();
        const ValueId scores = Sound(b_(Op::kMatMul, {x, Fresh(type, {shape[0], shape[2], keys})}));
        return b_(Op::kMatMul, {zoo::Softmax(b_, scores, 2), Fresh(type, {shape[0], keys, Size()})});
      }
      default: {
        const uint32_t variable = b_.AddVariable("v" + std::to_string(variables_++), type, shape);
        const ValueId before = b_.ReadVariable(variable);
        b_.WriteVariable(variable, Below(2) == 0 ? x : b_(Op::kAdd, {x, before}));
        return Below(2) == 0 ? before : b_.ReadVariable(variable);
      }
    }
  }

  ValueId Flow(ValueId x) {
    const DType type = b_[x].type;
    const Shape shape = Dims(x);
    // Takes a few steps in a scope of its own, and ends with a value of the given form.
    const auto body = [&](DType result, Shape dims) {
      return [=, this](const Values& arguments) {
        const Values outer = live_;
        live_.push_back(arguments[0]);
        ++depth_;
        for (int left = Below(4); left > 0; --left) Step();
        --depth_;
        const ValueId last = live_.back();
        ValueId y = Fresh(result, dims);
        if (Moves(b_[last].type) && Dims(last) == dims) y = As(last, result);
        live_ = outer;
        return Values{y};
      };
    };
    if (Below(2) == 0) return b_.While({x}, body(DType::kBool, {1}), body(type, shape))[0];
    return b_.If(Fresh(DType::kBool, {1}), {x}, body(type, shape), body(type, shape))[0];
  }

  // Chooses a window for each spatial axis, and gives the kernel's sizes.
  Shape Window(Op op, const Shape& shape, Attributes& a) {
    const bool pool = op == Op::kAvgPool2d || op == Op::kMaxPool2d;
    Shape kernels;
    for (size_t axis = 1; axis + 1 < shape.size(); ++axis) {
      int64_t kernel = Size(), before = Size() - 1, after = Size() - 1, stride = Size();
      const int64_t dilation = pool ? 1 : std::min<int64_t>(Size(), INT32_MAX / kernel);
      if (op == Op::kTransposeConv2d) {
        if (Below(4) == 0) before = -(before % kernel);
      } else {
        if (pool) before %= kernel;
        if (pool) after %= kernel;
        const int64_t span = (kernel - 1) * dilation + 1;
        after = std::max(after, span - shape[axis].Pin() - before);
        const int64_t room = shape[axis].Pin() + before + after - span;
        if (after >= room % stride) {
          after -= room % stride;
        } else {
          stride = std::gcd(room, stride);
        }
      }
      kernels.push_back(kernel);
      a.kernel.push_back(static_cast<int32_t>(kernel));
      a.stride.push_back(static_cast<int32_t>(stride));
      a.dilation.push_back(static_cast<int32_t>(dilation));
      a.pad.insert(a.pad.end(), {static_cast<int32_t>(before), static_cast<int32_t>(after)});
    }
    return kernels;
  }

  ValueId Convolve(Op op, const TypeRow& row, ValueId x, Attributes a) {
    const Shape shape = Dims(x);
    Shape weight = Window(op, shape, a);
    weight.push_back(shape.back());
    int64_t channels = Size();
    weight.insert(op == Op::kDepthwiseConv2d ? weight.end() : weight.begin(), channels);
    if (op == Op::kDepthwiseConv2d) channels *= shape.back().Pin();
    return b_(op,
              {x, Fresh(row.weight, weight), Fresh(row.out, {Below(2) == 0 ? 1 : channels}),
               ZeroPoint(row.in), ZeroPoint(row.weight)},
              a, row.out);
  }

  ValueId Resize(const TypeRow& row, ValueId x) {
    Shape scale, offset, border;
    for (const int axis : {1, 2}) {
      const int64_t n = std::min(Size(), 2048), d = std::min<int64_t>(Size(), n),
                    start = Size() % (2 * n) - n;
      scale.insert(scale.end(), {n, d});
      offset.push_back(start);
      border.push_back(-(((Dims(x)[axis] - 1) * n - start) % d));
    }
    const bool bilinear = IsFloat(row.in) ? Below(2) == 0 : row.in != row.out;
    return b_(Op::kResize, {x, b_.Sizes(scale), b_.Sizes(offset), b_.Sizes(border)},
              {.resize_mode = bilinear ? ResizeMode::kBilinear : ResizeMode::kNearest}, row.out);
  }

  ValueId Apply(const OpInfo& info, ValueId x) {
    const Op op = info.op;
    TypeRow row = info.rows[Below(std::ssize(info.rows))];
    const auto same = std::ranges::find(info.rows, b_[x].type, &TypeRow::in);
    if (row.in != b_[x].type && same != info.rows.end() && Below(2) == 0) row = *same;
    x = info.inputs[0].rank >= 0 ? WithRank(x, info.inputs[0].rank) : x;
    x = info.inputs[0].rank == Operand::kNotScalar ? WithAxes(x) : x;
    if (row.in == DType::kInt48 || info.kind == Kind::kLayout) {
      if (op != Op::kConcat) return View(WithAxes(x));
    }
    x = As(x, row.in);
    Shape shape = Dims(x);
    Attributes a{.axis = shape.empty() ? 0 : Axis(x),
                 .acc_type = row.acc,
                 .nan_mode = Below(2) == 0 ? NanMode::kPropagate : NanMode::kIgnore};
    Values inputs = {x};
    switch (op) {
      case Op::kAvgPool2d:
      case Op::kMaxPool2d: Window(op, shape, a); break;
      case Op::kConv2d:
      case Op::kConv3d:
      case Op::kDepthwiseConv2d:
      case Op::kTransposeConv2d: return Convolve(op, row, x, a);
      case Op::kResize: return Resize(row, x);
      case Op::kRescale: return b_.Rescale(x, row.out, {0.3});
      case Op::kTable: inputs.push_back(Fresh(row.in, {row.in == DType::kInt8 ? 256 : 513})); break;
      case Op::kMatMul:
        inputs = {x, Fresh(row.in, {shape[0], shape[2], Size()}), ZeroPoint(row.in), ZeroPoint(row.in)};
        break;
      case Op::kFft2d:
      case Op::kRfft2d:
        for (const int axis : {1, 2}) shape[axis] = std::bit_floor<uint64_t>(shape[axis].Pin());
        inputs = {b_.Slice(x, {0, 0, 0}, shape)};
        if (op == Op::kFft2d) inputs.push_back(Fresh(row.in, shape));
        return b_(op, inputs) + Below(2);
      case Op::kGather:
      case Op::kScatter:
        shape[1] = Size();
        inputs.push_back(Fresh(DType::kInt32, {shape[0], shape[1]}));
        if (op == Op::kScatter) inputs.push_back(Fresh(row.in, shape));
        break;
      case Op::kConcat:
        for (int left = Below(4) == 0 ? Below(40) : 1; left > 0; --left) {
          if (Below(2) == 0) shape[a.axis] = Size();
          inputs.push_back(Fresh(row.in, shape));
        }
        break;
      default:
        if (op == Op::kSelect) inputs = {Fresh(DType::kBool, shape), x};
        while (inputs.size() < info.inputs.size() && info.inputs[inputs.size()].role == Role::kData) {
          if (!shape.empty() && Below(2) == 0)
            shape[a.axis] = shape[a.axis] == 1 && op != Op::kSelect ? Size() : 1;
          inputs.push_back(Fresh(row.in, shape));
        }
    }
    return b_(op, inputs, a, row.out);
  }

  Choices choices_;
  Builder b_;
  Values live_;  // The values in scope, the latest last.
  int wildness_ = 0, depth_ = 0, variables_ = 0;
};

}  // namespace

std::optional<Graph> Generate(std::span<const uint8_t> choices) {
  try {
    return Generator(choices).Run();
  } catch (const TooLarge&) {
    return std::nullopt;
  }
}

}  // namespace tosavk::fuzz
