// Quantized operators. Most are a floating-point one between Dequantize and Quantize.
#include "onnx/blocked.h"
#include "onnx/operators/products.h"
#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// A scale or a zero point, shaped to broadcast to `x`: one for all, for each position of an axis, or for
// each block along it.
Value Spread(const Call& c, size_t input, Value x) {
  if (!c.Has(input)) return {};
  const Value parameter = c[input];
  const int64_t block = c.Int("block_size", 0);
  if (parameter.count() == 1) return Reshape(parameter, {});
  const int64_t axis = x.Axis(c.Int("axis", 1));
  const Value spread = block > 0 ? Slice(Repeat(parameter, axis, block), axis, 0, x.dim(axis))
                                 : Along(parameter, axis, x.rank());
  Require(Broadcast(spread.shape(), x.shape()) == x.shape(), "its scales do not fit its input");
  return spread;
}

DType TypeOfScale(const Call& c) { return TypeInFile(c[1], kFp32); }

Value QuantizeLinear(const Call& c) {
  const Value x = IsFloat(c[0].type()) ? c[0] : Cast(c[0], kFp32), scale = Spread(c, 1, x),
              zero = Spread(c, 2, x);
  const DType type = zero ? zero.type() : c.Type("output_dtype", kUint8);
  if (!IsFloat(c[1].type()) || c.Type("precision", TypeOfScale(c)) != TypeOfScale(c))
    Unsupported("it divides in another type than that of its scale");
  if (!IsFloat(type)) return Quantize(x, scale, zero, type);
  Value steps = CountSteps(Widen(x), Widen(scale));
  if (zero) steps = steps + Cast(zero, kFp32);
  return Cast(c.Flag("saturate", true) ? Clamp(steps, -Largest(type), Largest(type)) : steps, type);
}

Value DequantizeLinear(const Call& c) {
  if (const Value weights = DequantizeNibbles(c)) return weights;
  const Value x = Dequantize(c[0], Spread(c, 1, c[0]), Spread(c, 2, c[0]));
  const DType type = c.Type("output_dtype", TypeOfScale(c));
  return type == kFp32 ? x : WithNoteOf(Cast(x, type), x);
}

Values DynamicQuantizeLinear(const Call& c) {
  const Values flat = QuantizeDynamically(Reshape(c[0], {c[0].count()}), {0});
  return {Reshape(flat[0], c[0].shape()), Reshape(flat[1], {}), Reshape(flat[2], {})};
}

// One for all, or a list for one axis. MatMul's may already have the operand's rank.
Value Parameter(const Call& c, size_t input, Value codes, int64_t axis) {
  if (!c.Has(input)) return {};
  if (c[input].count() == 1) return Reshape(c[input], {});
  return c[input].rank() == 1 ? Along(c[input], codes.Axis(axis), codes.rank()) : c[input];
}

// The inputs of the QLinear operators come as codes, scale and zero point.
Value Triple(const Call& c, size_t first, int64_t axis = 0) {
  return Dequantize(c[first], Parameter(c, first + 1, c[first], axis),
                    Parameter(c, first + 2, c[first], axis));
}

Value Requantized(const Call& c, Value x, size_t scale, DType otherwise) {
  const Value zero = c.Has(scale + 1) ? Reshape(c[scale + 1], {}) : Value();
  return Quantize(x, Widen(c[scale].count() == 1 ? Reshape(c[scale], {}) : c[scale]), zero,
                  zero ? zero.type() : otherwise);
}

// A bias is on the grid of the sums.
Value Bias(const Call& c, size_t input, double factor = 1) {
  return c.Has(input) ? Dequantize(c[input], Reshape(Widen(c[1]), {}) * Widen(c[4]) * factor, {}) : Value();
}

// The operator itself, or one that ONNX Runtime has given images with their channels last.
template <Value (*kChannelsFirst)(const Call&)>
Value InEitherLayout(const Call& c) {
  if (!c.Flag("channels_last")) return kChannelsFirst(c);
  Values inputs = c.inputs;
  inputs.at(0) = MoveAxis(c[0], -1, 1);
  return MoveAxis(kChannelsFirst(c.With(std::move(inputs))), 1, -1);
}

Value QLinearConv(const Call& c) {
  return Requantized(c, LowerAs(c, "Conv", {Triple(c, 0), Triple(c, 3), Bias(c, 8)}), 6, c[0].type());
}

Value QLinearMatMul(const Call& c) {
  return Requantized(c, Multiply(c, Triple(c, 0, -2), Triple(c, 3, -1)), 6, c[0].type());
}

