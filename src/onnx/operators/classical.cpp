// The domain ai.onnx.ml, in which scikit-learn and the libraries of boosted trees export.
#include <cmath>

#include "onnx/operators/forest.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// An attribute as a list of `type`.
Value ListOf(const Call& c, std::string_view name, DType type = kFp32) {
  const Attribute* list = c.Find(name);
  if (!list) Invalid("its attribute {} is missing", name);
  if (IsFloat(type))
    return c.b.Generate(type, {list->reals.size()}, [&](int64_t i) { return list->reals[i]; });
  return c.b.Generate(type, {list->integers.size()}, [&](int64_t i) { return list->integers[i]; });
}

Value PlusList(const Call& c, Value x, std::string_view name) {
  return c.Find(name) ? x + ListOf(c, name) : x;
}

// [samples, features]. A list is one sample.
Value Samples(const Call& c) {
  Require(c[0].rank() == 1 || c[0].rank() == 2, "its input must have one or two axes");
  return Lift(c[0].type() == kFp64 ? c[0] : Cast(c[0], kFp32), 2);
}

Value Scaler(const Call& c) {
  const DType type = c[0].type() == kFp64 ? kFp64 : kFp32;
  return Cast((Cast(c[0], type) - ListOf(c, "offset", type)) * ListOf(c, "scale", type), kFp32);
}

Value Normalizer(const Call& c) {
  const Value x = Cast(c[0], kFp32);
  const std::string_view kind = c.Choice("norm", {"MAX", "L1", "L2"});
  const Value norm = kind == "MAX"  ? Reduce(Op::kMaximum, x, {-1})
                     : kind == "L1" ? Sum(Abs(x), {-1})
                                    : Sqrt(Sum(x * x, {-1}));
  return x / Select(Equal(norm, 0), 1, norm);
}

Value Imputer(const Call& c) {
  const Value x = c[0];
  if (!IsFloat(x.type()))
    return Select(Equal(x, c.Int("replaced_value_int64", 0)), ListOf(c, "imputed_value_int64s", x.type()), x);
  const double replaced = c.Real("replaced_value_float", 0);
  return Select(std::isnan(replaced) ? IsNan(x) : Equal(x, replaced),
                ListOf(c, "imputed_value_floats", x.type()), x);
}

Value ArrayFeatureExtractor(const Call& c) {
  const Value x = c[0].rank() == 1 ? Lift(c[0], 2) : c[0];
  return Take(x, x.rank() - 1, Positions(Reshape(c[1], {c[1].count()}), x.dim(-1)));
}

bool IsUntransformed(const Call& c) {
  return c.Choice("post_transform", {"NONE", "LOGISTIC", "SOFTMAX"}) == "NONE";
}

Value Transformed(const Call& c, Value scores) {
  if (IsUntransformed(c)) return scores;
  return c.Find("post_transform")->texts[0] == "LOGISTIC" ? Sigmoid(scores) : Softmax(scores, 1);
}

// ONNX Runtime leaves a single score as it is, and ONNX does not.
Value Regressed(const Call& c, Value scores) {
  if (!IsUntransformed(c) && scores.dim(1) == 1) Unsupported("a single target has no post_transform");
  return Transformed(c, scores);
}

Value LabelsOf(const Call& c, std::string_view name) {
  if (!c.Find(name)) Unsupported("its labels are not integers");
  return ListOf(c, name, kInt64);
}

Values Classified(const Call& c, Value scores, Value labels) {
  return {Take(labels, 0, Squeeze(ArgMax(scores, 1), 1)), Transformed(c, scores)};
}

Value LinearScores(const Call& c, const Size& targets) {
  const Value x = Cast(Samples(c), kFp32), weights = ListOf(c, "coefficients");
  Require(targets > 0 && weights.count() == targets * x.dim(1),
          "it needs a row of coefficients for each result");
  return PlusList(c, MatMul(x, Transpose(Reshape(weights, {targets, x.dim(1).Pin()}), {1, 0})), "intercepts");
}

Values LinearClassifier(const Call& c) {
  const Value labels = LabelsOf(c, "classlabels_ints");
  if (labels.count() == 2 && ListOf(c, "coefficients").count() == c[0].dim(-1))
    Unsupported("it has one row of coefficients for two classes");
  return Classified(c, LinearScores(c, labels.count()), labels);
}

Value TreeEnsembleRegressor(const Call& c) {
  const Value leaves = LeafWeights(c, Samples(c), "target", c.Int("n_targets"));
  const bool adds = c.Choice("aggregate_function", {"SUM", "AVERAGE"}) == "SUM";
  return Regressed(c, PlusList(c, Squeeze(adds ? Sum(leaves, {1}) : Mean(leaves, {1}), 1), "base_values"));
}

// With two classes, the leaves usually hold one number. It is the second's probability or its margin.
Values TreeEnsembleClassifier(const Call& c) {
  const Value labels = LabelsOf(c, "classlabels_int64s");
  const bool is_binary =
      labels.count() == 2 && std::ranges::all_of(c.Ints("class_ids"), [](int64_t id) { return id == 0; });
  const Value leaves = LeafWeights(c, Samples(c), "class", is_binary ? 1 : labels.count().Pin());
  const Value scores = PlusList(c, Squeeze(Sum(leaves, {1}), 1), "base_values");
  if (scores.dim(1) != leaves.dim(2)) Unsupported("it has more base_values than scores");
  if (!is_binary) return Classified(c, scores, labels);
  const bool is_probability = IsUntransformed(c) && std::ranges::none_of(c.Find("class_weights")->reals,
                                                                         [](float w) { return w < 0; });
  return Classified(c, Concat({is_probability ? 1 - scores : -scores, scores}, 1), labels);
}

constexpr std::string_view kLinearLimits = "Integer labels. post_transform is NONE, LOGISTIC or SOFTMAX";

// clang-format off
constexpr Operator kRows[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", ArrayFeatureExtractor, kAsGiven, kIndexed},
    {"ai.onnx.ml.Binarizer", [](const Call& c) { return Cast(c[0] > c.Real("threshold", 0), c[0].type()); }, kCommon, kStep},
    {"ai.onnx.ml.Imputer", Imputer, kGrowing, kStep},
    {"ai.onnx.ml.LinearClassifier", LinearClassifier, kAsGiven, kOther, kLinearLimits, Role::kTyped},
    {"ai.onnx.ml.LinearRegressor", [](const Call& c) { return Regressed(c, LinearScores(c, c.Int("targets", 1))); },
     kAsGiven, kOther, "post_transform as for LinearClassifier, and NONE for one target", Role::kTyped},
    {"ai.onnx.ml.Normalizer", Normalizer, kAsGiven, kOther, {}, Role::kTyped},
    {"ai.onnx.ml.Scaler", Scaler, kAsGiven, kOther, {}, Role::kTyped},
    {"ai.onnx.ml.TreeEnsembleClassifier", TreeEnsembleClassifier, kAsGiven, kStep,
     "As LinearClassifier, and no attribute that is a tensor", Role::kTyped},
    {"ai.onnx.ml.TreeEnsembleRegressor", TreeEnsembleRegressor, kAsGiven, kStep,
     "As LinearRegressor, and no attribute that is a tensor. SUM or AVERAGE", Role::kTyped},
};
// clang-format on

}  // namespace

Rows Classical() { return kRows; }

}  // namespace tosavk::onnx::operators
