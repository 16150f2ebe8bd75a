// Matrix products and convolutions.
#include "onnx/operators/products.h"
#include "onnx/operators/einsum.h"
#include "onnx/operators/grouped.h"
#include "onnx/operators/window.h"
#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// An outer product, such as that of positions and frequencies, gains nothing from being narrow.
bool IsNarrowed(Value a, Value b) { return a.dim(-1) > 1 && !(a.known() && b.known()); }

// Rounds a sum of products to the type of its operands.
Value Rounded(const Call& c, Value sum, Value a, Value b) {
  if (sum.state().quantized) return sum;
  return Cast(sum, IsNarrowed(a, b) ? Factor(c, a).type() : a.type() == b.type() ? a.type() : sum.type());
}

Value MatrixProduct(const Call& c) { return Rounded(c, Multiply(c, c[0], c[1]), c[0], c[1]); }

Value Swapped(Value x, bool swaps) {
  return swaps && x.rank() > 1
             ? TransposeQuantized(x, Join({Between(0, x.rank() - 2), {x.rank() - 1, x.rank() - 2}}))
             : x;
}

Value Scaled(Value x, double factor) {
  if (!IsFloat(x.type()) && factor != std::floor(factor)) Unsupported("it scales integers by {}", factor);
  return factor == 1 ? x : Widen(x) * factor;
}

Value Gemm(const Call& c) {
  // Narrowed first, so that the file holds narrow weights.
  const Value right =
      c[1].known() && !c[1].state().quantized && IsNarrowed(c[0], c[1]) ? NarrowIfFits(c, c[1]) : c[1];
  const Value a = Swapped(c[0], c.Flag("transA")), b = Swapped(right, c.Flag("transB"));
  Value sum = Scaled(Multiply(c, a, b), c.Real("alpha", 1));
  if (const double beta = c.Real("beta", 1); c.Has(2) && beta != 0)
    sum = AddQuantized(sum, Scaled(c[2], beta));
  return Rounded(c, sum, a, b);
}

// A quantized bias keeps its note when it is shaped for the result.
Value AddBias(Value sum, Value bias) {
  if (!bias) return sum;
  const Value column = Along(bias, 0, sum.rank() - 1);
  const Quantized* note = bias.state().quantized.get();
  if (!note || !note->scale) return sum + column;
  const auto along = [&](Value part) { return Along(part, 0, sum.rank() - 1); };
  return AddQuantized(sum, Dequantize(along(note->codes), along(note->scale), along(note->zero)));
}

Value Conv(const Call& c) {
  if (const Value sum = QuantizedProduct(ConvForm(c, c[0], c[1]), c[0], c[1]))
    return AddBias(sum, c.Optional(2));
  const Window window = WindowOver(c, Pin(Part(c[1].shape(), 2)), Part(c[0].shape(), 2));
  return Convolve(Factor(c, c[0]), Factor(c, c[1]), c.Has(2) ? Factor(c, c[2]) : Value(), window,
                  c.Int("group", 1));
}

Window TransposedWindow(const Call& c) {
  const Shape sizes = Part(c[0].shape(), 2);
  Window window = GivenWindow(c, Pin(Part(c[1].shape(), 2)));
  Require(sizes.size() == window.kernel.size(), "its kernel and its input differ in rank");
  const Integers extra = c.Ints("output_padding", Integers(sizes.size(), 0)),
                 given = c.Ints("output_shape", Integers{});
  const Integers wanted = Part(given, std::ssize(given) - std::ssize(sizes));
  const std::string_view mode = AutoPad(c);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Size whole = (sizes[i] - 1) * window.stride[i] + window.Span(i) + extra.at(i);
      const int64_t total = (whole - (wanted.empty() ? sizes[i] * window.stride[i] : wanted.at(i))).Pin();
      window.before[i] = std::max<int64_t>(mode == "SAME_UPPER" ? total / 2 : total - total / 2, 0);
      window.after[i] = total - window.before[i];
    }
    window.after[i] -= extra.at(i);
  }
  return window;
}

