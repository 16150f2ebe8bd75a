// What ONNX Runtime's optimizer makes of a few plain operators. Each is taken apart again, since the compiler
// fuses by itself.
#include "onnx/operators/activations.h"
#include "onnx/operators/experts.h"
#include "onnx/operators/norms.h"
#include "onnx/operators/products.h"
#include "onnx/precision.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// `parameters` stand for the activation's attributes, in their order.
Value Activated(const Call& c, Value x, const std::vector<float>& parameters) {
  const Attribute* name = c.Find("activation");
  if (!name) return x;
  Require(name->texts.size() == 1, "its attribute activation must be one string");
  if (name->texts[0] == "Clip") return Clamp(x, parameters.at(0), parameters.at(1));
  const Activation activation = ActivationNamed(name->texts[0]);
  const auto parameter = [&](size_t i, std::optional<float> otherwise) {
    return i < parameters.size() ? parameters[i] : otherwise.value_or(0);
  };
  return Cast(activation.apply(Widen(x), parameter(0, activation.alpha), parameter(1, activation.beta)),
              x.type());
}

Value FusedConv(const Call& c) {
  const Value sum = LowerAs(c, "Conv", {c[0], c[1], c.Optional(2)});
  const Attribute* parameters = c.Find("activation_params");
  return Activated(c, c.Has(3) ? sum + c[3] : sum, parameters ? parameters->reals : std::vector<float>());
}

Value FusedGemm(const Call& c) {
  std::vector<float> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (c.Find(name)) parameters.push_back(static_cast<float>(c.Real(name, 0)));
  }
  return Activated(c, LowerAs(c, "Gemm", c.inputs), parameters);
}

Value FusedMatMul(const Call& c) {
  const auto operand = [&](Value x, std::string_view moves_batch, std::string_view swaps) {
    x = Factor(c, x);
    if (x.rank() > 1 && c.Flag(moves_batch)) x = MoveAxis(x, 0, -2);
    return x.rank() > 1 && c.Flag(swaps) ? MoveAxis(x, -1, -2) : x;
  };
  const Value a = operand(c[0], "transBatchA", "transA"), b = operand(c[1], "transBatchB", "transB");
  return Cast(MatMul(a, b) * c.Real("alpha", 1), a.type());
}

Value GemmFastGelu(const Call& c) {
  const Value sum = Multiply(c, c[0], c[1]);
  return Cast(Gelu(c.Has(2) ? sum + c[2] : sum, true), Factor(c, c[0]).type());
}

Value BiasSplitGelu(const Call& c) {
  const Value sum = c[0] + c[1];
  const Size half = sum.dim(-1) / 2;
  return Slice(sum, -1, 0, half) * Gelu(Slice(sum, -1, half, half), false);
}

Value NhwcConv(const Call& c) {
  const Value weights = MoveAxis(Factor(c, c[1]), -1, 1);
  return MoveAxis(LowerAs(c, "Conv", {MoveAxis(c[0], -1, 1), weights, c.Optional(2)}), 1, -1);
}

Value NhwcMaxPool(const Call& c) { return MoveAxis(LowerAs(c, "MaxPool", {MoveAxis(c[0], -1, 1)}), 1, -1); }

// With a skip connection if it has a fourth input, which may have one value for each image and channel.
Values GroupNorm(const Call& c) {
  const int64_t channels = c.Flag("channels_last", true) ? -1 : 1, groups = c.Int("groups");
  const auto per_channel = [&](size_t input) { return Along(c[input], 1, c[0].rank()); };
  Value x = MoveAxis(c[0], channels, 1);
  if (c.Has(3)) x = x + (c[3].rank() == 2 ? Unsqueeze(Unsqueeze(c[3], 2), 2) : MoveAxis(c[3], channels, 1));
  if (c.Has(4)) x = x + per_channel(4);
  Require(groups > 0 && x.dim(1) % groups == 0, "the groups do not divide the channels");
  const Value y = Standardized(c, x, groups) * per_channel(1) + per_channel(2);
  const Value sum = MoveAxis(x, 1, channels);
  return {MoveAxis(c.Flag("activation") ? y * Sigmoid(y) : y, 1, channels), Cast(sum, c.floats)};
}

// `rows` gives those of one of the inputs 2 to 6 as FP32, or all of it for no positions.
Values EmbedAndNormalize(const Call& c, Value positions, const std::function<Value(size_t, Value)>& rows) {
  Require(c[0].rank() == 2, "its ids must be a matrix");
  Value sum = rows(2, Saturate(c[0])) + rows(3, positions ? Saturate(positions) : Iota(c.b, c[0].dim(1)));
  if (c.Has(1) && c.Has(4)) sum = sum + rows(4, Saturate(c[1]));
  const Value y = LayerNormalized(c, sum, 1e-12) * rows(5, {}) + rows(6, {});
  const Value lengths =
      c.Has(7) ? Squeeze(Sum(Cast(Equal(c[7], 1), kInt32), {1}), 1) : Fill(c.b, kInt32, {c[0].dim(0)}, 0);
  return {Cast(y, c.floats), lengths, sum};
}

Values EmbedLayerNorm(const Call& c) {
  return EmbedAndNormalize(c, c.Optional(8), [&](size_t input, Value positions) {
    return Widen(positions ? Take(NarrowIfFits(c, c[input]), 0, positions) : c[input]);
  });
}

Values QuantizedEmbedLayerNorm(const Call& c) {
  constexpr size_t kToScale = 6, kToZeroPoint = 11;
  return EmbedAndNormalize(c, {}, [&](size_t input, Value positions) {
    return Dequantize(positions ? Take(c[input], 0, positions) : c[input], c[input + kToScale],
                      c[input + kToZeroPoint]);
  });
}

// clang-format off
constexpr Operator kRows[] = {
    {"com.microsoft.BiasAdd", [](const Call& c) { return c[0] + c[1] + c[2]; }, kRounded, kPointwise},
    {"com.microsoft.BiasSplitGelu", BiasSplitGelu, kRounded},
    {"com.microsoft.EmbedLayerNormalization", EmbedLayerNorm},
    {"com.microsoft.FusedConv", FusedConv, kAsGiven, kOther, {}, Role::kProduct},
    {"com.microsoft.FusedGemm", FusedGemm, kAsGiven, kOther, {}, Role::kProduct},
    {"com.microsoft.FusedMatMul", FusedMatMul, kAsGiven, kOther, {}, Role::kProduct},
    {"com.microsoft.GemmFastGelu", GemmFastGelu, kAsGiven, kOther, {}, Role::kProduct},
    {"com.microsoft.GroupNorm", GroupNorm, kBounded},
    {"com.microsoft.MoE", Mixture, kAsGiven, kOther, "No FC3, and SwiGLU only interleaved", Role::kProduct},
    {"com.microsoft.NhwcConv", NhwcConv, kAsGiven, kOther, {}, Role::kProduct},
    {"com.microsoft.NhwcMaxPool", NhwcMaxPool},
    {"com.microsoft.QEmbedLayerNormalization", QuantizedEmbedLayerNorm},
    {"com.microsoft.QMoE", QuantizedMixture, kAsGiven, kOther, "As MoE, with integers of 4 or 8 bits in the CPU provider's order", Role::kProduct},
    {"com.microsoft.SkipGroupNorm", GroupNorm, kBounded},
};
// clang-format on

}  // namespace

Rows Fused() { return kRows; }

}  // namespace tosavk::onnx::operators
