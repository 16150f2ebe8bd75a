#include "onnx/blocked.h"

#include "onnx/precision.h"
#include "tosa/blocks.h"

namespace tosavk::onnx {
namespace {

using enum DType;
using tosa::kNibbleZero;  // It is also MatMulNBits' zero point.

// Each byte of the last axis as two int8 from 0 to 15, the low one first.
Value Nibbles(Value bytes) {
  const Value pairs = Reshape(Reinterpret(bytes, kInt8), {bytes.count(), 1});
  const Value both = Concat({pairs & 15, Apply(Op::kLogicalRightShift, pairs, 4)}, 1);
  return Reshape(both, With(bytes.shape(), bytes.rank() - 1, 2 * bytes.dim(-1)));
}

// Each byte of the last axis as its fields of `bits` bits, the lowest first, each moved to bit 4.
Value HighBits(Value bytes, int64_t bits) {
  const Value column = Reshape(Reinterpret(bytes, kInt8), {bytes.count(), 1});
  Values fields;
  for (int64_t at = 0; at < 8; at += bits) {
    const Op shift = at < 4 ? Op::kLogicalLeftShift : Op::kLogicalRightShift;
    fields.push_back((at == 4 ? column : Apply(shift, column, std::abs(4 - at))) & (((1 << bits) - 1) << 4));
  }
  return Reshape(Concat(fields, 1), With(bytes.shape(), bytes.rank() - 1, bytes.dim(-1) * 8 / bits));
}

// Applies `op` to each run of a matrix's elements and the one number of `per_run` that is for it.
Value ApplyByRuns(Op op, Value x, Value per_run) {
  Require(x.dim(1) % per_run.dim(1) == 0, "its blocks do not divide its rows");
  const Value runs = Reshape(x, {per_run.count(), x.dim(1) / per_run.dim(1)});
  return Reshape(Apply(op, runs, Reshape(per_run, {per_run.count(), 1})), x.shape());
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

Value RowsFromBlocks(const Call& c, Value bytes, Value scales, Value zeros, int64_t bits) {
  if (bits != 4 && bits != 8) Unsupported("it has codes of {} bits, not 4 or 8", bits);
  Require(bytes.type() == kUint8 && IsFloat(scales.type()), "its types are not those of blocks");
  const Size n = bytes.dim(0), blocks = bytes.dim(1);
  // Bytes become signed, which lowers them by this.
  const Number lowered = bits == 8 ? 128 : 0;
  if (!zeros) {
    zeros = c.b.Scalar(kFp32, bits == 8 ? 0 : kNibbleZero);
  } else if (IsFloat(zeros.type())) {
    zeros = Widen(Reshape(zeros, {n, blocks})) - lowered;
  } else {
    Require(zeros.type() == kUint8, "its zero points are neither bytes nor floats");
    zeros = bits == 8 ? ToSigned(Reshape(zeros, {n, blocks}))
                      : Slice(Nibbles(Reshape(zeros, {n, (blocks + 1) / 2})), 1, 0, blocks);
  }
  return FromBlocks(bits == 8 ? ToSigned(bytes) : Nibbles(bytes), Reshape(Factor(c, scales), {n, blocks}),
                    zeros, Factor(c, c[0]).type());
}

Value MatMulWithBlocks(const Call& c) {
  const int64_t k = c.Int("K"), n = c.Int("N"), block = c.Int("block_size");
  Require(k > 0 && n > 0 && block > 0 && block % 2 == 0 && std::max({k, n, block}) <= INT32_MAX,
          "its sizes are not those of blocks");
  const int64_t blocks = (k + block - 1) / block;
  const Value x = Factor(c, c[0]), bytes = Reshape(c[1], {n, blocks, c[1].count() / (n * blocks)});
  const Value weights = RowsFromBlocks(c, bytes, c[2], c.Optional(3), c.Int("bits", 4));
  Require(weights.dim(1) == blocks * block, "its codes do not fill its blocks");
  const Value sum = MatMul(x, Transpose(Slice(weights, 1, 0, k), {1, 0}));
  return Cast(c.Has(5) ? sum + c[5] : sum, x.type());
}

Value MatMulWithCodebook(const Call& c) {
  // What each code stands for, in bitsandbytes' FP4 and NF4.
  constexpr double kFp4[] = {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25};
  constexpr double kNf4[] = {-1,          -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343,
                             -0.09105004, 0,          0.0795803,   0.1609302,  0.2461123,   0.33791524,
                             0.44070983,  0.562617,   0.72295684,  1};
  const int64_t k = c.Int("K"), n = c.Int("N"), block = c.Int("block_size"), kind = c.Int("quant_type");
  Require(k > 0 && n > 0 && block > 0 && (kind == 0 || kind == 1) && c[1].type() == kUint8,
          "its sizes or types are not those of blocks");
  const Value x = Factor(c, c[0]), book = c.b.Generate(x.type(), {16}, [&](int64_t code) {
    return kind == 1 ? kNf4[code] : code < 8 ? kFp4[code] : -kFp4[code - 8];
  });
  // The high nibble comes first, and blocks run on from row to row.
  const Size blocks = CeilDiv(n * k, block);
  const Value bytes = Cast(Reinterpret(Reshape(c[1], {c[1].count(), 1}), kInt8), kInt32);
  const Value whole = Pad(bytes, 0, 0, blocks * block / 2 - bytes.count(), 0);
  const Value codes = Apply(Op::kLogicalRightShift, whole, c.b.List({4, 0}, kInt32)) & 15;
  const Value scaled = Reshape(Take(book, 0, codes), {blocks, block}) * Reshape(Factor(c, c[2]), {blocks, 1});
  const Value weights = Slice(Reshape(scaled, {scaled.count()}), 0, 0, n * k);
  return Cast(MatMul(x, Transpose(Reshape(weights, {n, k}), {1, 0})), x.type());
}

// Only what is gathered is dequantized.
Value GatherFromBlocks(const Call& c) {
  const Value data = c[0];
  const int64_t axis = data.Axis(c.Int("gather_axis", 0)), blocked = data.Axis(c.Int("quantize_axis", 1));
  const int64_t block = c.Int("block_size", 128), bits = data.type() == kUint8 ? c.Int("bits", 4) : 4;
  if (!IsInteger(data.type()) || StorageBits(data.type()) > 8 || (bits != 4 && bits != 8))
    Unsupported("its codes are not integers of 4 or 8 bits");
  const bool is_packed = data.type() == kUint8 && bits == 4;
  Require(block > 0 && c[2].rank() == data.rank() && !(is_packed && axis == data.rank() - 1),
          "its blocks do not fit its data");
  const Value given = Saturate(c[1]), wrapped = Select(given < 0, given + data.dim(axis), given);
  const Value is_inside = IsInside(wrapped, data.dim(axis)), positions = Select(is_inside, wrapped, 0);
  const auto taken = [&](Value x, Value at, bool unpacks) {
    return unpacks ? Nibbles(Take(x, axis, at)) : Take(x, axis, at);
  };

  const bool packs = StorageBits(data.type()) == 4 && data.known() && data.rank() == 2 && axis == 0 &&
                     data.count() > 0 && data.dim(1) % 2 == 0;
  Value codes = Cast(taken(packs ? Packed(data, 1) : data, positions, is_packed || packs), kFp32);
  if (packs && data.type() == kInt4) codes = codes - kNibbleZero;
  const auto per_code = [&](Value x, bool unpacks) {
    x = Cast(taken(x, axis == blocked ? positions / block : positions, unpacks), kFp32);
    if (unpacks) x = Slice(x, -1, 0, c[2].dim(-1));
    const int64_t at = blocked < axis ? blocked : blocked + positions.rank() - 1;
    return axis == blocked ? x : Slice(Repeat(x, at, block), at, 0, codes.dim(at));
  };
  const Value zeros =
      c.Has(3) ? per_code(c[3], is_packed) : c.b.Scalar(kFp32, data.type() == kUint8 ? 1 << (bits - 1) : 0);
  const Value counts = Reshape(is_inside, Join({positions.shape(), Shape(data.rank() - axis - 1, 1)}));
  return Cast(Select(counts, (codes - zeros) * per_code(c[2], false), 0), c.floats);
}

Value DequantizeRows(const Call& c) {
  const bool is_packed = c[0].type() == kUint8;
  Require(c[0].rank() >= 2 && c[0].count() > 0 && (is_packed || !c.Has(4)), "its codes are not a matrix");
  const auto operand = [&](size_t input, DType type) {
    const Value x = c[input];
    Require(x.type() == type && x.rank() == c[0].rank() && x.count() > 0 &&
                x.shape() == With(c[0].shape(), x.rank() - 1, x.dim(-1)),
            "its sizes or types are not those of blocks");
    // The host would fold the small ones, and then weights of different sizes could not be joined.
    return c.b.Emit(Op::kIdentity, type, {Reshape(x, {x.count() / x.dim(-1), x.dim(-1)})});
  };

  Value codes = is_packed ? Nibbles(operand(0, kUint8)) : operand(0, kInt8);
  const Size terms = codes.dim(1);
  int64_t high_bits = 0;
  if (c.Has(4)) {
    const Value high = operand(4, kUint8);
    high_bits = high.dim(1) * 8 == terms ? 1 : 2;
    Require(high.dim(1) * 8 == terms * high_bits, "its codes have neither 5 nor 6 bits");
    codes = codes | HighBits(high, high_bits);
  }
  const auto numbers = [&](size_t input) { return Cast(operand(input, kFp16), kFp32) * tosa::kScaleUnit; };
  Value steps = Cast(codes, kFp32), scales = numbers(1), offsets = c.Has(2) ? numbers(2) : Value();
  if (c.Has(3)) {
    const Value multipliers = operand(3, offsets ? kInt16 : kInt8);
    scales = ApplyByRuns(Op::kMul, Cast(offsets ? multipliers & 255 : multipliers, kFp32), scales);
    if (offsets)
      offsets = ApplyByRuns(Op::kMul, Cast(Apply(Op::kArithmeticRightShift, multipliers, 8), kFp32), offsets);
  }
  if (is_packed && !offsets) steps = steps - (kNibbleZero << high_bits);
  Value weights = ApplyByRuns(Op::kMul, steps, scales);
  if (offsets) weights = ApplyByRuns(Op::kAdd, weights, offsets);
  return Reshape(Cast(weights, c.floats), With(c[0].shape(), c[0].rank() - 1, terms));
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
