// Attention whose past is one matrix for each head, which every token updates in turn. That state is FP32.
//
// A token decays the state S, and adds k u' to it. Under the delta rule u = rate (v - S' k), and else u = v.
// The token's result is S' q.
#include <cmath>

#include "onnx/algebra/interval.h"
#include "onnx/operators/iterate.h"
#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;

constexpr int64_t kChunk = 64;

// Each is [batch, tokens, heads, readers, width]. Only the queries have more than one reader.
struct Tokens {
  Value q, k, v;
  Value log_decay;  // For each head, or for each element of its key.
  Value rate;       // Nothing without the delta rule.
};

Value Transposed(Value x) { return MoveAxis(x, -1, -2); }

// Both ways give the last state, and the results as [batch, tokens, heads, readers, width].

// With `keeps_all`, the state after each token follows those. It is carried transposed, so that both sums
// run along its rows, in one kernel.
Values ByToken(const Tokens& all, Value initial, bool keeps_all) {
  const auto step = [&](Value token, const Values& before) {
    const auto now = [&](Value x) { return Take(x, 1, token); };
    const Value key = now(all.k), value = Transposed(now(all.v)), kept = before[0] * Exp(now(all.log_decay));
    const Value update = all.rate ? now(all.rate) * (value - Sum(kept * key, {3})) : value;
    const Value state = kept + key * update;
    const Value y = Squeeze(Sum(Unsqueeze(now(all.q), 3) * Unsqueeze(state, 2), {4}), 4);
    return keeps_all ? Values{state, y, Transposed(state)} : Values{state, y};
  };
  Values results = Iterate(initial.builder(), all.v.dim(1), {Transposed(initial)}, step);
  results[0] = Transposed(results[0]);
  for (Value& emitted : std::span(results).subspan(1)) emitted = MoveAxis(emitted, 0, 1);
  return results;
}

// The inverse of I + L, where L is what lies below the diagonal of `a`. Inverses of the blocks on the
// diagonal give those of blocks twice as large. A series in L would be shorter, but its terms cancel
// badly where keys are alike.
Value InvertUnitLower(Value a) {
  const int64_t size = a.dim(-1).Pin();
  const Value column = Iota(a.builder(), size), row = Unsqueeze(column, 1);
  const auto between_blocks = [&](int64_t block) {
    return Select((row > column) & Equal((row ^ column) / block, 1), a, 0);
  };
  Value inverse = Cast(Equal(row, column), kFp32) - between_blocks(1);
  for (int64_t block = 2; block < size; block *= 2)
    inverse = inverse - MatMul(MatMul(inverse, between_blocks(block)), inverse);
  return inverse;
}

// If a head decays as a whole, the tokens of a chunk are taken together in matrix products. Each sees the
// state before the chunk, and the updates of the tokens up to itself as attention does. The delta rule makes
// each update depend on those before it, which is a triangular system that does not depend on the state.
Values ByChunk(const Tokens& all, Value initial) {
  Builder& b = initial.builder();
  const Size batch = all.v.dim(0), tokens = all.v.dim(1);
  const Number most = IntervalOf(tokens).high;
  const int64_t size = most < kChunk ? most.ToSize().Pin() : kChunk;
  const Size chunks = most <= kChunk ? Size(1) : CeilDiv(tokens, size);
  // As [batch, chunks, heads, readers, size, width]. A token of zeros leaves the state as it is.
  const auto in_chunks = [&](Value x) {
    x = Pad(x, 1, 0, chunks * size - tokens, 0);
    return MoveAxis(Reshape(x, Join({{batch, chunks, size}, Part(x.shape(), 2)})), 2, 4);
  };
  const Value q = in_chunks(all.q), k = in_chunks(all.k), v = in_chunks(all.v);

  // The decay from token j to token i has a sum of its own, since a difference of running sums would lose
  // its digits after one strong decay. The bound keeps 0 * infinity out of it.
  const Value log_decay = Max(in_chunks(all.log_decay), -1e30);
  const Value j = Iota(b, size), i = Unsqueeze(j, 1);
  const Value between = MatMul(Select(i >= j, Transposed(log_decay), 0), Cast(i > j, kFp32));
  const Value decay = Select(i >= j, Exp(between), 0);
  const Value since_start = Exp(Slice(between, -1, 0, 1) + Slice(log_decay, -2, 0, 1));
  const Value keys_at_end = Transposed(k) * Slice(decay, -2, size - 1, 1);
  const Value scores = MatMul(q, Transposed(k)) * decay;
  const Value rate = all.rate ? in_chunks(all.rate) : Value();
  const Value solver =
      rate ? InvertUnitLower(rate * MatMul(k, Transposed(k)) * decay) * Transposed(rate) : Value();

  const auto step = [&](Value chunk, const Values& before) {
    const auto now = [&](Value x) { return Take(x, 1, chunk); };
    const auto recalled = [&](Value x) { return now(since_start) * MatMul(now(x), before[0]); };
    const Value updates = rate ? MatMul(now(solver), now(v) - recalled(k)) : now(v);
    const Value kept = before[0] * Slice(now(since_start), -2, size - 1, 1);
    return Values{kept + MatMul(now(keys_at_end), updates), recalled(q) + MatMul(now(scores), updates)};
  };
  const Values results = Iterate(b, chunks, {Unsqueeze(initial, 2)}, step);
  const Value y = Transpose(results[1], {1, 0, 4, 2, 3, 5});
  return {Squeeze(results[0], 2),
          Slice(Reshape(y, Join({{batch, chunks * size}, Part(y.shape(), 3)})), 1, 0, tokens)};
}

