#include "onnx/quantized.h"

#include "onnx/precision.h"
#include "onnx/rescale.h"
#include "onnx/signatures.h"

namespace tosavk::onnx {
namespace {

using enum DType;

constexpr int kMaxDepth = 6;
// The bits below a step that the operands of a sum keep, as in TFLite.
constexpr Number kHeadroom = 0x1p20;
// A bias is on the grid of the sums that it joins if their scales differ only by rounding.
constexpr Number kSameScale = 1e-6;

const Quantized* NoteOf(Value x) { return x ? x.state().quantized.get() : nullptr; }

Value Noted(Value x, Quantized note) {
  Value::State state = x.state();
  state.quantized = std::make_shared<const Quantized>(std::move(note));
  return x.builder().Add(std::move(state));
}

bool IsNumber(Value x) { return x && x.known() && x.count() == 1; }

// A scalar in place of a known tensor whose elements are all the same.
Value Uniform(Value x) {
  return x.known() && x.count() > 0 && x.IsAll(x.At(0)) ? x.builder().Scalar(x.type(), x.At(0)) : x;
}

bool HasBytes(const Quantized* note) { return note && note->scale && note->codes.type() == kInt8; }

// Whether the value is int8 codes on one known grid.
bool IsOnGrid(const Quantized* note) {
  return HasBytes(note) && IsNumber(note->scale) && IsNumber(note->zero) && note->scale.At(0) > 0;
}

Value Centred(const Quantized& note) { return Cast(note.codes, kInt32) - note.zero; }

Value Floats(Value centred) { return Cast(centred, kFp32); }

// uint8 as int8, with its zero point moved to match. The zero point becomes int32.
std::pair<Value, Value> Signed(Value codes, Value zero) {
  zero = zero ? Uniform(Cast(zero, kInt32)) : codes.builder().Scalar(kInt32, 0);
  if (codes.type() == kUint8) return {ToSigned(codes), zero - 128};
  return {StorageBits(codes.type()) == 4 ? Reinterpret(codes, kInt8) : codes, zero};
}

Value QuantizeFloats(Value x, Value scale, Value zero, DType type) {
  // Rounding in the graph, since CAST's own would come after the zero point has changed what is even.
  const Value steps = Round(Cast(CountSteps(Widen(x), Widen(scale)), scale.type()));
  const Value codes = Clamp(Widen(steps) + Cast(zero, kFp32), Lowest(type), Highest(type));
  return codes.known() ? Cast(codes, type) : Cast(x.builder().Emit(Op::kCast, kInt32, {codes}), type);
}

Value OntoGrid(Value x, const Grid& grid) {
  if (const Quantized* note = NoteOf(x); note && !x.known()) {
    if (const Value codes = note->onto(grid)) return codes;
  }
  return QuantizeFloats(x, x.builder().Scalar(kFp32, grid.scale), x.builder().Scalar(kInt32, grid.zero),
                        kInt8);
}

// `scale` may be FP64 if it is known, so that a product of scales is not rounded.
Value Affine(Value codes, Value scale, Value zero) {
  Quantized note{codes, Uniform(scale), zero};
  note.onto = [codes, scale = note.scale, zero](const Grid& grid) -> Value {
    if (!scale.known() || !IsNumber(zero)) return {};
    if (codes.type() == kInt8 && IsNumber(scale) && scale.At(0) == grid.scale && zero.At(0) == grid.zero)
      return codes;
    return Rescale(codes, zero.At(0), Cast(scale, kFp64) / grid.scale, kInt8, grid.zero);
  };
  const Value centred = IsNumber(zero) && zero.At(0) == 0 ? codes : Centred(note);
  return Noted(Floats(centred) * Cast(scale, kFp32), std::move(note));
}

Value ScaleProduct(Value a, Value b) {
  const DType type = a.known() && b.known() ? kFp64 : kFp32;
  return Cast(a, type) * Cast(b, type);
}

bool AreOnOneGrid(const Quantized& a, const Quantized& b) {
  if (!a.scale.known() || !b.scale.known()) return false;
  return (Abs(Cast(a.scale, kFp64) / Cast(b.scale, kFp64) - 1) < kSameScale).IsAll(1);
}

// Quantizers give a channel whose weights are all but zero a bias at the end of int32.
bool LeavesRoom(const Quantized& note) {
  constexpr Number kHalfRange = 0x1p30;
  if (!note.codes.known() || note.codes.type() == kInt8) return true;
  return (Abs(Cast(note.codes, kFp64)) < kHalfRange).IsAll(1);
}

// The 256 floats that the codes of `note` stand for.
Value TableOf(const Quantized& note) {
  if (note.table) return note.table;
  return Floats(Iota(note.codes.builder(), 256) - 128 - note.zero) * Cast(note.scale, kFp32);
}

// Any function of one tensor of codes, and of scalars, is a table.
Value WithTable(const Operator& row, const Call& call, Value result) {
  Value codes;
  Values entries = call.inputs;
  for (Value& input : entries) {
    if (!input || IsNumber(input)) continue;
    const Quantized* note = NoteOf(input);
    if (!note || !(note->table || IsOnGrid(note)) || (codes && !codes.Is(note->codes))) return result;
    codes = note->codes;
    input = TableOf(*note);
  }
  if (!codes || result.shape() != codes.shape()) return result;
  const Value table = Reshape(LowerInPrecision(row, call.With(entries))[0], {256});
  const auto onto = [=](const Grid& grid) {
    return codes.builder().Emit(Op::kTable, kInt8, {codes, OntoGrid(table, grid)});
  };
  return Noted(result, {.codes = codes, .table = table, .onto = onto});
}

// Rounding keeps order, so bounds can be applied to the codes.
Value WithBounds(const Operator& row, const Call& call, Value result) {
  const Value x = call[0];
  const Quantized* note = NoteOf(x);
  Values inputs = call.inputs;
  inputs[0] = call.b.Generate(kFp32, {2}, [](int64_t i) { return i == 0 ? -kInfinity : kInfinity; });
  if (!note || note->depth >= kMaxDepth) return result;
  const Value ends = LowerInPrecision(row, call.With(inputs))[0];
  if (!ends.known() || ends.count() != 2) return result;
  const auto onto = [=](const Grid& grid) {
    const Value bounds = OntoGrid(ends, grid);
    return Clamp(OntoGrid(x, grid), bounds.At(0), bounds.At(1));
  };
  return Noted(result, {.onto = onto, .depth = note->depth + 1});
}

}  // namespace

Value Dequantize(Value codes, Value scale, Value zero) {
  scale = Widen(scale);
  if (IsFloat(codes.type())) return (zero ? Floats(codes) - Floats(zero) : Floats(codes)) * scale;
  std::tie(codes, zero) = Signed(codes, zero);
  return Affine(codes.type() == kInt8 ? codes : Cast(codes, kInt32), scale, zero);
}

Value Quantize(Value x, Value scale, Value zero, DType type) {
  scale = Uniform(scale);
  zero = zero ? Uniform(zero) : x.builder().Scalar(type, 0);
  if (StorageBits(type) != 8 || !NoteOf(x) || !IsNumber(scale) || !IsNumber(zero) || !(scale.At(0) > 0))
    return QuantizeFloats(x, scale, zero, type);
  return FromSigned(OntoGrid(x, {scale.At(0), ToSigned(zero).At(0)}), type);
}

Values QuantizeDynamically(Value x, const Integers& axes) {
  const Value low = Widen(Min(Reduce(Op::kMinimum, x, axes), 0));
  const Value high = Widen(Max(Reduce(Op::kMaximum, x, axes), 0));
  const Value scale =
      Select(Equal(low, high), 1, NearestQuotient(high - low, x.builder().Scalar(kFp32, 255)));
  const Value zero = Quantize(-low, scale, {}, kUint8);
  return {Quantize(x, scale, zero, kUint8), scale, zero};
}

Value WithNoteOf(Value x, Value source) { return NoteOf(source) ? Noted(x, *NoteOf(source)) : x; }

Value AddQuantized(Value a, Value b, Op op) {
  const Quantized *left = NoteOf(a), *right = NoteOf(b);
  if (!left || !right || !left->scale || !right->scale) return Apply(op, a, b);
  const Value zero = a.builder().Scalar(kInt32, 0);
  if (AreOnOneGrid(*left, *right) && LeavesRoom(*left) && LeavesRoom(*right))
    return Affine(Apply(op, Centred(*left), Centred(*right)), left->scale, zero);
  if (!IsOnGrid(left) || !IsOnGrid(right)) return Apply(op, a, b);
  const Value unit = Max(Cast(left->scale, kFp64), Cast(right->scale, kFp64)) / kHeadroom;
  const auto in_units = [&](const Quantized& note) {
    return Rescale(note.codes, note.zero.At(0), Cast(note.scale, kFp64) / unit, kInt32, 0);
  };
  const Value first = in_units(*left), second = in_units(*right);
  return first && second ? WithNoteOf(Apply(op, a, b), Affine(Apply(op, first, second), unit, zero))
                         : Apply(op, a, b);
}

Value MultiplyQuantized(Value a, Value b) {
  const Quantized *left = NoteOf(a), *right = NoteOf(b);
  if (!HasBytes(left) || !HasBytes(right)) return a * b;
  return Affine(Centred(*left) * Centred(*right), ScaleProduct(left->scale, right->scale),
                a.builder().Scalar(kInt32, 0));
}

Value AverageQuantized(Value x, const std::function<Value(Value)>& sum, Value count) {
  // Past this many terms of up to 255, the sum could overflow.
  constexpr Number kMaxTerms = 0x1p23;
  // A driver may take 0 / 0 of constants for 0.
  if (count.IsAll(0)) return Fill(x.builder(), x.type(), sum(x).shape(), kNan);
  const Quantized* note = NoteOf(x);
  if (!IsOnGrid(note) || !(count < kMaxTerms).IsAll(1)) return sum(x) / Cast(count, x.type());
  // RESCALE takes only constants.
  if (!count.known()) return Floats(sum(Centred(*note))) / Floats(count) * Cast(note->scale, kFp32);
  return Affine(sum(Centred(*note)), Cast(note->scale, kFp64) / Cast(count, kFp64),
                x.builder().Scalar(kInt32, 0));
}

Values MoveQuantized(const Values& operands, const std::function<Values(const Values&)>& move) {
  Values results = move(operands);
  int depth = -1;
  for (const Value operand : operands) {
    if (!NoteOf(operand) && !operand.known()) return results;
    if (NoteOf(operand)) depth = std::max(depth, NoteOf(operand)->depth);
  }
  if (depth < 0 || depth >= kMaxDepth) return results;
  const Quantized* only = operands.size() == 1 ? NoteOf(operands[0]) : nullptr;
  const Values moved = IsOnGrid(only) ? move({only->codes}) : Values();
  for (size_t i = 0; i < results.size(); ++i) {
    if (!IsFloat(results[i].type())) continue;
    const auto onto = [=](const Grid& grid) {
      Values codes;
      for (const Value operand : operands) codes.push_back(OntoGrid(operand, grid));
      return move(codes)[i];
    };
    if (moved.empty()) {
      results[i] = Noted(results[i], {.onto = onto, .depth = depth + 1});
    } else {
      const Value affine = Affine(moved[i], only->scale, only->zero);
      results[i] = WithNoteOf(Cast(affine, results[i].type()), affine);
    }
  }
  return results;
}

Value TransposeQuantized(Value x, const Integers& order) {
  const auto transpose = [=](Value part) { return Transpose(Lift(part, std::ssize(order)), order); };
  const Quantized* note = NoteOf(x);
  if (!HasBytes(note))
    return MoveQuantized({x}, [=](const Values& v) { return Values{Transpose(v[0], order)}; })[0];
  const Value affine =
      Affine(Transpose(note->codes, order), transpose(note->scale), Uniform(transpose(note->zero)));
  return WithNoteOf(Cast(affine, x.type()), affine);
}

// TOSA's operators take one constant zero point. Any other is multiplied out of the product.
Value IntegerProduct(const Bilinear& form, Value a, Value a_zero, Value b, Value b_zero) {
  std::tie(a, a_zero) = Signed(a, a_zero);
  std::tie(b, b_zero) = Signed(b, b_zero);
  if (a.type() != kInt8 || b.type() != kInt8)
    Invalid("it needs 8-bit integers, not {} and {}", a.Describe(), b.Describe());
  const ZeroPoints zero{IsNumber(a_zero) ? a_zero.At(0) : 0, IsNumber(b_zero) ? b_zero.At(0) : 0};
  const Value left = form.place(a_zero, 0), right = form.place(b_zero, 1);
  Require(left && right, "a zero point varies within a sum");
  const auto ones = [&](int operand) { return Fill(a.builder(), kInt8, form.ones[operand], 1); };
  Value sum = form.product(a, b, zero);
  if (!IsNumber(b_zero)) sum = sum - right * form.product(a, ones(1), {zero.left, 0});
  if (IsNumber(a_zero)) return sum;
  const Value totals = form.product(ones(0), b, {0, zero.right});
  return sum - left * (IsNumber(b_zero) ? totals : totals - right * form.product(ones(0), ones(1), {}));
}

Value QuantizedProduct(const Bilinear& form, Value a, Value b) {
  const Quantized *left = NoteOf(a), *right = NoteOf(b);
  if (!HasBytes(left) || !HasBytes(right)) return {};
  const Value a_scale = form.place(left->scale, 0), b_scale = form.place(right->scale, 1);
  if (!a_scale || !b_scale || !form.place(left->zero, 0) || !form.place(right->zero, 1)) return {};
  return Affine(IntegerProduct(form, left->codes, left->zero, right->codes, right->zero),
                ScaleProduct(a_scale, b_scale), a.builder().Scalar(kInt32, 0));
}

Values LowerKeepingNotes(const Operator& row, const Call& call) {
  CheckSignature(call);
  if (row.flow == Flow::kOther || row.flow == Flow::kIndexed || row.flow == Flow::kOwnMove ||
      std::ranges::none_of(call.inputs, NoteOf))
    return LowerInPrecision(row, call);
  const auto is_float = [](Value x) { return x && IsFloat(x.type()); };
  if (row.flow == Flow::kMove) {
    Values operands;
    std::ranges::copy_if(call.inputs, std::back_inserter(operands), is_float);
    return MoveQuantized(operands, [&row, call, is_float](const Values& replaced) {
      Values inputs = call.inputs;
      auto next = replaced.begin();
      for (Value& input : inputs) input = is_float(input) ? *next++ : input;
      return LowerInPrecision(row, call.With(std::move(inputs)));
    });
  }
  Values results = LowerInPrecision(row, call);
  if (!is_float(results[0]) || results[0].known() || results[0].Is(call[0])) return results;
  if (row.flow == Flow::kBound) return {WithBounds(row, call, results[0])};
  return {WithTable(row, call, results[0])};
}

}  // namespace tosavk::onnx
