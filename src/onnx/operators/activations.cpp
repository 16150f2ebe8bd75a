// Activation functions.
#include "onnx/operators/activations.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

Value Clip(const Call& c) {
  Value x = c[0];
  if (c.opset < 11) return Clamp(x, c.Real("min", -INFINITY), c.Real("max", INFINITY));
  const auto is_number = [&](size_t i) {
    return c.Has(i) && c[i].known() && c[i].count() == 1 && !std::isnan(c[i].At(0));
  };
  if (is_number(1) && is_number(2)) return Clamp(x, c[1].At(0), c[2].At(0));
  // Exporters give a bound of shape [1] for a scalar one.
  const auto bound = [&](size_t i) { return c[i].count() == 1 ? Reshape(c[i], {}) : c[i]; };
  if (c.Has(1)) x = Max(x, bound(1));
  return c.Has(2) ? Min(x, bound(2)) : x;
}

Value Celu(const Call& c) {
  const Number alpha = c.Real("alpha", 1);
  return Max(c[0], 0) + Min(Expm1(c[0] / alpha) * alpha, 0);
}

Value Shrink(const Call& c) {
  const Value x = Cast(c[0], kFp32);
  const Number limit = c.Real("lambd", 0.5), bias = c.Real("bias", 0);
  return Cast(Select(x < -limit, x + bias, Select(x > limit, x - bias, 0)), c[0].type());
}

Value GeluOf(const Call& c) { return Gelu(c[0], c.Choice("approximate", {"none", "tanh"}) == "tanh"); }

Value Swish(const Call& c, float alpha = 1) { return c[0] * Sigmoid(c[0] * c.Real("alpha", alpha)); }

Values Dropout(const Call& c) {
  const auto is_zero = [&](size_t i) { return c.Has(i) && c[i].IsAll(0); };
  if (c.Has(2) && !is_zero(2) && !is_zero(1))
    Unsupported("it may be in training mode, which draws random numbers");
  return {c[0], Fill(c.b, c.opset < 10 ? c[0].type() : kBool, c[0].shape(), 1)};
}

// clang-format off
constexpr Operator kRows[] = {
    {"Celu", Celu, kRounded, kPointwise},
    {"Clip", Clip, kCommon, kBound},
    {"Dropout", Dropout, kAsGiven, kOther, "Not in training mode"},
    {"Elu", [](const Call& c) { return Elu(c[0], c.Real("alpha", 1)); }, kRounded, kPointwise},
    {"GeGLU", [](const Call& c) { return GeluOf(c) * c[1]; }, kRounded, kPointwise},
    {"Gelu", GeluOf, kRounded, kPointwise},
    {"HardSigmoid", [](const Call& c) { return HardSigmoid(c[0], c.Real("alpha", 0.2), c.Real("beta", 0.5)); }, kBounded, kPointwise},
    {"HardSwish", [](const Call& c) { return c[0] * HardSigmoid(c[0], 1.0L / 6, 0.5); }, kRounded, kPointwise},
    {"LeakyRelu", [](const Call& c) { return LeakyRelu(c[0], c.Real("alpha", 0.01)); }, kRounded, kPointwise},
    {"Mish", [](const Call& c) { return c[0] * Tanh(Softplus(c[0])); }, kRounded, kPointwise},
    {"PRelu", [](const Call& c) { return LeakyRelu(c[0], c[1]); }, kCommon, kPointwise},
    {"Relu", [](const Call& c) { return Max(c[0], 0); }, kCommon, kBound},
    {"Selu", [](const Call& c) { return Elu(c[0], c.Real("alpha", 1.6732632)) * c.Real("gamma", 1.050701); }, kRounded, kPointwise},
    {"Shrink", Shrink, kRounded, kStep},
    {"Sigmoid", [](const Call& c) { return Sigmoid(c[0]); }, kBounded, kPointwise},
    {"Softplus", [](const Call& c) { return Softplus(c[0]); }, kRounded, kPointwise},
    {"Softsign", [](const Call& c) { return Softsign(c[0]); }, kBounded, kPointwise},
    {"SwiGLU", [](const Call& c) { return Swish(c) * c[1]; }, kRounded, kPointwise},
    {"Swish", [](const Call& c) { return Swish(c); }, kRounded, kPointwise},
    {"ThresholdedRelu", [](const Call& c) { return ThresholdedRelu(c[0], c.Real("alpha", 1)); }, kRounded, kStep},
    {"com.microsoft.BiasGelu", [](const Call& c) { return Gelu(c[0] + c[1], false); }, kRounded, kPointwise},
    {"com.microsoft.FastGelu", [](const Call& c) { return Gelu(c.Has(1) ? c[0] + c[1] : c[0], true); }, kRounded, kPointwise},
    {"com.microsoft.Gelu", GeluOf, kRounded, kPointwise},
    {"com.microsoft.QuickGelu", [](const Call& c) { return Swish(c, 1.702); }, kRounded, kPointwise},
};
// clang-format on

}  // namespace

Rows Activations() { return kRows; }

}  // namespace tosavk::onnx::operators
