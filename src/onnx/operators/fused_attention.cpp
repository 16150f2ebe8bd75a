// ONNX Runtime's attention operators, which also hold projections, rotary embeddings and caches.
#include "onnx/operators/attention.h"
#include "onnx/operators/norms.h"
#include "onnx/operators/products.h"
#include "onnx/precision.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

struct Heads {
  Value q, k, v;  // Each [B, H, S, D].
};

std::optional<double> ScaleOf(const Call& c) {
  const double scale = c.Real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

// A mask has ones for the keys that count. Or it has where each row's keys end, and then perhaps where they
// start.
Value AllowedKeys(Value mask, const Size& batch, const Size& keys) {
  if (mask.rank() == 2) return Unsqueeze(Unsqueeze(mask, 1), 1) > 0;
  if (mask.rank() == 3) return Unsqueeze(mask, 1) > 0;
  const bool has_starts = mask.rank() == 1 && mask.dim(0) != batch;
  if (mask.rank() != 1 || (has_starts && mask.dim(0) != 2 * batch))
    Unsupported("a mask of {} is not supported", mask.Describe());
  const Value key = Iota(mask.builder(), keys);
  const auto bound = [&](const Size& first) { return Along(Saturate(Slice(mask, 0, first, batch)), 0, 4); };
  return has_starts ? (key < bound(0)) & (key >= bound(batch)) : key < bound(0);
}

// The masks of Attention, QAttention and MultiHeadAttention. `past` of the keys come from a cache.
Attended AttendUnderMask(const Call& c, const Heads& heads, const Size& past, Value mask, Value bias) {
  const Size queries = heads.q.dim(2), keys = heads.k.dim(2);
  if (bias) bias = Widen(bias);
  if (mask) {
    const Value filter = c.b.Scalar(kFp32, c.Real("mask_filter_value", -10000));
    const Value penalty = Select(AllowedKeys(mask, heads.q.dim(0), keys), 0, filter);
    bias = bias ? bias + penalty : penalty;
  }
  if (c.Flag("unidirectional") && queries > 1)
    bias = Masked(bias, Iota(c.b, keys) <= Unsqueeze(Iota(c.b, queries), 1) + past);
  return Attend(heads.q, heads.k, heads.v, ScaleOf(c), 0, bias);
}

// `all` has the queries, keys and values side by side, and `past` the keys and values one after the other.
Values AttendToProjection(const Call& c, Value all, Value mask, Value past, Value bias) {
  Require(all.rank() == 3, "its input must have three axes");
  const Shape widths =
      c.Find("qkv_hidden_sizes") ? SizesOf(c.Ints("qkv_hidden_sizes")) : Shape(3, all.dim(2) / 3);
  Require(widths.size() == 3 && widths[0] + widths[1] + widths[2] == all.dim(2),
          "its weights do not hold queries, keys and values");
  const auto part = [&](const Size& start, const Size& width) {
    return SplitHeads(Slice(Factor(c, all), 2, start, width), c.Int("num_heads"));
  };
  Heads heads{part(0, widths[0]), part(widths[0], widths[1]), part(widths[0] + widths[1], widths[2])};
  if (past) {
    heads.k = Concat({Pick(Factor(c, past), 0, 0), heads.k}, 2);
    heads.v = Concat({Pick(Factor(c, past), 0, 1), heads.v}, 2);
  }
  const Value y = JoinHeads(AttendUnderMask(c, heads, past ? past.dim(3) : 0, mask, bias).y);
  return c.Wants(1) ? Values{y, Stack({heads.k, heads.v}, 0)} : Values{y};
}

Values ProjectedAttention(const Call& c) {
  const Value product = Multiply(c, c[0], c[1]);
  return AttendToProjection(c, c.Has(2) ? product + c[2] : product, c.Optional(3), c.Optional(4),
                            c.Optional(5));
}

Values QuantizedAttention(const Call& c) {
  const Value product =
      Multiply(c, Dequantize(c[0], c[3], c.Optional(6)), Dequantize(c[1], c[4], c.Optional(7)));
  return AttendToProjection(c, product + c[2], c.Optional(5), c.Optional(8), {});
}

// The three may come packed, as [B, S, H, 3, D], or the last two as [B, S, H, 2, D]. Keys and values that are
// already split into heads have had their bias.
Heads MultipleHeads(const Call& c) {
  Size offset = 0;
  const auto part = [&](Value x) {
    if (x.rank() == 4) return Factor(c, x);
    if (c.Has(3)) x = Cast(Widen(x) + Slice(c[3], 0, offset, x.dim(2)), x.type());
    offset += x.dim(2);
    return SplitHeads(Factor(c, x), c.Int("num_heads"));
  };
  const auto unpacked = [&](Value x, int64_t index) {
    return part(Reshape(Pick(x, 3, index), {x.dim(0), x.dim(1), x.dim(2) * x.dim(4)}));
  };
  if (c[0].rank() == 5) return {unpacked(c[0], 0), unpacked(c[0], 1), unpacked(c[0], 2)};
  if (c[1].rank() == 5) return {part(c[0]), unpacked(c[1], 0), unpacked(c[1], 1)};
  return {part(c[0]), part(c[1]), part(c[2])};
}

Values MultiHeadAttention(const Call& c) {
  Heads heads = MultipleHeads(c);
  if (c.Has(6)) {
    heads.k = Concat({Factor(c, c[6]), heads.k}, 2);
    heads.v = Concat({Factor(c, c[7]), heads.v}, 2);
  }
  const Attended attended =
      AttendUnderMask(c, heads, c.Has(6) ? c[6].dim(2) : 0, c.Optional(4), c.Optional(5));
  return {JoinHeads(attended.y), heads.k, heads.v, attended.scores};
}

// `positions` are [B, S], and the tables have a row for each position.
Value RotatedAt(Value x, Value positions, Value cos, Value sin, const Size& pairs, bool is_interleaved) {
  const auto rows = [&](Value table) {
    return Widen(Unsqueeze(Slice(Take(table, 0, Saturate(positions)), -1, 0, pairs), 1));
  };
  return Cast(Rotated(Widen(x), rows(cos), rows(sin), is_interleaved), x.type());
}

Value RotaryEmbedding(const Call& c) {
  const bool is_packed = c[0].rank() == 3;
  const int64_t given = c.Int("rotary_embedding_dim", 0);
  Require(c[2].dim(1) > 0, "its tables are empty");
  const Value x =
      is_packed ? SplitHeads(c[0], given > 0 ? c.Int("num_heads") : c[0].dim(2) / (2 * c[2].dim(1))) : c[0];
  // A single position is that of the first token.
  const Value positions =
      c[1].rank() < 2 ? Reshape(Saturate(c[1]), {1, 1}) + Iota(c.b, x.dim(2)) : Saturate(c[1]);
  const Value y =
      RotatedAt(x, positions, c[2], c[3], (given > 0 ? given : x.dim(3)) / 2, c.Flag("interleaved"));
  return is_packed ? JoinHeads(y) : y;
}

// Each row of the batch has a length of its own. Its new tokens are its last, unless it is shorter than they
// are: then they are a prompt that is padded on the right. A sliding cache holds only the latest
// tokens, so keys are counted from the first that it held before this step.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Call& c)
      : c_(c), heads_(Split(c)), slides_(c.Flag("sliding_window_cache")) {
    const Size batch = heads_.q.dim(0), tokens = heads_.q.dim(2), cached = c.Has(3) ? c[3].dim(2) : 0;
    if (heads_.k.dim(2) != tokens) Unsupported("its queries and its new keys differ in number");
    if (slides_ && c.Has(kBias)) Unsupported("attention_bias is not supported with sliding_window_cache");
    keys_ = slides_ ? cached + tokens : AtLeast(c.OneSize(6), cached);
    Require(keys_ >= tokens, "its total length is less than its number of new tokens");
    const Value length = Saturate(Reshape(c[5], {batch, 1})) + 1, before = Max(length - tokens, 0);
    const Value first = Evicted(before), last = length - 1 - first;
    last_ =
        Checked(last, IsInside(last, keys_) & (last < cached + tokens), "a length does not fit the cache");
    past_ = Max(last_ + 1 - tokens, 0);
    positions_ = before + Iota(c.b, tokens);
    leaving_ = Evicted(length) - first;
  }

  Values Run() const {
    const Value q = Prepared(heads_.q, kQueryGain, "q_norm_epsilon");
    const Value k = Present(3, Prepared(heads_.k, kKeyGain, "k_norm_epsilon")), v = Present(4, heads_.v);
    const Value sinks = c_.Has(kSink)                      ? c_[kSink]
                        : c_.Int("smooth_softmax", 0) == 1 ? c_.b.Scalar(kFp32, 0)
                                                           : Value();
    return {JoinHeads(Attend(q, k, v, ScaleOf(c_), c_.Real("softcap", 0), Bias(), sinks).y), Kept(k),
            Kept(v)};
  }

 private:
  static constexpr size_t kCos = 7, kSin = 8, kPositions = 9, kBias = 10, kSink = 11, kQueryGain = 14,
                          kKeyGain = 15;

  static Heads Split(const Call& c) {
    const int64_t heads = c.Int("num_heads"), shared = c.Int("kv_num_heads");
    const auto split = [&](size_t input, int64_t count) { return SplitHeads(Factor(c, c[input]), count); };
    if (c.Has(1)) return {split(0, heads), split(1, shared), split(2, shared)};
    const Value all = split(0, heads + 2 * shared);
    return {Slice(all, 1, 0, heads), Slice(all, 1, heads, shared), Slice(all, 1, heads + shared, shared)};
  }

  // How many tokens have left the cache of a row this long. A full one drops all but the last of its window.
  Value Evicted(Value length) const {
    if (!slides_) return c_.b.Scalar(kInt32, 0);
    const int64_t window = c_.Int("local_window_size");
    const Size room = c_[3].dim(2), at_once = room - window + 1;
    Require(window > 0 && at_once > 0, "its window does not fit its cache");
    return (Max(length - room, 0) + (at_once - 1)) / at_once * at_once;
  }

  Value Kept(Value all) const { return slides_ ? AtPlaces(all, leaving_ + Iota(c_.b, c_[3].dim(2))) : all; }

  // The tokens of each head at [B, count] places, which are held to those that there are.
  static Value AtPlaces(Value x, Value places) {
    const Size rows = x.dim(0) * x.dim(1), count = places.dim(1);
    places = Expand(Unsqueeze(Clamp(places, 0, x.dim(2) - 1), 1), {x.dim(0), x.dim(1), count});
    return Reshape(Gather(Reshape(x, {rows, x.dim(2), x.dim(3)}), Reshape(places, {rows, count})),
                   With(x.shape(), 2, count));
  }

  Value Prepared(Value x, size_t gain, std::string_view epsilon) const {
    if (c_.Has(gain)) {
      const double added = c_.Real(c_.Find(epsilon) ? epsilon : "qk_norm_epsilon", 1e-6);
      x = Cast(Widen(x) * InverseRms(Widen(x), {-1}, added) * c_[gain], x.type());
    }
    if (!c_.Flag("do_rotary")) return x;
    return RotatedAt(x, c_.Has(kPositions) ? c_[kPositions] : positions_, c_[kCos], c_[kSin], c_[kCos].dim(1),
                     c_.Flag("rotary_interleaved"));
  }

  // What the cache had of each row, then its new tokens, and then zeros.
  Value Present(size_t input, Value fresh) const {
    const Value places = Iota(c_.b, keys_) - past_, token = Unsqueeze(Unsqueeze(places, 1), 3);
    const Value added = Select(token < fresh.dim(2), AtPlaces(fresh, places), 0);
    if (!c_.Has(input)) return added;
    const Value old = Cast(c_[input], fresh.type());
    return Select(token < 0, Pad(old, 2, 0, keys_ - old.dim(2), 0), added);
  }

  Value Bias() const {
    const Value key = Iota(c_.b, keys_);
    const Value query = Along(past_, 0, 4) + Unsqueeze(Iota(c_.b, heads_.q.dim(2)), 1);
    const Value last = Along(last_, 0, 4);
    Value allowed = key <= (c_.Flag("causal", true) ? Min(query, last) : last);
    if (const int64_t window = c_.Int("local_window_size", -1); window >= 0)
      allowed = allowed & (query - key < window);
    if (!c_.Has(kBias)) return Masked({}, allowed);
    return Masked(Pad(Widen(c_[kBias]), -1, 0, keys_ - c_[kBias].dim(-1), 0), allowed);
  }

  const Call& c_;
  Heads heads_;
  bool slides_;
  Size keys_;
  Value last_, past_;  // [B, 1]: the position of each row's last key, and how many of them are cached.
  Value leaving_;      // [B, 1]: how many leave a sliding cache in this step.
  Value positions_;    // [B, S], from the start of the sequence.
};

// clang-format off
constexpr Operator kRows[] = {
    {"com.microsoft.Attention", ProjectedAttention, kAsGiven, kOther, "Without `do_rotary` or a shared cache", Role::kAttention, 5},
    {"com.microsoft.GroupQueryAttention", [](const Call& c) { return GroupQueryAttention(c).Run(); }, kAsGiven, kOther,
     "Without a quantized cache or `query_seqlens`", Role::kAttention, 10},
    {"com.microsoft.MultiHeadAttention", MultiHeadAttention, kAsGiven, kOther, "Without a shared cache", Role::kAttention, 5},
    {"com.microsoft.QAttention", QuantizedAttention, kAsGiven, kOther, "Without `do_rotary` or a shared cache", Role::kProduct},
    {"com.microsoft.RotaryEmbedding", RotaryEmbedding},
};
// clang-format on

}  // namespace

Rows FusedAttention() { return kRows; }

}  // namespace tosavk::onnx::operators
