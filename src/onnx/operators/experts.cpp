#include "onnx/operators/experts.h"

#include "onnx/blocked.h"
#include "onnx/operators/grouped.h"
#include "onnx/precision.h"

namespace tosavk::onnx::operators {
namespace {

Value Activated(const Call& c, Value x) {
  const std::string_view name = c.Choice("activation_type", {"relu", "gelu", "silu", "identity", "swiglu"});
  if (name == "relu") return Max(x, 0);
  if (name == "gelu") return Gelu(x, /*by_tanh=*/true);
  if (name == "silu") return x * Sigmoid(x);
  if (name == "identity") return x;
  if (c.Int("swiglu_fusion", 0) != 1)
    Unsupported("its gates are not interleaved, as swiglu_fusion=1 has them");
  Require(x.dim(2) % 2 == 0, "its gates are not in pairs");
  Value gate = Slice(x, 2, 0, x.dim(2) / 2, 2), up = Slice(x, 2, 1, x.dim(2) / 2, 2);
  if (c.Find("swiglu_limit")) {
    const double limit = c.Real("swiglu_limit", 0);
    gate = Min(gate, limit);
    up = Clamp(up, -limit, limit);
  }
  return gate * Sigmoid(gate * c.Real("activation_alpha", 1)) * (up + c.Real("activation_beta", 0));
}

// `shares` has one for each token and expert, of which those of the chosen experts count.
Value Mix(const Call& c, Grouped up, Grouped down, Value shares, bool normalizes) {
  const Value logits = c[1];
  const int64_t k = c.Int("k", 1);
  Require(logits.rank() == 2 && shares.shape() == logits.shape() && k > 0 && k <= logits.dim(1) &&
              up.matrices.dim(0) == logits.dim(1) && down.matrices.dim(0) == logits.dim(1),
          "its routing does not fit its experts");
  up.choices = down.choices = FirstPositions(logits, k, /*descending=*/true);
  shares = TakeAlong(shares, 1, up.choices);
  if (normalizes) shares = shares / Sum(shares, {1});
  const Value x = Reshape(Factor(c, c[0]), {logits.dim(0), c[0].dim(-1)});
  const Value hidden = Cast(Activated(c, Widen(MultiplyEach(x, up))), x.type());
  return Reshape(MultiplyAndMix(hidden, down, shares), c[0].shape());
}

// A scale is for a block, or for a whole row.
Value Dequantized(const Call& c, Value bytes, Value scales, Value zeros) {
  const int64_t bits = c.Int("expert_weight_bits", 4);
  Require(bytes.rank() == 3 && scales.rank() >= 2 && scales.count() > 0,
          "its weights are not those of experts");
  if (zeros && zeros.rank() == 2 && bits != 8) Unsupported("the zero points of several rows share a byte");
  const Size rows = bytes.dim(0) * bytes.dim(1), blocks = scales.rank() == 3 ? scales.dim(2) : 1;
  const Value matrix =
      RowsFromBlocks(c, Reshape(bytes, {rows, blocks, bytes.dim(2) / blocks}), scales, zeros, bits);
  return Reshape(matrix, With(bytes.shape(), 2, matrix.dim(1)));
}

}  // namespace

Value Mixture(const Call& c) {
  return Mix(c, {Factor(c, c[2]), c.Optional(3)}, {Factor(c, c[4]), c.Optional(5)}, Softmax(Widen(c[1]), -1),
             c.Flag("normalize_routing_weights"));
}

Value QuantizedMixture(const Call& c) {
  constexpr size_t kUpZeros = 11, kDownZeros = 12, kShares = 14;
  return Mix(c, {Dequantized(c, c[2], c[3], c.Optional(kUpZeros)), c.Optional(4)},
             {Dequantized(c, c[5], c[6], c.Optional(kDownZeros)), c.Optional(7)},
             c.Has(kShares) ? Widen(c[kShares]) : Softmax(Widen(c[1]), -1),
             !c.Has(kShares) || c.Flag("normalize_routing_weights"));
}

}  // namespace tosavk::onnx::operators
