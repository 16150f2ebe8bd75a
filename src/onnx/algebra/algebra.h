// Tensor arithmetic with ONNX's types and NumPy's broadcasting. Each function computes its result on the
// host if the operands are known and it is small, and otherwise emits TOSA. So an operator is written once,
// and serves for sizes as well as for data.
#pragma once

#include "onnx/algebra/builder.h"

namespace tosavk::onnx {

// Types (cast.cpp).

// Floats lose their fraction on the way to an integer, and integers wrap.
Value Cast(Value x, DType type);
// FP16 and BF16 become FP32, and all else stays.
Value Widen(Value x);
// Integers as int32, held to its ends where they would wrap round: for sizes, positions and the like.
Value Saturate(Value x);
// FP32 towards zero.
Value Truncate(Value x);
// The same bits under another type of the same width.
Value Reinterpret(Value x, DType type);
// Unsigned values as signed ones in the same order, by flipping the top bit, and back again.
Value ToSigned(Value x);
Value FromSigned(Value x, DType type);

// Pointwise (pointwise.cpp). A number takes the type of the other operand. FP32 with a narrower float gives
// FP32; otherwise the types must agree.

class Term {
 public:
  Term(Value value) : value_(value) {}
  Term(const std::convertible_to<Number> auto& number) : number_(number) {}
  Value Beside(const Term& other) const;

