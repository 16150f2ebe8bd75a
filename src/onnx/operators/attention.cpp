// Attention, and rotary position embeddings.
#include "onnx/operators/attention.h"

#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// What is added to the scores: the node's mask, and -inf for each key that a query may not see. Nothing if
// there is neither.
Value Bias(const Call& c, const Size& queries, const Size& keys, const Size& past) {
  Value bias;
  const auto allow = [&](Value allowed) { bias = Masked(bias, allowed); };
  if (c.Has(3)) {
    const Value mask = Lift(c[3], 1);
    // Since opset 24 a short mask is padded, so one of a single key could mean either.
    if (mask.dim(-1) == 1 && keys > 1 && c.opset >= 24)
      Unsupported("a mask of one key could be padded or broadcast");
    const Size missing = mask.dim(-1) == 1 ? 0 : keys - mask.dim(-1);
    if (mask.type() == kBool) {
      allow(Pad(mask, -1, 0, missing, 0));
    } else {
      bias = Pad(Cast(mask, kFp32), -1, 0, missing, -kInfinity);
    }
  }
  const Value key = Iota(c.b, keys), lengths = c.Has(6) ? Along(Lengths(c[6], keys), 0, 4) : Value();
  const Value query =
      Unsqueeze(Iota(c.b, queries), 1) + (lengths ? lengths - queries : c.b.Scalar(kInt32, past));
  if (c.Flag("is_causal")) allow(key <= query);
  if (const int64_t left = c.Int("left_window_size", -1); left >= 0) allow(query - key <= left);
  if (const int64_t right = c.Int("right_window_size", -1); right >= 0) allow(key - query <= right);
  if (lengths) allow(key < lengths);
  return bias;
}

// A query that sees no key gets zeros. That is decided from the scores' own maximum, so it costs no pass.
Value MaskedSoftmax(Value scores) {
  const Value weights = Exp(scores - Max(Reduce(Op::kMaximum, scores, {-1}), -Largest(kFp32)));
  // The greatest weight is 1 unless all are 0.
  return weights * Reciprocal(Max(Sum(weights, {-1}), 0.5));
}

// No sink is -inf, so here too a query that sees no key gets zeros.
Value SoftmaxWithSinks(Value scores, Value sinks) {
  sinks = Along(Max(Widen(sinks), -Largest(kFp32)), 1, 4);
  const Value peak = Max(Reduce(Op::kMaximum, scores, {-1}), sinks), weights = Exp(scores - peak);
  return weights * Reciprocal(Sum(weights, {-1}) + Exp(sinks - peak));
}

std::optional<double> ScaleOf(const Call& c) {
  return c.Find("scale") ? std::optional(c.Real("scale", 0)) : std::nullopt;
}

// [B, H, queries, K] by [B, fewer heads, K, N]. The queries that share a head are rows of one product.
Value ByHeads(Value x, Value shared) {
  Require(x.rank() == 4 && shared.rank() == 4 && shared.dim(1) > 0 && x.dim(1) % shared.dim(1) == 0,
          "its queries, keys and values do not fit together");
  const Value grouped = Reshape(x, {x.dim(0), shared.dim(1), x.dim(1) / shared.dim(1) * x.dim(2), x.dim(3)});
  return Reshape(MatMul(grouped, shared), With(x.shape(), 3, shared.dim(3)));
}

Value Scores(Value q, Value k, std::optional<double> scale) {
  return ByHeads(q, MoveAxis(k, 2, 3)) * (scale ? *scale : 1 / std::sqrt(q.dim(3).Pin()));
}

Value Weighted(Value weights, Value v) { return ByHeads(Cast(weights, v.type()), v); }

Values ScaledDotProduct(const Call& c) {
  Value q = Factor(c, c[0]), k = Factor(c, c[1]), v = Factor(c, c[2]);
  const bool is_packed = q.rank() == 3;
  if (is_packed) {
    q = SplitHeads(q, c.Int("q_num_heads"));
    k = SplitHeads(k, c.Int("kv_num_heads"));
    v = SplitHeads(v, c.Int("kv_num_heads"));
  }
  if (c.Has(4)) k = Concat({Factor(c, c[4]), k}, 2);
  if (c.Has(5)) v = Concat({Factor(c, c[5]), v}, 2);
  const auto [y, raw, capped, scores, weights] = Attend(
      q, k, v, ScaleOf(c), c.Real("softcap", 0), Bias(c, q.dim(2), k.dim(2), c.Has(4) ? c[4].dim(2) : 0));
  return {is_packed ? JoinHeads(y) : y, k, v,
          Values{Cast(raw, q.type()), capped, scores, weights}.at(c.Int("qk_matmul_output_mode", 0))};
}

