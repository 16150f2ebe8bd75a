// Fourier transforms, and the windows that go with them.
#include <bit>
#include <numbers>
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

using std::numbers::pi;

// A shorter transform is one product, which takes fewer kernels than an FFT.
constexpr int64_t kLeastFft = 2048;

// The first `bins` frequencies of rows [..., n, 1 or 2] with one or two parts, as [..., bins, 2]. Unscaled.
Value Transform(Value x, int64_t bins, bool inverse) {
  Builder& b = x.builder();
  const int64_t n = x.dim(-2).Pin(), parts = x.dim(-1).Pin();
  Require(n > 0 && (parts == 1 || parts == 2), "its last axis must hold one or two parts of a signal");
  const Shape batch = Part(x.shape(), 0, x.rank() - 2);
  if (n >= kLeastFft && std::has_single_bit<uint64_t>(n) && x.count() > 0) {
    const Value rows = Reshape(Pad(x, -1, 0, 2 - parts, 0), {Product(batch), 1, n, 2});
    const Value real = b.Emit(Op::kFft2d, kFp32, {Pick(rows, 3, 0), Pick(rows, 3, 1)}, {.inverse = inverse});
    Value::State imaginary = real.state();
    ++imaginary.id;
    return Slice(Reshape(Stack({real, b.Add(imaginary)}, 3), Join({batch, {n, 2}})), -2, 0, bins);
  }
  // Quarter turns are exact, so that what should cancel does.
  const Value circle = b.Generate(x.type(), {n, 2}, [&](int64_t i) -> Number {
    const double angle = (inverse ? 2 : -2) * pi * static_cast<double>(i >> 1) / static_cast<double>(n);
    const double part = i % 2 == 0 ? std::cos(angle) : std::sin(angle);
    return std::abs(part) < 1e-15 ? 0 : part;
  });
  const Value turns =
      Take(circle, 0, Remainder(Unsqueeze(Iota(b, n), 1) * Iota(b, bins), b.Scalar(kInt32, n)));
  const Value times_i = Stack({-Pick(turns, 2, 1), Pick(turns, 2, 0)}, 2);
  const Value matrix = Reshape(parts == 1 ? turns : Stack({turns, times_i}, 1), {n * parts, bins * 2});
  return Reshape(MatMul(Reshape(x, {Product(batch), n * parts}), matrix), Join({batch, {bins, 2}}));
}

Value Dft(const Call& c) {
  const int64_t axis = c[0].Axis(c.opset < 20 ? c.Int("axis", 1) : c.Has(2) ? c.OneSize(2).Pin() : -2);
  Require(axis < c[0].rank() - 1, "the last axis holds the parts of a number");
  const bool inverse = c.Flag("inverse"), is_one_sided = c.Flag("onesided"),
             gives_real = inverse && is_one_sided;
  Value x = MoveAxis(c[0], axis, -2);
  const int64_t n = (c.Has(1)     ? c.OneSize(1)
                     : gives_real ? 2 * (x.dim(-2) - 1)
                                  : x.dim(-2))
                        .Pin(),
                half = n / 2 + 1;
  if (gives_real) {
    // The missing half mirrors the given one, so each bin that has a mirror counts twice in the real part.
    const Value counts =
        c.b.Generate(x.type(), {half, 1}, [&](int64_t i) { return i == 0 || 2 * i == n ? 1 : 2; });
    x = Pad(x, -2, 0, half - x.dim(-2), 0) * counts;
  }
  const Value y = Transform(Pad(x, -2, 0, n - x.dim(-2), 0), is_one_sided && !inverse ? half : n, inverse);
  return MoveAxis(Slice(inverse ? y / n : y, -1, 0, gives_real ? 1 : 2), -2, axis);
}

Value Stft(const Call& c) {
  const Value signal = c[0].rank() == 2 ? Unsqueeze(c[0], 2) : c[0];
  const Size step = c.OneSize(1);
  const int64_t length = (c.Has(3) ? c.OneSize(3) : c.Has(2) ? c[2].count() : signal.dim(1)).Pin();
  Require(step > 0 && length > 0 && length <= signal.dim(1), "its frames do not fit the signal");
  const Value starts = Unsqueeze(Iota(c.b, (signal.dim(1) - length) / step + 1), 1) * step;
  const Value frames = Take(signal, 1, starts + Iota(c.b, length));
  const Value bins = Transform(c.Has(2) ? frames * Unsqueeze(c[2], 1) : frames,
                               c.Flag("onesided", true) ? length / 2 + 1 : length, false);
  if (c.use.sight != Use::Sight::kStep || bins.type() != kFp32) return bins;
  // A real signal's first bin has an imaginary part of exactly zero. Exporters spell its angle with a test
  // for "above zero", which gives -pi there where atan2 gives +pi. So zero becomes the least normal number.
  return bins + c.b.Generate(kFp32, {2}, [](int64_t part) { return part == 0 ? 0 : 0x1p-126; });
}

Value CosineWindow(const Call& c, double level, double first, double second = 0) {
  const int64_t size = c.OneSize(0).Pin(), period = c.Flag("periodic", true) ? size : size - 1;
  return c.b.Generate(c.Type("output_datatype", kFp32), {size}, [&](int64_t i) {
    const double angle = 2 * pi * static_cast<double>(i) / static_cast<double>(period);
    return level - first * std::cos(angle) + second * std::cos(2 * angle);
  });
}

// Opset 29 made the coefficients attributes, and changed their defaults.
Value HammingWindow(const Call& c) {
  return c.opset < 29 ? CosineWindow(c, 25.0 / 46, 21.0 / 46)
                      : CosineWindow(c, c.Real("alpha", 0.54), c.Real("beta", 0.46));
}

// clang-format off
constexpr Operator kRows[] = {
    {"BlackmanWindow", [](const Call& c) { return CosineWindow(c, 0.42, 0.5, 0.08); }},
    {"DFT", Dft, kGrowing},
    {"HammingWindow", HammingWindow},
    {"HannWindow", [](const Call& c) { return CosineWindow(c, 0.5, 0.5); }},
    {"STFT", Stft, kGrowing},
};
// clang-format on

}  // namespace

Rows Signals() { return kRows; }

}  // namespace tosavk::onnx::operators
