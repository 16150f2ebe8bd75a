// Activation functions.
#include "onnx/operators/activations.h"

#include "base/text.h"
#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

Value ClipTo(const Call& c) {
  const Value x = c[0];
  // Exporters give a bound of shape [1] for a scalar one.
  const auto bound = [&](size_t i) {
    return c.Has(i) && Same(c[i].count(), 1) ? Reshape(c[i], {}) : c.Optional(i);
  };
  Value low = bound(1), high = bound(2);
  // A missing bound is the largest float. That of FP32 is no bound to what was converted from it.
  if (IsFloat(x.type()) && !(c.converts && x.type() == c.floats)) {
    if (!low) low = c.b.Scalar(x.type(), -Largest(x.type()));
    if (!high) high = c.b.Scalar(x.type(), Largest(x.type()));
  }
  const auto is_number = [](Value v) { return v && v.known() && v.count() == 1 && !v.At(0).IsNan(); };
  if (is_number(low) && is_number(high)) return Clamp(x, low.At(0), high.At(0));
  const Value raised = low ? Max(x, low) : x;
  return high ? Min(raised, high) : raised;
}

// Before opset 11 the bounds are attributes. As operands, they have their say in the precision.
Value Clip(const Call& c) {
  static constexpr Operator kWithOperands{"Clip", ClipTo, kCommon, kBound, {}, Role::kGuard};
  const auto bound = [&](size_t input, std::string_view attribute) {
    if (c.opset >= 11 || !c.Find(attribute) || !IsFloat(c[0].type())) return c.Optional(input);
    return c.b.Scalar(Widen(c[0]).type(), c.Real(attribute, 0));
  };
  return LowerInPrecision(kWithOperands, c.With({c[0], bound(1, "min"), bound(2, "max")}))[0];
}

Value Celu(const Call& c) {
  const double alpha = c.Real("alpha", 1);
  return Max(c[0], 0) + Min(Expm1(c[0] / alpha) * alpha, 0);
}

Value Shrink(const Call& c) {
  const Value x = Cast(c[0], kFp32);
  const double limit = c.Real("lambd", 0.5), bias = c.Real("bias", 0);
  return Cast(Select(x < -limit, x + bias, Select(x > limit, x - bias, 0)), c[0].type());
}

Value GeluOf(const Call& c) { return Gelu(c[0], c.Choice("approximate", {"none", "tanh"}) == "tanh"); }

Value Swish(const Call& c, float alpha = 1) { return c[0] * Sigmoid(c[0] * c.Real("alpha", alpha)); }

// clang-format off
constexpr Activation kActivations[] = {
    {"Affine", [](Value x, double alpha, double beta) { return x * alpha + beta; }, 1, 0},
    {"Elu", [](Value x, double alpha, double) { return Elu(x, alpha); }, 1},
    {"HardSigmoid", HardSigmoid, 0.2, 0.5},
    {"HardSwish", [](Value x, double, double) { return x * HardSigmoid(x, 1.0 / 6, 0.5); }},
    {"LeakyRelu", [](Value x, double alpha, double) { return LeakyRelu(x, alpha); }, 0.01},
    {"Relu", [](Value x, double, double) { return Max(x, 0); }},
    {"ScaledTanh", [](Value x, double alpha, double beta) { return Tanh(x * beta) * alpha; }, 1, 1},
    {"Selu", [](Value x, double alpha, double gamma) { return Elu(x, alpha) * gamma; }, 1.6732632, 1.050701},
    {"Sigmoid", [](Value x, double, double) { return Sigmoid(x); }},
    {"Softplus", [](Value x, double, double) { return Softplus(x); }},
    {"Softsign", [](Value x, double, double) { return Softsign(x); }},
    {"Tanh", [](Value x, double, double) { return Tanh(x); }},
    {"ThresholdedRelu", [](Value x, double alpha, double) { return ThresholdedRelu(x, alpha); }, 1},
};

constexpr Operator kRows[] = {
    {"Celu", Celu, kRounded, kPointwise},
    {"Clip", Clip, kAsGiven, kBound},
    {"Elu", [](const Call& c) { return Elu(c[0], c.Real("alpha", 1)); }, kRounded, kPointwise},
    {"GeGLU", [](const Call& c) { return GeluOf(c) * c[1]; }, kRounded, kPointwise},
    {"Gelu", GeluOf, kRounded, kPointwise},
    {"HardSigmoid", [](const Call& c) { return HardSigmoid(c[0], c.Real("alpha", 0.2), c.Real("beta", 0.5)); }, kBounded, kPointwise},
    {"HardSwish", [](const Call& c) { return c[0] * HardSigmoid(c[0], 1.0 / 6, 0.5); }, kRounded, kPointwise},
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

Activation ActivationNamed(const std::string& name) {
  const auto* row =
      std::ranges::find_if(kActivations, [&](const Activation& a) { return Lower(a.name) == Lower(name); });
  if (row == std::end(kActivations)) Unsupported("the activation {} is not supported", Quote(name));
  return *row;
}

Rows Activations() { return kRows; }

}  // namespace tosavk::onnx::operators
