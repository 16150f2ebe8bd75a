// Loss functions.
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

Value NegativeLogLikelihood(const Call& c, Value log_probabilities) {
  const Value labels = Saturate(c[1]);
  const Value is_ignored =
      c.Find("ignore_index") ? Equal(labels, c.Int("ignore_index")) : c.b.Scalar(kBool, 0);
  const Value classes = Positions(Select(is_ignored, 0, labels), c[0].dim(1));
  const Value given = c.Has(2) ? Take(c[2], 0, classes) : Fill(c.b, c[0].type(), labels.shape(), 1);
  const Value picked = Squeeze(TakeAlong(log_probabilities, 1, Unsqueeze(classes, 1)), 1);
  const Value losses = Select(is_ignored, 0, -picked * given);
  const std::string_view reduction = c.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [](Value x) { return Reshape(Sum(Reshape(x, {x.count()}), {0}), {}); };
  return reduction == "sum" ? total(losses) : total(losses) / total(Select(is_ignored, 0, given));
}

Values SoftmaxCrossEntropy(const Call& c) {
  const Value log_probabilities = LogSoftmax(c[0], 1);
  return {NegativeLogLikelihood(c, log_probabilities), log_probabilities};
}

// clang-format off
constexpr Operator kRows[] = {
    {"NegativeLogLikelihoodLoss", [](const Call& c) { return NegativeLogLikelihood(c, c[0]); }, kGrowing},
    {"SoftmaxCrossEntropyLoss", SoftmaxCrossEntropy, kGrowing},
};
// clang-format on

}  // namespace

Rows Losses() { return kRows; }

}  // namespace tosavk::onnx::operators
