// Attention whose past is one matrix for each head, which every token updates in turn. That state is FP32.
#include <cmath>

#include "onnx/operators/iterate.h"
#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;

// [B, T, H * D] as [B, T, H, D].
Value InHeads(Value x, int64_t heads) {
  Require(heads > 0 && x.rank() == 3, "it needs sequences and a number of heads");
  return Reshape(Widen(x), {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

Values LinearAttention(const Call& c) {
  const std::string_view rule = c.Choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const int64_t key_heads = c.Int("kv_num_heads"), given = c.Int("v_num_heads", 0);
  const int64_t heads = given == 0 ? key_heads : given;  // Of the state.
  const auto for_each_head = [&](Value x) { return Repeat(x, 2, heads / key_heads); };
  const Value v = InHeads(c[2], heads), k = for_each_head(InHeads(c[1], key_heads));
  const Value all_queries = for_each_head(InHeads(c[0], c.Int("q_num_heads")));
  const Size batch = v.dim(0), tokens = v.dim(1), width = k.dim(3), readers = all_queries.dim(2) / heads;
  const Value q = Reshape(all_queries, {batch, tokens, heads, readers, width, 1});
  const Value decay = rule.starts_with("gated") ? Exp(InHeads(c[4], heads)) : Value();
  const Value rate = rule.ends_with("delta") ? Unsqueeze(Widen(c[5]), 3) : Value();

  const auto step = [&](Value token, const Values& before) {
    const auto now = [&](Value x) { return Take(x, 1, token); };
    const Value key = Unsqueeze(now(k), 3), kept = decay ? before[0] * Unsqueeze(now(decay), 3) : before[0];
    const Value update = rate ? now(rate) * (now(v) - Squeeze(Sum(kept * key, {2}), 2)) : now(v);
    const Value state = kept + key * Unsqueeze(update, 2), y = Sum(now(q) * Unsqueeze(state, 2), {3});
    return c.Wants(2) ? Values{state, y, state} : Values{state, y};
  };
  const Shape shape{batch, heads, width, v.dim(3)};
  const Value initial = c.Has(3) ? Widen(c[3]) : Fill(c.b, kFp32, shape, 0);
  const Values results =
      tokens == 0 ? Values{initial, c.b.Empty(kFp32, {0, batch}), c.b.Empty(kFp32, Join({{0}, shape}))}
                  : Iterate(c.b, tokens, {initial}, step);
  const double scale = c.Real("scale", 0) != 0 ? c.Real("scale", 0) : 1 / std::sqrt(width.Pin());
  const Value y = Reshape(MoveAxis(results[1], 0, 1), {batch, tokens, heads * readers * v.dim(3)}) * scale;
  const DType held = c[c.Has(3) ? 3 : 0].type();
  return {Cast(y, c[0].type()), Cast(results[0], held),
          c.Wants(2) ? Cast(MoveAxis(results[2], 0, 1), held) : Value()};
}

// clang-format off
constexpr Operator kRows[] = {
    {"LinearAttention", LinearAttention, Precision::kAsGiven, Flow::kOther, {}, Role::kTyped},
};
// clang-format on

}  // namespace

Rows LinearAttentions() { return kRows; }

}  // namespace tosavk::onnx::operators
