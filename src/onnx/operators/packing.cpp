// Small codes, packed densely into bytes or words. Both ways go by single bits, so a code may span two words.
#include <bit>

#include "base/arithmetic.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;

// Each group of codes is the digits of one number, which takes `width` bits.
struct Grouping {
  explicit Grouping(const Call& c) {
    const int64_t bits = c.Int("bits", 0);
    Require(bits >= 0 && bits <= 8, "a code has from 1 to 8 bits");
    radix = bits > 0 ? 1 << bits : c.Int("radix");
    size = bits > 0 ? 1 : c.Int("group_size");
    Require(radix >= 2 && radix <= 256 && size > 0 && size < 64, "its radix or its groups are out of range");
    uint64_t range = 1;
    for (int64_t i = 0; i < size; ++i) range = SaturatingMul<uint64_t>(places.emplace_back(range), radix);
    Require(range <= INT64_MAX, "a group does not fit int64");
    width = std::bit_width(range - 1);
  }

  Value Places(Builder& b) const { return b.List(SizesOf(places)); }

  int64_t radix, size, width;
  Integers places;  // What each digit counts for.
};

// The last axis, cut or padded with zeros to `rows` rows of `length`.
Value InRows(Value x, const Size& rows, const Size& length) {
  return Reshape(Pad(x, -1, 0, rows * length - x.dim(-1), 0),
                 Join({Part(x.shape(), 0, x.rank() - 1), {rows, length}}));
}

Value Flattened(Value rows) {
  return Reshape(rows, Join({Part(rows.shape(), 0, rows.rank() - 2), {rows.dim(-2) * rows.dim(-1)}}));
}

// The bits of int64 of one width, as `count` of another.
Value Regrouped(Value x, int64_t from, int64_t to, const Size& count) {
  const auto places = [&](int64_t width) { return Cast(Iota(x.builder(), width), kInt64); };
  const Value bits = Flattened(Apply(Op::kLogicalRightShift, Unsqueeze(x, -1), places(from)) & 1);
  return Squeeze(Sum(Apply(Op::kLogicalLeftShift, InRows(bits, count, to), places(to)), {-1}), -1);
}

Value Pack(const Call& c) {
  const Grouping grouping(c);
  const int64_t axis = c.Int("axis", -1);
  const DType type = c.Type("output_type", kUint8);
  Require(type == kUint8 || type == kUint32, "it packs into uint8 or uint32");
  const Value codes = Cast(MoveAxis(c[0], axis, -1), kInt64);
  const Size groups = CeilDiv(codes.dim(-1), grouping.size);
  const Value numbers = Squeeze(Sum(InRows(codes, groups, grouping.size) * grouping.Places(c.b), {-1}), -1);
  const Size words = CeilDiv(groups * grouping.width, StorageBits(type));
  return MoveAxis(Cast(Regrouped(numbers, grouping.width, StorageBits(type), words), type), -1, axis);
}

Value Unpack(const Call& c) {
  const Grouping grouping(c);
  const int64_t axis = c.Int("axis", -1);
  const Size count = c.OneSize(1);
  Require(c[0].type() == kUint8 || c[0].type() == kUint32, "it unpacks uint8 or uint32");
  const Value words = Cast(MoveAxis(c[0], axis, -1), kInt64);
  const Value numbers =
      Regrouped(words, StorageBits(c[0].type()), grouping.width, CeilDiv(count, grouping.size));
  const Value digits =
      Remainder(Unsqueeze(numbers, -1) / grouping.Places(c.b), c.b.Scalar(kInt64, grouping.radix));
  return MoveAxis(Cast(Slice(Flattened(digits), -1, 0, count), kUint8), -1, axis);
}

// clang-format off
constexpr Operator kRows[] = {
    {"Pack", Pack},
    {"Unpack", Unpack},
};
// clang-format on

}  // namespace

Rows Packing() { return kRows; }

}  // namespace tosavk::onnx::operators
