// Random chains of operators, whose views the compiler must merge and see through.
#include <random>

#include "tests/kernels/symbolic_cases.h"

namespace tosavk::zoo {
namespace {

using enum tosa::Op;
using tosa::Shape;
using tosa::ValueId;

// No choice looks at a size, so each shape of the class gets the same graph.
class Chain {
 public:
  Chain(CaseBuilder& b, uint32_t seed) : b_(b), random_(seed) {}

  ValueId Run() {
    ValueId x = b_.In({AnySize(), b_.n, AnySize()});
    for (int steps = 2 + Below(5); steps > 0; --steps) x = Step(x);
    if (Below(4) != 0) return x;
    const Shape shape = b_[x].shape;
    return b_(kMatMul, {x, b_.In({shape[0], shape[2], AnySize()})}, {}, b_.type);
  }

 private:
  int Below(int count) { return static_cast<int>(random_() % count); }
  Size AnySize() { return Shape{b_.m, b_.k, b_.m + 1, 2 * b_.k, 1, 3, 4, 8}[Below(8)]; }

  static Shape With(Shape shape, int axis, const Size& size) {
    shape[axis] = size;
    return shape;
  }

  ValueId Step(ValueId x) {
    const Shape shape = b_[x].shape;
    const int axis = Below(3), other = (axis + 1 + Below(2)) % 3;
    const Size size = shape[axis], extra = AnySize();
    const auto slice = [&](ValueId from, const Size& start, const Size& length) {
      return b_.Slice(from, With(Shape(3), axis, start), With(shape, axis, length));
    };
    const auto pad = [&](const Size& before, const Size& after) {
      return b_.Pad(x, With(With(Shape(6), 2 * axis, before), 2 * axis + 1, after), -0.5);
    };
    switch (Below(14)) {
      case 0:
      case 1: {
        std::vector<int32_t> order = {0, 1, 2};
        std::swap(order[axis], order[other]);
        return b_.Transpose(x, order);
      }
      case 2: return b_.Reshape(x, With(With(shape, axis, shape[other]), other, size));
      case 3: return b_.Reshape(x, With(With(shape, axis, 1), other, shape[other] * size));
      case 4: return slice(x, size / 2, size - size / 2);
      case 5: return slice(x, size - 1, 1);
      case 6: return pad(Below(3), extra);
      case 7: return slice(pad(extra, 0), 1, size);
      case 8: return b_(kConcat, {b_.In(With(shape, axis, extra)), x}, {.axis = axis});
      case 9: return b_(kTile, {x, b_.Sizes(With(Shape(3, 1), axis, 2))});
      case 10: return b_(kReverse, {x}, {.axis = axis});
      case 11: return b_(kMaximum, {x, b_.In(With(shape, axis, 1))});
      case 12: return b_(kSub, {x, b_(kReduceMax, {x}, {.axis = axis})});
      default: {  // Every second element.
        const Size half = CeilDiv(size, 2);
        Shape pairs = With(shape, axis, half);
        pairs.insert(pairs.begin() + axis + 1, 2);
        const ValueId even =
            b_.Slice(b_.Reshape(pad(0, 2 * half - size), pairs), Shape(4), With(pairs, axis + 1, 1));
        return b_.Reshape(even, With(shape, axis, half));
      }
    }
  }

  CaseBuilder& b_;
  std::mt19937 random_;
};

}  // namespace

SymbolicCase RandomChain(uint32_t seed) {
  return {.name = "chain" + std::to_string(seed),
          .dimensions = {seed % 2 == 0 ? 8 : 32, 8, 8},
          .build = [=](CaseBuilder& b) { return std::vector{Chain(b, seed).Run()}; },
          .is_contrived = true};
}

}  // namespace tosavk::zoo