Value QGemm(const Call& c) {
  const Value y = LowerAs(
      c, "Gemm", {Triple(c, 0), Triple(c, 3, c.Flag("transB") ? 0 : 1), Bias(c, 6, c.Real("alpha", 1))});
  return c.Has(7) ? Requantized(c, y, 7, c[0].type()) : y;
}

Value MatMulInteger(const Call& c) {
  return IntegerProduct(MatMulForm(c[0], c[1]), c[0], Parameter(c, 2, c[0], -2), c[1],
                        Parameter(c, 3, c[1], -1));
}

Value MatMulIntegerToFloat(const Call& c) {
  const Value a = Dequantize(c[0], Parameter(c, 2, c[0], -2), Parameter(c, 4, c[0], -2));
  const Value sum = Multiply(c, a, Dequantize(c[1], Parameter(c, 3, c[1], -1), Parameter(c, 5, c[1], -1)));
  return c.Has(6) ? sum + c[6] : sum;
}

Value DynamicQuantizeMatMul(const Call& c) {
  const Values a = DynamicQuantizeLinear(c);
  return MatMulIntegerToFloat(c.With({a[0], c[1], a[1], c[2], a[2], c.Optional(3), c.Optional(4)}));
}

Value ConvInteger(const Call& c) {
  return IntegerProduct(ConvForm(c, c[0], c[1]), c[0], Parameter(c, 2, c[0], 0), c[1],
                        Parameter(c, 3, c[1], 0));
}

// "Add" for com.microsoft.QLinearAdd.
std::string_view PlainName(const Call& c) {
  return std::string_view(c.node.op).substr(std::string_view("com.microsoft.QLinear").size());
}

Value QLinearUnary(const Call& c) {
  return Requantized(c, LowerAs(c, PlainName(c), {Triple(c, 0)}), 3, c[0].type());
}

Value QLinearBinary(const Call& c) {
  return Requantized(c, LowerAs(c, PlainName(c), {Triple(c, 0), Triple(c, 3)}), 6, c[0].type());
}

Value QLinearConcat(const Call& c) {
  Values operands;
  for (size_t first = 2; first < c.inputs.size(); first += 3) operands.push_back(Triple(c, first));
  return Requantized(c, LowerAs(c, "Concat", operands), 0, c[2].type());
}

Value QLinearWhere(const Call& c) {
  const auto select = [condition = c[0]](const Values& v) { return Values{Select(condition, v[0], v[1])}; };
  return Requantized(c, MoveQuantized({Triple(c, 1), Triple(c, 4)}, select)[0], 7, c[1].type());
}

// clang-format off
constexpr Operator kRows[] = {
    {"ConvInteger", ConvInteger},
    {"DequantizeLinear", DequantizeLinear, kAsGiven, kOther, {}, Role::kTyped},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"MatMulInteger", MatMulInteger},
    {"QLinearConv", QLinearConv},
    {"QLinearMatMul", QLinearMatMul},
    {"QuantizeLinear", QuantizeLinear},
    {"com.microsoft.DequantizeLinear", DequantizeLinear, kAsGiven, kOther, {}, Role::kTyped},
    {"com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul},
    {"com.microsoft.GatherBlockQuantized", GatherFromBlocks, kAsGiven, kOther, "Integers of 4 or 8 bits"},
    {"com.microsoft.MatMulBnb4", MatMulWithCodebook, kAsGiven, kOther, {}, Role::kProduct},
    {"com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat},
    {"com.microsoft.MatMulNBits", MatMulWithBlocks, kAsGiven, kOther, "4 or 8 bits, without `g_idx`", Role::kProduct},
    {"com.microsoft.QGemm", QGemm},
    {"com.microsoft.QLinearAdd", QLinearBinary},
    {"com.microsoft.QLinearAveragePool", InEitherLayout<QLinearUnary>},
    {"com.microsoft.QLinearConcat", QLinearConcat},
    {"com.microsoft.QLinearConv", InEitherLayout<QLinearConv>},
    {"com.microsoft.QLinearGlobalAveragePool", InEitherLayout<QLinearUnary>},
    {"com.microsoft.QLinearLeakyRelu", QLinearUnary},
    {"com.microsoft.QLinearMul", QLinearBinary},
    {"com.microsoft.QLinearSigmoid", QLinearUnary},
    {"com.microsoft.QLinearSoftmax", QLinearUnary},
    {"com.microsoft.QLinearWhere", QLinearWhere},
    {"com.microsoft.QuantizeLinear", QuantizeLinear},
    {"tosavk.Dequantize", DequantizeRows, kAsGiven, kOther, "Only for the converted models in the cache of `tosavk.llm`", Role::kTyped},
};
// clang-format on

}  // namespace

Rows Quantization() { return kRows; }

}  // namespace tosavk::onnx::operators