Value ConvTranspose(const Call& c) {
  const Window window = TransposedWindow(c);
  const int64_t groups = c.Int("group", 1), rank = c[0].rank();
  const Bilinear form{[&](Value x, Value weights, ZeroPoints zero) {
                        return ConvolveTransposed(x, weights, {}, window, groups, zero);
                      },
                      [&](Value parameter, int operand) {
                        const bool is_per_channel =
                            operand == 1 && groups == 1 && Lift(parameter, rank).dim(1) == parameter.count();
                        return parameter.count() == 1 || is_per_channel ? parameter : Value();
                      },
                      {With(c[0].shape(), 0, 1), c[1].shape()}};
  if (const Value sum = QuantizedProduct(form, c[0], c[1])) return AddBias(sum, c.Optional(2));
  return ConvolveTransposed(Factor(c, c[0]), Factor(c, c[1]), c.Has(2) ? Factor(c, c[2]) : Value(), window,
                            groups);
}

Values CausalConvWithState(const Call& c) {
  const Value x = c[0], weights = c[1];
  const int64_t dilation = c.Int("dilation", 1);
  Require(x.rank() == 3 && weights.dim(2) > 0 && dilation > 0,
          "it needs a sequence, a kernel and a positive dilation");
  const Window window{{weights.dim(2).Pin()}, {1}, {dilation}, {0}, {0}};
  const int64_t history = window.Span(0) - 1;
  const Value whole = c.Has(3) ? Concat({c[3], x}, 2) : Pad(x, 2, history, 0, 0);
  const Value sum = x.count() == 0 ? x : Convolve(whole, weights, c.Optional(2), window, x.dim(1).Pin());
  return {c.Choice("activation", {"none", "silu", "swish"}) == "none" ? sum : sum * Sigmoid(sum),
          Slice(whole, 2, x.dim(2), history)};
}

// clang-format off
constexpr Operator kRows[] = {
    {"CausalConvWithState", CausalConvWithState, kRounded},
    {"Conv", Conv, kAsGiven, kOther, "Up to three spatial axes", Role::kProduct},
    {"ConvTranspose", ConvTranspose, kAsGiven, kOther, "Up to three spatial axes", Role::kProduct},
    {"Einsum", Einsum, kAsGiven, kOther, {}, Role::kProduct},
    {"Gemm", Gemm, kAsGiven, kOther, {}, Role::kProduct},
    {"GroupedMatMul", GroupedMatMul, kAsGiven, kOther, {}, Role::kProduct},
    {"MatMul", MatrixProduct, kAsGiven, kOther, {}, Role::kProduct},
    {"tosavk.GroupedMatMul", GroupedMatMul, kAsGiven, kOther, "GroupedMatMul for models of any opset. `export` and `tosavk.llm` write it", Role::kProduct},
    {"tosavk.GroupedSum", GroupedSum, kAsGiven, kOther, "tosavk.GroupedMatMul, followed by a weighted sum over each row's groups", Role::kProduct},
};
// clang-format on

}  // namespace

Bilinear MatMulForm(Value a, Value b) {
  const auto place = [=](Value parameter, int operand) {
    if (parameter.count() == 1) return Reshape(parameter, {});
    const bool is_outside_sums =
        a.rank() > 1 && b.rank() > 1 && Lift(parameter, 2).dim(operand == 0 ? -1 : -2) == 1;
    return is_outside_sums ? parameter : Value();
  };
  const Size k = a.dim(-1);
  return {MatMul, place, {a.rank() > 1 ? Shape{1, k} : Shape{k}, b.rank() > 1 ? Shape{k, 1} : Shape{k}}};
}

Bilinear ConvForm(const Call& c, Value x, Value weights) {
  const Window window = WindowOver(c, Pin(Part(weights.shape(), 2)), Part(x.shape(), 2));
  const int64_t groups = c.Int("group", 1), rank = x.rank();
  return {[=](Value a, Value b, ZeroPoints zero) { return Convolve(a, b, {}, window, groups, zero); },
          [=](Value parameter, int operand) {
            if (parameter.count() == 1) return Reshape(parameter, {});
            return operand == 1 && Lift(parameter, rank).dim(0) == parameter.count()
                       ? Along(parameter, 1, rank)
                       : Value();
          },
          {With(x.shape(), 0, 1), With(weights.shape(), 0, groups == 1 ? 1 : weights.dim(0))}};
}

Value Multiply(const Call& c, Value a, Value b) {
  if (const Value sum = QuantizedProduct(MatMulForm(a, b), a, b)) return sum;
  return IsNarrowed(a, b) ? MatMul(Factor(c, a), Factor(c, b)) : MatMul(a, b);
}

Rows Products() { return kRows; }

}  // namespace tosavk::onnx::operators
