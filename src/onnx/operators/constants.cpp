// Tensors that follow from attributes and shapes alone.
#include <cmath>

#include "onnx/guards.h"
#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

Value Constant(const Call& c) {
  if (const Attribute* value = c.Find("value"); value && value->tensor) return c.b.Known(*value->tensor);
  for (const std::string_view name : {"value_int", "value_ints"}) {
    if (const Attribute* value = c.Find(name)) {
      const Value list = c.b.List(SizesOf(value->integers));
      return name.ends_with('s') ? list : Reshape(list, {});
    }
  }
  if (const Attribute* value = c.Find("value_floats"))
    return c.b.Generate(kFp32, {std::ssize(value->reals)}, [&](int64_t i) { return value->reals[i]; });
  if (c.Find("value_float")) return c.b.Scalar(kFp32, c.Real("value_float", 0));
  Unsupported("TOSA has no strings or sparse tensors");
}

Value ConstantOfShape(const Call& c) {
  const Attribute* value = c.Find("value");
  const Value fill = value && value->tensor ? Reshape(c.b.Known(*value->tensor), {}) : c.b.Scalar(kFp32, 0);
  const Shape shape = c.Sizes(0);
  if (c.b.IsSmall(fill.type(), CheckedCount(shape))) return Expand(fill, shape);
  return Expand(Unflushed(c.use.IsWide() ? fill : NarrowIfFits(c, fill)), shape);
}

Value ShapeOf(const Call& c) {
  const int64_t rank = c[0].rank(), start = c.Int("start", 0), end = c.Int("end", rank);
  return c.b.List(Part(c[0].shape(), start < 0 ? start + rank : start, end < 0 ? end + rank : end));
}

// None unless it is a size that is exact for the whole class.
std::optional<Size> SymbolicCount(Value start, Value limit, Value step) {
  if (IsFloat(start.type())) {
    const Value count = Apply(Op::kCeil, (limit - start) / step);
    return count.on_host() && !count.At(0).IsNan() ? std::optional(count.At(0).ToSize()) : std::nullopt;
  }
  const Size length = limit.At(0).ToSize() - start.At(0).ToSize(), stride = step.At(0).ToSize();
  if (stride == 0) return std::nullopt;
  return stride > 0 ? CeilDiv(length, stride) : CeilDiv(-length, -stride);
}

Value Range(const Call& c) {
  const auto scalar = [](Value x) { return Reshape(Widen(x), {}); };
  const Value start = scalar(c.OnHost(0)), limit = scalar(c.OnHost(1)), step = scalar(c.OnHost(2));
  std::optional<Size> count;
  if (start.symbolic() || limit.symbolic() || step.symbolic()) count = SymbolicCount(start, limit, step);
  if (!count) {
    const double real = std::ceil((limit.At(0) - start.At(0)).Real() / step.At(0).Real());
    count = std::isnan(real) ? INT64_MAX : Number(real).ToSize();
  }
  Require(*count <= INT32_MAX, "the range has no end, or 2^31 elements or more");
  return Cast(start + Cast(Iota(c.b, AtLeast(*count, 0)), start.type()) * step, c[0].type());
}

Value EyeLike(const Call& c) {
  Require(c[0].rank() == 2, "its input must be a matrix");
  const Value rows = Unsqueeze(Iota(c.b, c[0].dim(0)), 1);
  return Cast(Equal(Iota(c.b, c[0].dim(1)) - rows, c.Int("k", 0)), c.Type("dtype", TypeInFile(c[0], kFp32)));
}

// clang-format off
constexpr Operator kRows[] = {
    {"Constant", Constant},
    {"ConstantOfShape", ConstantOfShape},
    {"EyeLike", EyeLike, kAsGiven, kOther, {}, Role::kSizes},
    {"Range", Range},
    {"Shape", ShapeOf, kAsGiven, kOther, {}, Role::kSizes},
    {"Size", [](const Call& c) { return c.b.Scalar(kInt64, Product(c[0].shape())); }, kAsGiven, kOther, {}, Role::kSizes},
};
// clang-format on

}  // namespace

Rows Constants() { return kRows; }

}  // namespace tosavk::onnx::operators