 private:
  std::optional<Value> value_;
  Number number_ = 0;
};

using Formula = std::function<Number(const Number* operands)>;
// For operands of which some are symbolic. Nothing if the result is not a size too.
using SymbolicFormula = std::function<std::optional<Number>(const Number* operands)>;
// The result on the host, if that is where it is computed.
std::optional<Value> Fold(DType type, const Values& operands, const Formula& formula,
                          const SymbolicFormula& symbolic = nullptr);
// A scalar that the device computes, if it is symbolic and the host cannot hold it in this type.
Value Scalar(Builder& builder, DType type, const Number& number);

// One of TOSA's unary operators on floats.
Value Apply(Op op, Value x);
// One of TOSA's binary operators. BITWISE_ ones also take bools, and INTDIV also unsigned integers.
Value Apply(Op op, Term a, Term b);

inline Value operator+(Term a, Term b) { return Apply(Op::kAdd, a, b); }
inline Value operator-(Term a, Term b) { return Apply(Op::kSub, a, b); }
inline Value operator*(Term a, Term b) { return Apply(Op::kMul, a, b); }
inline Value operator&(Term a, Term b) { return Apply(Op::kBitwiseAnd, a, b); }
inline Value operator|(Term a, Term b) { return Apply(Op::kBitwiseOr, a, b); }
inline Value operator^(Term a, Term b) { return Apply(Op::kBitwiseXor, a, b); }
inline Value operator>(Term a, Term b) { return Apply(Op::kGreater, a, b); }
inline Value operator<(Term a, Term b) { return b > a; }
inline Value operator>=(Term a, Term b) { return Apply(Op::kGreaterEqual, a, b); }
inline Value operator<=(Term a, Term b) { return b >= a; }
inline Value Equal(Term a, Term b) { return Apply(Op::kEqual, a, b); }
// Integers round towards zero. Floats are as accurate as the builder asks.
Value operator/(Term a, Term b);
// Its branch for FP32 on the device (division.cpp).
Value DivideFloats(Value a, Value b);
Value operator-(Value x);
// Bitwise, or logical for bools.
Value operator~(Value x);
Value Abs(Value x);
// Each passes a NaN on.
Value Max(Term a, Term b);
Value Min(Term a, Term b);
Value Clamp(Value x, Number low, Number high);
Value Select(Value condition, Term yes, Term no);
// Integers, whose use fails the run wherever `holds` is false. The error gives `cause`, and the node.
Value Checked(Value x, Value holds, std::string_view cause);

// Control flow on the device (words.cpp). The bodies may use any value made so far.

Values Branch(Value condition, const std::function<Values()>& then_body,
              const std::function<Values()>& else_body);
Values While(const Values& state, const Builder::Body& condition, const Builder::Body& body);
// Applies `step` so many times. It takes the iteration, as an int32 scalar, and the value so far.
Value For(const Size& count, Value start, const std::function<Value(Value iteration, Value so_far)>& step);

// Layout (layout.cpp).

Shape Broadcast(const Shape& a, const Shape& b);
Value Reshape(Value x, const Shape& shape);
// Adds leading axes of size 1.
Value Lift(Value x, int64_t rank);
// A list, or a scalar, shaped to broadcast along one axis of a tensor of this rank.
Value Along(Value list, int64_t axis, int64_t rank);
Value Squeeze(Value x, int64_t axis);
Value Unsqueeze(Value x, int64_t axis);
Value Transpose(Value x, const Integers& order);
Value MoveAxis(Value x, int64_t from, int64_t to);
Value Expand(Value x, const Shape& shape);
Value Fill(Builder& builder, DType type, const Shape& shape, Number number);
// 0, 1, and so on, as int32.
Value Iota(Builder& builder, const Size& count);
// The same, even if the count is fixed, in a graph with symbolic sizes. It is not zero.
Value IotaOnDevice(Builder& builder, const Size& count);
Value Slice(Value x, int64_t axis, const Size& start, const Size& count, Size step = 1);
// One position of an axis, which the result lacks.
Value Pick(Value x, int64_t axis, const Size& position);
Value Reverse(Value x, int64_t axis);
Value Concat(const Values& pieces, int64_t axis);
// Along a new axis.
Value Stack(const Values& pieces, int64_t axis);
// A negative amount cuts. `fill` has one element.
Value Pad(Value x, int64_t axis, Size before, Size after, Term fill);
// Each element `times` times over.
Value Repeat(Value x, int64_t axis, const Size& times);

// Indexing (indexing.cpp).

// As int32 from zero, where negative ones count from the end. A known one that is outside is refused. Any
// other stays outside, and so fails the run in the gather or scatter that takes it.
Value Positions(Value indices, const Size& size);
// Fails the run if one of those is outside, and else gives them with their range known.
Value CheckedPositions(Value positions, const Size& size);
// The lengths of sequences on an axis of this size, as int32. One that is outside fails the run.
Value Lengths(Value lengths, const Size& size);
inline Value IsInside(Value positions, const Size& size) { return (positions >= 0) & (positions < size); }
// values [N, K, C] at positions [N, W] gives [N, W, C].
Value Gather(Value values, Value positions);
// The axis is replaced by those of `positions`.
Value Take(Value x, int64_t axis, Value positions);
// The same for each element: `positions` has the rank of `x`, and on its other axes at most the sizes.
Value TakeAlong(Value x, int64_t axis, Value positions);
// values [N, K, C] with updates [N, W, C] at positions [N, W]. `op` combines them as in `Reduce`. With none,
// the last update stays.
Value Scatter(Value values, Value positions, Value updates, std::optional<Op> op = {});
// The same, if no position repeats within a row.
Value ScatterDistinct(Value values, Value positions, Value updates, std::optional<Op> op = {});

// Sorting (sorting.cpp).

// For each row of keys [N, W], the positions of the first `count` in sorted order. Stable, and a NaN is the
// greatest.
Value FirstPositions(Value keys, const Size& count, bool descending);
inline Value SortedPositions(Value keys, bool descending) {
  return FirstPositions(keys, keys.dim(1), descending);
}
struct Sorted {
  Value keys, positions;
};
// Ascending, of int32 keys that are not negative.
Sorted Sort(Value keys);
// Gives [N, K]: the last position in each sorted row [N, W] that is not above each of keys [K], or else 0.
Value LastUpTo(Value sorted, Value keys);

// Reductions (reduce.cpp). Those that take several axes keep them, with size 1.

// With kAdd, kMul, kMaximum or kMinimum.
Value Reduce(Op op, Value x, const Integers& axes);
inline Value Sum(Value x, const Integers& axes) { return Reduce(Op::kAdd, x, axes); }
Value Mean(Value x, const Integers& axes);
// The first position of the greatest, or of a NaN, as int32.
Value ArgMax(Value x, int64_t axis);
// Each element combined with all before it, in pairs. That takes a kernel for each doubling of the length.
using Combine = std::function<Value(Value earlier, Value later)>;
Value Accumulate(Value x, int64_t axis, const Combine& combine);
// The same in a few kernels, with an operator of `Reduce`.
Value Cumulative(Op op, Value x, int64_t axis);
inline Value CumulativeSum(Value x, int64_t axis) { return Cumulative(Op::kAdd, x, axis); }
// Gives [N, K, C]: for each number below K, the reduction of the rows of x [N, L, C] that have it in the
// sorted `segments` [N, L]. `ends` [N, K] are the last of those rows. Where there is none, the result is
// arbitrary.
Value ReduceSegments(Op op, Value x, Value segments, Value ends);

// Products (products.cpp).

// Known zero points of int8 operands.
struct ZeroPoints {
  Number left = 0, right = 0;
};

// NumPy's matmul. Floats sum into FP32, and int8 into int32.
Value MatMul(Value a, Value b, ZeroPoints zero = {});

// One entry for each spatial axis.
struct Window {
  Integers kernel, stride, dilation;
  Shape before, after;

  int64_t Span(size_t axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  Size Count(size_t axis, const Size& size) const;
};

// In ONNX's layouts: channels first. `bias` may be nothing. int8 sums into int32.
Value Convolve(Value x, Value weights, Value bias, const Window& window, int64_t groups,
               ZeroPoints zero = {});
// The window's padding is cut off the result, and a negative one adds to it.
Value ConvolveTransposed(Value x, Value weights, Value bias, const Window& window, int64_t groups,
                         ZeroPoints zero = {});

// Makes the windows along one axis tile it exactly, as TOSA wants, by cutting what none reaches. If that
// differs within the class, they are left to stop short.
void TrimToWindows(Value& x, Window& window, size_t axis, int64_t tensor_axis);

}  // namespace tosavk::onnx