// [batch, tokens, heads * width] as [batch, tokens, heads, 1, width].
Value InHeads(Value x, int64_t heads) {
  Require(heads > 0 && x.rank() == 3, "it needs sequences and a number of heads");
  return Reshape(Widen(x), {x.dim(0), x.dim(1), heads, 1, x.dim(2) / heads});
}

Values LinearAttention(const Call& c) {
  const std::string_view rule = c.Choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const int64_t key_heads = c.Int("kv_num_heads"), given = c.Int("v_num_heads", 0);
  const int64_t heads = given == 0 ? key_heads : given;  // Of the state.
  const auto for_each_head = [&](Value x) { return Repeat(x, 2, heads / key_heads); };
  const Value v = InHeads(c[2], heads), k = for_each_head(InHeads(c[1], key_heads));
  const Value queries = for_each_head(InHeads(c[0], c.Int("q_num_heads")));
  const Size batch = v.dim(0), tokens = v.dim(1), width = k.dim(4), readers = queries.dim(2) / heads;
  const Tokens all{.q = Reshape(queries, {batch, tokens, heads, readers, width}),
                   .k = k,
                   .v = v,
                   .log_decay = rule.starts_with("gated") ? InHeads(c[4], heads)
                                                          : Fill(c.b, kFp32, {batch, tokens, 1, 1, 1}, 0),
                   .rate = rule.ends_with("delta") ? InHeads(c[5], c[5].dim(-1).Pin()) : Value()};

  const Shape shape{batch, heads, width, v.dim(4)};
  const Value initial = c.Has(3) ? Widen(c[3]) : Fill(c.b, kFp32, shape, 0);
  Values results;
  if (tokens == 0) {
    results = {initial, c.b.Empty(kFp32, {0}), c.b.Empty(kFp32, Join({{batch, 0}, Part(shape, 1)}))};
  } else if (AlwaysAtMost(tokens, 1) || !Same(all.log_decay.dim(4), 1) || c.Wants(2)) {
    results = ByToken(all, initial, c.Wants(2));
  } else {
    results = ByChunk(all, initial);
  }
  const double scale = c.Real("scale", 0) != 0 ? c.Real("scale", 0) : 1 / std::sqrt(width.Pin());
  const Value y = Reshape(results[1], {batch, tokens, heads * readers * v.dim(4)}) * scale;
  const DType held = c[c.Has(3) ? 3 : 0].type();
  return {Cast(y, c[0].type()), Cast(results[0], held), c.Wants(2) ? Cast(results[2], held) : Value()};
}

// clang-format off
constexpr Operator kRows[] = {
    {"LinearAttention", LinearAttention, Precision::kAsGiven, Flow::kOther, {}, Role::kRecurrence},
};
// clang-format on

}  // namespace

Rows LinearAttentions() { return kRows; }

}  // namespace tosavk::onnx::operators
