#include "onnx/algebra/affine.h"

#include "onnx/algebra/strides.h"
#include "onnx/algebra/words.h"

namespace tosavk::onnx {
namespace {

// Exporters spell a grid of positions in fewer operators.
constexpr int kMaxOperators = 64;

bool IsUniform(const Affine& affine) { return Same(affine.steps, Shape(affine.steps.size(), 0)); }

std::optional<Affine> OfHost(Value x) {
  if (x.count() == 0 || !x.builder().IsSmall(x.type(), x.count())) return std::nullopt;
  const Integers shape = Pin(x.shape()), dense = DenseStrides(shape);
  const int64_t count = x.count().Pin();
  Affine affine{x.At(0).ToSize()};
  for (size_t axis = 0; axis < shape.size(); ++axis)
    affine.steps.push_back(shape[axis] > 1 ? x.At(dense[axis]).ToSize() - affine.start : 0);
  x.builder().Spend(count);
  for (int64_t i = 0; i < count; ++i) {
    Size expected = affine.start;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      expected += affine.steps[axis] * (i / dense[axis] % shape[axis]);
    if (!Same(expected, x.At(i).ToSize())) return std::nullopt;
  }
  return affine;
}

// From the last axis on, each new one takes a part of a run of old ones whose steps follow on.
std::optional<Affine> Reshaped(const Affine& affine, const Shape& from, const Shape& to) {
  Affine result{affine.start, Shape(to.size(), 0)};
  Size left = 1, step = 0;
  size_t old = from.size();
  for (size_t axis = to.size(); axis-- > 0;) {
    if (Same(to[axis], 1)) continue;
    while (!Divides(to[axis], left)) {
      if (old-- == 0) return std::nullopt;
      if (Same(from[old], 1)) continue;
      if (Same(left, 1)) step = affine.steps[old];
      if (!Same(step * left, affine.steps[old])) return std::nullopt;
      left *= from[old];
    }
    result.steps[axis] = step;
    step *= to[axis];
    left /= to[axis];
  }
  return result;
}

// Goes back through the operators that gave an int32. An axis of size 1 has a step of 0.
class Tracer {
 public:
  explicit Tracer(Builder& builder) : b_(builder) {}

  std::optional<Affine> Trace(Value x) {
    if (x.on_host()) return OfHost(x);
    const Shape emitted = b_.EmittedShape(x);
    const tosa::Operator* op = b_.Producer(x);
    const std::optional<Affine> affine = b_.IsIota(x)           ? Affine{0, {1}}
                                         : op && --budget_ >= 0 ? OfOperator(*op, emitted)
                                                                : std::nullopt;
    return affine ? Reshaped(*affine, emitted, x.shape()) : std::nullopt;
  }

 private:
  std::optional<Affine> OfOperator(const tosa::Operator& op, const Shape& shape) {
    if (op.inputs.empty()) return std::nullopt;
    const Value x = b_.Operand(op, 0);
    switch (op.op) {
      case Op::kReshape: return Trace(Reshape(x, shape));
      case Op::kSlice: return OfSlice(x, b_.Operand(op, 1), shape);
      case Op::kTile: return OfTile(x, shape);
      case Op::kTranspose: return OfTranspose(x, op.attributes.perms);
      case Op::kAdd:
      case Op::kSub:
      case Op::kMul: return OfArithmetic(op.op, x, b_.Operand(op, 1));
      default: return std::nullopt;
    }
  }

  // A slice may lie within one operand of a CONCAT, as a coordinate does in a list of tuples.
  std::optional<Affine> OfSlice(Value x, Value given, const Shape& shape) {
    Shape starts;
    for (int64_t axis = 0; axis < x.rank(); ++axis) starts.push_back(given.At(axis).ToSize());
    if (const tosa::Operator* joined = b_.Producer(x); joined && joined->op == Op::kConcat) {
      const int32_t axis = joined->attributes.axis;
      for (size_t i = 0; i < joined->inputs.size(); ++i) {
        x = b_.Operand(*joined, i);
        if (AlwaysAtMost(0, starts[axis]) && AlwaysAtMost(starts[axis] + shape[axis], x.dim(axis))) break;
        if (i + 1 == joined->inputs.size()) return std::nullopt;
        starts[axis] -= x.dim(axis);
      }
    }
    std::optional<Affine> affine = Trace(x);
    for (size_t axis = 0; affine && axis < shape.size(); ++axis)
      affine->start += starts[axis] * affine->steps[axis];
    return affine;
  }

  std::optional<Affine> OfTile(Value x, const Shape& shape) {
    const std::optional<Affine> affine = Trace(x);
    for (size_t axis = 0; affine && axis < shape.size(); ++axis) {
      if (!Same(affine->steps[axis], 0) && !Same(x.shape()[axis], shape[axis])) return std::nullopt;
    }
    return affine;
  }

  std::optional<Affine> OfTranspose(Value x, const std::vector<int32_t>& order) {
    const std::optional<Affine> affine = Trace(x);
    if (!affine) return std::nullopt;
    Affine result{affine->start};
    for (const int32_t axis : order) result.steps.push_back(affine->steps[axis]);
    return result;
  }

  std::optional<Affine> OfArithmetic(Op op, Value left, Value right) {
    std::optional<Affine> a = Trace(left), b = a ? Trace(right) : std::nullopt;
    if (!b) return std::nullopt;
    for (int64_t axis = 0; axis < left.rank(); ++axis) {
      // A size that only happens to be 1 is broadcast, and its step then says nothing.
      const Size one = left.dim(axis), other = right.dim(axis);
      if (!Same(one, 1) && !Same(other, 1) && one != other) return std::nullopt;
    }
    if (op == Op::kMul && IsUniform(*a)) std::swap(a, b);
    if (op == Op::kMul && !IsUniform(*b)) return std::nullopt;
    const auto combine = [&](const Size& x, const Size& y) {
      return op == Op::kMul ? x * b->start : op == Op::kAdd ? x + y : x - y;
    };
    Affine result{combine(a->start, b->start)};
    for (size_t axis = 0; axis < a->steps.size(); ++axis)
      result.steps.push_back(combine(a->steps[axis], b->steps[axis]));
    return result;
  }

  Builder& b_;
  int budget_ = kMaxOperators;
};

}  // namespace

std::optional<Affine> AffineOf(Value x) {
  if (!x.builder().env() || (x.type() != DType::kInt32 && x.type() != DType::kInt64) || IsWide(x))
    return std::nullopt;
  const std::optional<Affine> affine = Tracer(x.builder()).Trace(Is64Bit(x.type()) ? LowWord(x) : x);
  if (!affine) return std::nullopt;
  // What may have wrapped round is not affine.
  Number peak = Interval{affine->start.Least(), affine->start.Most()}.Peak();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Size reach = affine->steps[axis] * x.dim(axis);
    peak = peak + Interval{reach.Least(), reach.Most()}.Peak();
  }
  return peak <= INT32_MAX ? affine : std::nullopt;
}

bool IsInside(const Affine& affine, const Shape& shape, const Size& size) {
  Size least = affine.start, most = affine.start;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    (affine.steps[axis] >= 0 ? most : least) += affine.steps[axis] * (shape[axis] - 1);
  return least >= 0 && most < size;
}

Value FromAffine(Builder& b, const Affine& affine, const Shape& shape) {
  Value sum = b.Scalar(DType::kInt32, affine.start);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!Same(affine.steps[axis], 0))
      sum = sum + Along(Iota(b, shape[axis]), axis, std::ssize(shape)) * affine.steps[axis];
  }
  return Expand(sum, shape);
}

}  // namespace tosavk::onnx