Value AttentionWithSinks(const Call& c) {
  const Value bias = Bias(c, c[0].dim(2), c[1].dim(2), 0);
  return Attend(Factor(c, c[0]), Factor(c, c[1]), Factor(c, c[2]), ScaleOf(c), 0, bias, c[4]).y;
}

Value FlexAttention(const Call& c) {
  const auto modified = [&](std::string_view graph, Value x) {
    return c.Find(graph) ? Widen(c.Run(graph, {x}).at(0)) : x;
  };
  const Value q = Factor(c, c[0]), v = Factor(c, c[2]);
  const Value weights = Softmax(modified("score_mod", Scores(q, Factor(c, c[1]), ScaleOf(c))), -1);
  return Cast(Weighted(modified("prob_mod", weights), v), q.type());
}

Value RotaryEmbedding(const Call& c) {
  const bool is_packed = c[0].rank() == 3;
  const Value x = is_packed ? SplitHeads(c[0], c.Int("num_heads")) : c[0];
  const int64_t given = c.Int("rotary_embedding_dim", 0);
  const Size half = (given == 0 ? x.dim(3) : given) / 2;
  const auto table = [&](size_t input) {
    return Unsqueeze(
        Slice(c.Has(3) ? Take(c[input], 0, Positions(c[3], c[input].dim(0))) : c[input], -1, 0, half), 1);
  };
  const Value y = Rotated(x, table(1), table(2), c.Flag("interleaved"));
  return is_packed ? JoinHeads(y) : y;
}

// clang-format off
constexpr Operator kRows[] = {
    {"Attention", ScaledDotProduct, kAsGiven, kOther, "Softmax is in FP32, whatever `softmax_precision` says", Role::kAttention, 3},
    {"RotaryEmbedding", RotaryEmbedding, kRounded},
    {"ai.onnx.preview.FlexAttention", FlexAttention, kAsGiven, kOther, "Softmax is in FP32, whatever `softmax_precision` says", Role::kProduct},
    {"tosavk.AttentionWithSinks", AttentionWithSinks, kAsGiven, kOther, "What `tosavk.llm` makes of attention that has a sink for each head", Role::kAttention, 3},
};
// clang-format on

}  // namespace

Value SplitHeads(Value x, const Size& heads) {
  Require(heads > 0, "it needs a number of heads");
  return Transpose(Reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

Value JoinHeads(Value x) {
  return Reshape(Transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Value Masked(Value bias, Value allowed) {
  return Select(allowed, bias ? bias : allowed.builder().Scalar(kFp32, 0), -kInfinity);
}

Attended Attend(Value q, Value k, Value v, std::optional<double> scale, double cap, Value bias, Value sinks) {
  const Value raw = Scores(q, k, scale);
  const Value capped = cap > 0 ? Tanh(raw * (1 / cap)) * cap : raw, scores = bias ? capped + bias : capped;
  const Value weights = sinks  ? SoftmaxWithSinks(scores, sinks)
                        : bias ? MaskedSoftmax(scores)
                               : Softmax(scores, -1);
  return {Cast(Weighted(weights, v), q.type()), raw, capped, scores, weights};
}

Value Rotated(Value x, Value cos, Value sin, bool is_interleaved) {
  const Size half = cos.dim(-1), width = 2 * half;
  const Value first = Slice(x, 3, 0, half, is_interleaved ? 2 : 1);
  const Value second = is_interleaved ? Slice(x, 3, 1, half, 2) : Slice(x, 3, half, half);
  const Value turned =
      Stack({first * cos - second * sin, first * sin + second * cos}, is_interleaved ? 4 : 3);
  return Concat({Reshape(turned, With(x.shape(), 3, width)), Slice(x, 3, width, x.dim(3) - width)}, 3);
}

Rows Attention() { return kRows; }

}  // namespace tosavk::onnx::operators
