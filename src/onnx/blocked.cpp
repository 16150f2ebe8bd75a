#include "onnx/blocked.h"

#include "onnx/precision.h"

namespace tosavk::onnx {
namespace {

using enum DType;

// Signed nibbles are stored with this added, and it is MatMulNBits' zero point for them.
constexpr int kNibbleZero = 8;

// Each byte of the last axis as two int8 from 0 to 15, the low one first.
Value Nibbles(Value bytes) {
  const Value pairs = Reshape(Reinterpret(bytes, kInt8), {bytes.count(), 1});
  const Value both = Concat({pairs & 15, Apply(Op::kLogicalRightShift, pairs, 4)}, 1);
  return Reshape(both, With(bytes.shape(), bytes.rank() - 1, 2 * bytes.dim(-1)));
}

// `codes` are [rows, blocks, block], and the others [rows, blocks] or a scalar. Gives [rows, terms].
Value FromBlocks(Value codes, Value scales, Value zeros, DType type) {
  const auto per_block = [&](Value x) { return x.rank() == 0 ? Cast(x, type) : Unsqueeze(Cast(x, type), 2); };
  const Value weights = (Cast(codes, type) - per_block(zeros)) * per_block(scales);
  return Reshape(weights, {codes.dim(0), codes.dim(1) * codes.dim(2)});
}

// A 4-bit matrix as [rows, terms / 2] bytes, where the terms run along `axis`.
Value Packed(Value codes, int64_t axis) {
  const int64_t rows = codes.dim(1 - axis).Pin(), terms = codes.dim(axis).Pin();
  const int offset = codes.type() == kInt4 ? kNibbleZero : 0;
  const std::span<const std::byte> from = codes.state().data.bytes;
  const auto pack = [&] {
    std::vector<std::byte> bytes(rows * terms / 2);
    for (int64_t i = 0; i < rows * terms; ++i) {
      const int64_t to = axis == 1 ? i : i % rows * terms + i / rows;
      bytes[to / 2] |=
          static_cast<std::byte>(((std::to_integer<int>(from[i]) + offset) & 15) << (to % 2 * 4));
    }
    return bytes;
  };
  Builder& b = codes.builder();
  const std::string key = Format("nibbles {} {} {}", axis, rows, offset);
  return b.Known(kInt8, {rows, terms / 2}, b.cache().Convert(from, key, pack));
}

}  // namespace

Value MatMulWithBlocks(const Call& c) {
  const int64_t k = c.Int("K"), n = c.Int("N"), bits = c.Int("bits", 4), block = c.Int("block_size");
  if (bits != 4 && bits != 8) Unsupported("it has codes of {} bits, not 4 or 8", bits);
  if (c.Has(4)) Unsupported("g_idx is not supported");
  Require(k > 0 && n > 0 && block > 0 && block % 2 == 0 && std::max({k, n, block}) <= INT32_MAX &&
              c[1].type() == kUint8 && IsFloat(c[2].type()),
          "its sizes or types are not those of blocks");
  const int64_t blocks = (k + block - 1) / block;
  const Value x = Factor(c, c[0]), bytes = Reshape(c[1], {n, blocks, block * bits / 8});

  // Bytes become signed, which lowers them by this.
  const Number lowered = bits == 8 ? 128 : 0;
  Value zeros = c.b.Scalar(kFp32, bits == 8 ? 0 : kNibbleZero);
  if (c.Has(3) && IsFloat(c[3].type())) {
    zeros = Widen(Reshape(c[3], {n, blocks})) - lowered;
  } else if (c.Has(3)) {
    Require(c[3].type() == kUint8, "its zero points are neither bytes nor floats");
    zeros = bits == 8 ? ToSigned(Reshape(c[3], {n, blocks}))
                      : Slice(Nibbles(Reshape(c[3], {n, (blocks + 1) / 2})), 1, 0, blocks);
  }
  const Value weights = FromBlocks(bits == 8 ? ToSigned(bytes) : Nibbles(bytes),
                                   Reshape(Factor(c, c[2]), {n, blocks}), zeros, x.type());
  const Value sum = MatMul(x, Transpose(Slice(weights, 1, 0, k), {1, 0}));
  return Cast(c.Has(5) ? sum + c[5] : sum, x.type());
}

Value DequantizeNibbles(const Call& c) {
  const Value codes = c[0];
  const int64_t block = c.Int("block_size", 0);
  if (block <= 0 || block % 2 != 0 || !codes.known() || codes.rank() != 2 || codes.count() == 0 ||
      !IsInteger(codes.type()) || StorageBits(codes.type()) != 4)
    return {};
  const int64_t axis = codes.Axis(c.Int("axis", 1));
  const Size rows = codes.dim(1 - axis), blocks = codes.dim(axis) / block;
  if (codes.dim(axis) % block != 0 || c[1].shape() != With(codes.shape(), axis, blocks)) return {};
  Require(!c.Has(2) || c[2].shape() == c[1].shape(), "its zero points do not fit its scales");

  const auto by_rows = [&](Value x) { return axis == 1 ? x : Transpose(x, {1, 0}); };
  const Number offset = codes.type() == kInt4 ? kNibbleZero : 0;
  const Value zeros =
      c.Has(2) ? by_rows(Cast(Cast(c[2], kInt32) + offset, kInt8)) : c.b.Scalar(kFp32, offset);
  const Value nibbles = Reshape(Nibbles(Packed(codes, axis)), {rows, blocks, block});
  return Cast(by_rows(FromBlocks(nibbles, by_rows(c[1]), zeros, kFp32)), c.Type("output_dtype", c[1].type()));
}

}  // namespace tosavk::onnx
