#include "onnx/algebra/soft_float.h"
#include "onnx/algebra/symbolic.h"
#include "onnx/algebra/wide.h"

namespace tosavk::onnx {
namespace {

using enum DType;

Value EmitCast(Value x, DType type) {
  return HeldType(x.type()) == HeldType(type) ? Reinterpret(x, type) : x.builder().Emit(Op::kCast, type, {x});
}

// The value of a narrow integer or a bool, and the bits of a wide one.
Value ToInt32(Value x) {
  const uint32_t bits = StorageBits(x.type());
  const Value wide = EmitCast(x, kInt32);
  return IsUnsigned(x.type()) && (bits == 8 || bits == 16) ? wide & Highest(x.type()) : wide;
}

Value FromInt32(Value x, DType type) {
  if (type == kUint4) x = x & 15;
  if (type == kInt4) x = ((x & 15) ^ 8) - 8;
  return EmitCast(x, type);
}

Value IntegerToFloat(Value x, DType type) {
  if (x.type() == kUint32) {
    // Both halves are exact, so only their sum rounds.
    const Value bits = ToInt32(x), high = Apply(Op::kLogicalRightShift, bits, 16);
    return Cast(Cast(high, kFp32) * 65536 + Cast(bits & 65535, kFp32), type);
  }
  if (StorageBits(type) == 8) return Cast(Cast(x, kFp32), type);
  if (x.type() == kBool) return EmitCast(EmitCast(x, kInt8), type);
  return EmitCast(IsUnsigned(x.type()) ? ToInt32(x) : x, type);
}

// TOSA's CAST rounds to nearest.
Value FloatToInteger(Value x, DType type) {
  Value whole = Truncate(Cast(x, kFp32));
  if (type == kUint32) whole = Select(whole >= 0x1p31, whole - 0x1p32, whole);
  return FromInt32(EmitCast(whole, kInt32), type);
}

// The value whose top bit was flipped to give `x`, if there is one.
std::optional<Value> Unflipped(Value x, DType type, Number top) {
  Builder& b = x.builder();
  const tosa::Operator* op = b.Producer(x);
  if (!op || op->op != Op::kBitwiseXor) return std::nullopt;
  const Value mask = b.Operand(*op, 1);
  if (!mask.known() || mask.count() != 1 || mask.At(0) != top) return std::nullopt;
  return Reinterpret(Reshape(b.Operand(*op, 0), x.shape()), type);
}

Value FlipTopBit(Value x, DType type) {
  const DType stored = HeldType(type);
  const Number top = Lowest(stored);
  if (const auto original = Unflipped(x, type, top)) return *original;
  return Reinterpret(Reinterpret(x, stored) ^ top, type);
}

}  // namespace

Value Reinterpret(Value x, DType type) {
  if (x.type() == type) return x;
  Builder& b = x.builder();
  if (!x.known() && Is64Bit(type)) return Cast(x.type() == kFp64 ? BitsOf(x) : x, type);
  if (!x.known() && type == kFp64) return FromBits(Cast(x, kUint64));
  if (x.symbolic()) x = b.Emit(Op::kIdentity, x.type(), {x});
  Value::State state = x.state();
  state.type = type;
  state.quantized = nullptr;
  if (state.bounds && (!IsInteger(type) || !IntervalOf(type).Contains(*state.bounds))) state.bounds.reset();
  return b.Add(std::move(state));
}

Value Cast(Value x, DType type) {
  const DType from = x.type();
  if (from == type) return x;
  Builder& b = x.builder();
  if (x.known() && from == kFp64) return b.Generate(type, x.shape(), [&](int64_t i) { return x.At(i); });
  const auto symbolic = [&](const Number* v) { return CastSymbolic(v[0], from, type); };
  const auto formula = [&](const Number* v) -> Number {
    return from == kFp32 && v[0].IsSymbolic() ? static_cast<float>(v[0].Real()) : v[0];
  };
  if (const auto folded = Fold(type, {x}, formula, symbolic)) return *folded;
  if (x.known() && from == kFp32 && IsHalf(type)) return b.Narrowed(x, type);
  if (from == kFp64 || type == kFp64) return CastDouble(x, type);
  if (type == kBool) return ~Equal(IsFloat(from) ? Cast(x, kFp32) : x, 0);
  if (Is64Bit(from) || Is64Bit(type)) return CastWide(x, type);
  if (!IsFloat(from))
    return IsFloat(type) ? IntegerToFloat(x, type) : Within(FromInt32(ToInt32(x), type), IntervalOf(x));
  if (!IsFloat(type)) return FloatToInteger(x, type);
  // Rounding a value that was just widened gives it back.
  if (const tosa::Operator* op = b.Producer(x); op && op->op == Op::kCast && from == kFp32) {
    if (const Value source = b.Operand(*op, 0); source.type() == type) return Reshape(source, x.shape());
  }
  return EmitCast(from == kFp32 || type == kFp32 ? x : EmitCast(x, kFp32), type);
}

Value Widen(Value x) { return IsHalf(x.type()) ? Cast(x, kFp32) : x; }

Value Saturate(Value x) {
  if (x.type() == kUint32) x = Cast(x, kInt64);
  if (!IsWide(x)) return Cast(x, kInt32);
  const auto held = [](Number number) { return std::clamp(number, kInt32Bounds.low, kInt32Bounds.high); };
  const auto formula = [&](const Number* v) { return v[0].IsSymbolic() ? v[0] : held(v[0]); };
  if (const auto folded = Fold(kInt32, {x}, formula, formula)) return *folded;
  const Value low = LowWord(x), high = Reinterpret(HighWord(x), kInt32);
  const auto sign = [](Value word) { return Apply(Op::kArithmeticRightShift, word, 31); };
  const Value result = x.type() == kInt64 ? Select(Equal(high, sign(low)), low, sign(high) ^ INT32_MAX)
                                          : Select(Equal(high | sign(low), 0), low, INT32_MAX);
  return Within(result, {held(IntervalOf(x).low), held(IntervalOf(x).high)});
}

Value Truncate(Value x) { return Select(x < 0, Apply(Op::kCeil, x), Apply(Op::kFloor, x)); }

Value ToSigned(Value x) { return IsUnsigned(x.type()) ? FlipTopBit(x, HeldType(x.type())) : x; }

Value FromSigned(Value x, DType type) { return IsUnsigned(type) ? FlipTopBit(x, type) : x; }

}  // namespace tosavk::onnx
