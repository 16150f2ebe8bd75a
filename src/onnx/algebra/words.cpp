#include "onnx/algebra/words.h"

#include <algorithm>

#include "onnx/algebra/interval.h"
#include "onnx/algebra/soft_float.h"

namespace tosavk::onnx {
namespace {

using enum DType;

Interval OfHighWord(Interval bounds) { return {bounds.low.Whole() >> 32, bounds.high.Whole() >> 32}; }

DType HighType(DType type) { return type == kInt64 ? kInt32 : kUint32; }

Value WholeHighWord(Value x) { return Reinterpret(Expand(HighWord(x), x.shape()), kInt32); }

// What a block takes or gives for these values: each that has 64 bits as two.
Values Flattened(const Values& values) {
  Values flat;
  for (Value x : values) {
    if (x && x.type() == kFp64) x = BitsOf(x);
    const bool splits = x && Is64Bit(x.type());
    flat.push_back(splits ? LowWord(x) : x);
    if (splits) flat.push_back(WholeHighWord(x));
  }
  return flat;
}

Values Unflattened(const Values& flat, const Values& like) {
  Values values;
  for (size_t next = 0; const Value x : like) {
    values.push_back(flat.at(next++));
    if (Is64Bit(x.type())) values.back() = FromWords(x.type(), values.back(), flat.at(next++));
    if (x.type() == kFp64) values.back() = FromBits(FromWords(kUint64, values.back(), flat.at(next++)));
  }
  return values;
}

void RequireAlike(const Values& first, const Values& second, std::string_view what) {
  if (first.size() != second.size()) Invalid("{} have {} and {} values", what, first.size(), second.size());
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i].type() != second[i].type() || first[i].shape() != second[i].shape())
      Unsupported("a shape depends on data: {} give {} and {}", what, first[i].Describe(),
                  second[i].Describe());
  }
}

}  // namespace

Value LowWord(Value x) {
  if (x.on_host()) return x.builder().Word(x, 0);
  const Value low = Reshape(x.state().low_word, x.shape());
  return Within(low, IntervalOf(x));
}

Value HighWord(Value x) {
  const DType type = HighType(x.type());
  const Interval bounds = OfHighWord(IntervalOf(x));
  if (bounds.low == bounds.high) return x.builder().Scalar(type, bounds.low);
  if (x.on_host()) return Reinterpret(x.builder().Word(x, 1), type);
  if (!IsWide(x)) return Apply(Op::kArithmeticRightShift, LowWord(x), 31);
  return Within(Reinterpret(Reshape(x.state().high_word, x.shape()), type), bounds);
}

Value FromWords(DType type, Value low, Value high, Interval bounds) {
  if (!IntervalOf(type).Contains(bounds)) bounds = IntervalOf(type);
  const Shape shape = Broadcast(low.shape(), high ? high.shape() : Shape{});
  Builder& b = low.builder();
  if (CheckedCount(shape) == 0) return b.Empty(type, shape);
  low = Expand(Reinterpret(low, kInt32), shape);
  high = kInt32Bounds.Contains(bounds) ? Value() : Expand(Reinterpret(high, kInt32), shape);
  if (low.known() && (!high || high.known()) && b.IsSmall(type, low.count())) {
    return b.Generate(type, shape, [&](int64_t i) {
      return high ? high.At(i) * 0x1p32 + static_cast<uint32_t>(low.At(i).Whole()) : low.At(i);
    });
  }
  return b.Add({.type = type, .shape = shape, .bounds = bounds, .low_word = low, .high_word = high});
}

Value ToPairs(Value x) {
  const Value flat = Reshape(x.type() == kFp64 ? BitsOf(x) : x, {x.count()});
  return Reshape(Stack({LowWord(flat), WholeHighWord(flat)}, 1), Join({x.shape(), {2}}));
}

Value FromPairs(Value pairs, DType type) {
  if (type == kFp64) return FromBits(FromPairs(pairs, kUint64));
  const Value rows = Reshape(pairs, {pairs.count() / 2, 2});
  return Reshape(FromWords(type, Pick(rows, 1, 0), Pick(rows, 1, 1)),
                 Part(pairs.shape(), 0, pairs.rank() - 1));
}

Value EmitMove(Op op, DType type, const Values& operands, const tosa::Attributes& attributes) {
  Builder& b = operands[0].builder();
  if (type == kFp64) {
    Values bits = operands;
    for (Value& x : bits) x = x.type() == type ? BitsOf(x) : x;
    return FromBits(EmitMove(op, kUint64, bits, attributes));
  }
  if (!IsInteger(type)) return b.Emit(op, type, operands, attributes);
  Interval bounds{kInfinity, -kInfinity};
  for (const Value x : operands) bounds = x.type() == type ? bounds.Hull(IntervalOf(x)) : bounds;
  if (!Is64Bit(type)) return Within(b.Emit(op, type, operands, attributes), bounds);
  const auto move = [&](Value (*word)(Value)) {
    Values words = operands;
    for (Value& x : words) x = x.type() == type ? word(x) : x;
    return b.Emit(op, kInt32, words, attributes);
  };
  const Value low = move(LowWord);
  return FromWords(type, low, kInt32Bounds.Contains(bounds) ? Value() : move(WholeHighWord), bounds);
}

Values Branch(Value condition, const std::function<Values()>& then_body,
              const std::function<Values()>& else_body) {
  Values yes, no;
  const auto then_block = [&](const Values&) { return Flattened(yes = then_body()); };
  const auto else_block = [&](const Values&) {
    RequireAlike(yes, no = else_body(), "the two branches");
    return Flattened(no);
  };
  const Values flat = condition.builder().If(condition, then_block, else_block);
  Values results = Unflattened(flat, yes);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = Within(results[i], IntervalOf(yes[i]).Hull(IntervalOf(no[i])));
  return results;
}

Values While(const Values& state, const Builder::Body& condition, const Builder::Body& body) {
  const auto test = [&](const Values& flat) { return condition(Unflattened(flat, state)); };
  const auto step = [&](const Values& flat) {
    const Values next = body(Unflattened(flat, state));
    RequireAlike(state, next, "two iterations of the loop");
    return Flattened(next);
  };
  return Unflattened(state.back().builder().While(Flattened(state), test, step), state);
}

Value For(const Size& count, Value start, const std::function<Value(Value, Value)>& step) {
  if (count == 0 || start.count() == 0) return start;
  const auto body = [&](const Values& state) {
    return Values{step(Within(state[1], {0, IntervalOf(count).high - 1}), state[0]), state[1] + 1};
  };
  const auto condition = [&](const Values& state) { return Values{state[1] < count}; };
  return While({start, start.builder().Scalar(kInt32, 0)}, condition, body)[0];
}

}  // namespace tosavk::onnx
