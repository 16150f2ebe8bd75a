// Random operators. Each element is a function of a key and of its own position, so nothing is kept between
// runs, and the numbers are the same on any device.
#include <bit>
#include <numbers>

#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

struct Words {
  Value first, second;
};

// Threefry-2x32 with 20 rounds. It needs no high half of a product, which TOSA lacks.
Words Threefry(Words key, Words counter) {
  constexpr int kRounds = 20, kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24}, kParity = 0x1bd11bda;
  const Value schedule[] = {key.first, key.second, key.first ^ key.second ^ kParity};
  Value x = counter.first + schedule[0], y = counter.second + schedule[1];
  for (int round = 0; round < kRounds; ++round) {
    const int bits = kRotations[round % 8], injection = round / 4 + 1;
    x = x + y;
    y = (Apply(Op::kLogicalLeftShift, y, bits) | Apply(Op::kLogicalRightShift, y, 32 - bits)) ^ x;
    if (round % 4 != 3) continue;
    x = x + schedule[injection % 3];
    y = y + (schedule[(injection + 1) % 3] + injection);
  }
  return {x, y};
}

// FNV-1a, which unlike std::hash is the same in every build.
uint32_t HashOf(std::span<const std::string> names) {
  uint32_t hash = 0x811c9dc5;
  for (const std::string& name : names) {
    for (const char letter : name) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x01000193;
  }
  return hash;
}

// The node's own seed, if it has one. Dropout's is an integer, and the others' a float.
std::optional<uint64_t> SeedOf(const Call& c) {
  const Attribute* seed = c.Find("seed");
  if (!seed) return std::nullopt;
  return seed->integers.empty() ? std::bit_cast<uint64_t>(c.Real("seed", 0)) : seed->integers[0];
}

// Two int32 of random bits for each element. They differ from node to node, and each time that one is met.
Words Draw(const Call& c, const Shape& shape) {
  const Value key = c.b.RandomKey();
  const std::optional<uint64_t> own = SeedOf(c);
  const auto seed = [&](int word) {
    return own ? c.b.Scalar(kInt32, *own >> 32 * word) : Pick(key, 0, word);
  };
  const uint32_t node = HashOf(c.node.outputs);
  const Value stream = c.b.RandomStream(node);
  const auto [first, second] = Threefry({seed(0) ^ node ^ Pick(key, 0, 3), seed(1) ^ stream},
                                        {Iota(c.b, CheckedCount(shape)), Pick(key, 0, 2)});
  return {Reshape(first, shape), Reshape(second, shape)};
}

// Between 0 and 1, and never either.
Value Fraction(Value bits) { return (Cast(Apply(Op::kLogicalRightShift, bits, 9), kFp32) + 0.5) * 0x1p-23; }

Value Uniform(const Call& c, const Shape& shape) {
  const double low = c.Real("low", 0), high = c.Real("high", 1);
  return Fraction(Draw(c, shape).first) * (high - low) + low;
}

// By Box and Muller's transform.
Value Normal(const Call& c, const Shape& shape) {
  const auto [first, second] = Draw(c, shape);
  const Value radius = Sqrt(Log(Fraction(first)) * -2);
  const Value angle = (Fraction(second) - 0.5) * (2 * std::numbers::pi);
  return radius * Apply(Op::kSin, angle) * c.Real("scale", 1) + c.Real("mean", 0);
}

Value AsFloats(Value x, DType type) {
  Require(IsFloat(type), "its type must be a float");
  return Cast(x, type);
}

template <Value (*Sample)(const Call&, const Shape&)>
Value OfShape(const Call& c) {
  return AsFloats(Sample(c, SizesOf(c.Ints("shape"))), c.Type("dtype", kFp32));
}

template <Value (*Sample)(const Call&, const Shape&)>
Value Like(const Call& c) {
  return AsFloats(Sample(c, c[0].shape()), c.Type("dtype", TypeInFile(c[0], c.floats)));
}

Value Bernoulli(const Call& c) {
  const Value chance = Widen(c[0]);
  return Cast(Cast(Fraction(Draw(c, chance.shape()).first), chance.type()) < chance,
              c.Type("dtype", c[0].type()));
}

// The greatest of the logits plus Gumbel noise, so a class whose logit is -inf is never drawn.
Value Multinomial(const Call& c) {
  Require(c[0].rank() == 2, "its input must be a matrix");
  const Shape shape{c[0].dim(0), c.Int("sample_size", 1), c[0].dim(1)};
  const Value scores = Unsqueeze(Widen(c[0]), 1) - Log(-Log(Fraction(Draw(c, shape).first)));
  return Cast(Reshape(ArgMax(scores, 2), Part(shape, 0, 2)), c.Type("dtype", kInt32));
}

Values Dropout(const Call& c) {
  const auto is_zero = [&](size_t i) { return c.Has(i) && c[i].IsAll(0); };
  if (!c.Has(2) || is_zero(2) || is_zero(1))
    return {c[0], Fill(c.b, c.opset < 10 ? c[0].type() : kBool, c[0].shape(), 1)};
  const Value given = c.Has(1) ? Cast(Reshape(c[1], {}), kFp32) : c.b.Scalar(kFp32, 0.5);
  const Value ratio = Select(Reshape(c[2], {}), given, 0);
  const Value kept = Fraction(Draw(c, c[0].shape()).first) >= ratio;
  return {Cast(Select(kept, Widen(c[0]) / (1 - ratio), 0), c[0].type()), kept};
}

// clang-format off
constexpr Operator kRows[] = {
    {"Bernoulli", Bernoulli},
    {"Dropout", Dropout},
    {"Multinomial", Multinomial},
    {"RandomNormal", OfShape<Normal>},
    {"RandomNormalLike", Like<Normal>, kAsGiven, kOther, {}, Role::kSizes},
    {"RandomUniform", OfShape<Uniform>},
    {"RandomUniformLike", Like<Uniform>, kAsGiven, kOther, {}, Role::kSizes},
};
// clang-format on

}  // namespace

Rows Random() { return kRows; }

}  // namespace tosavk::onnx::operators
