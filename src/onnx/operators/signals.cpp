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

// A transform up to this length is one product. A longer one is factored, if its twiddles fit in a table.
constexpr int64_t kLongestProduct = 512, kLongestFactored = 1 << 18;
// What cannot be factored is one product too below this length, since an FFT takes a kernel for each stage.
constexpr int64_t kLeastFft = 2048;

struct Complex {
  Value real, imaginary;

  Complex operator*(const Complex& other) const {
    return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
  }
  Complex Resized(const Size& length) const {
    return {Pad(real, -1, 0, length - real.dim(-1), 0), Pad(imaginary, -1, 0, length - real.dim(-1), 0)};
  }
};

// Of [rows, 1, a power of two].
Complex Fft(const Complex& x, bool inverse) {
  Builder& b = x.real.builder();
  const Value real = b.Emit(Op::kFft2d, kFp32, {x.real, x.imaginary}, {.inverse = inverse});
  Value::State imaginary = real.state();
  ++imaginary.id;
  return {real, b.Add(imaginary)};
}

// Bluestein's algorithm, for any length. Since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution
// with a chirp, between two products with its conjugate. Longer FFTs take the convolution.
Complex ByChirp(const Complex& x, int64_t n, bool inverse) {
  Builder& b = x.real.builder();
  const auto angle = [&](int64_t k) {
    return (inverse ? pi : -pi) * static_cast<double>(k * k % (2 * n)) / static_cast<double>(n);
  };
  const Complex chirp{b.Generate(kFp32, {1, 1, n}, [&](int64_t k) { return std::cos(angle(k)); }),
                      b.Generate(kFp32, {1, 1, n}, [&](int64_t k) { return std::sin(angle(k)); })};
  const auto length = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n - 1));
  const auto both_ways = [&](Value part) {
    return Concat({Pad(part, 2, 0, length - 2 * n + 1, 0), Reverse(Slice(part, 2, 1, n - 1), 2)}, 2) / length;
  };
  const Complex filter = Fft({both_ways(chirp.real), both_ways(-chirp.imaginary)}, false);
  return Fft(Fft((x * chirp).Resized(length), false) * filter, true).Resized(n) * chirp;
}

// True for each imaginary part of [bins, 2] that is zero for any real signal.
Value AlwaysZero(Builder& b, int64_t n, int64_t bins) {
  const Value bin = Unsqueeze(Iota(b, bins), 1);
  return (Equal(bin, 0) | Equal(bin * 2, n)) & Equal(Iota(b, 2), 1);
}

// [..., 2]: for each element of `shape`, a rotation by `steps` of the `n` in a circle.
Value Rotations(Builder& b, DType type, const Shape& shape, int64_t n, bool inverse,
                const std::function<int64_t(int64_t)>& steps) {
  return b.Generate(type, Join({shape, {2}}), [&](int64_t i) -> Number {
    const double angle = (inverse ? 2 : -2) * pi * static_cast<double>(steps(i / 2)) / static_cast<double>(n);
    const double part = i % 2 == 0 ? std::cos(angle) : std::sin(angle);
    // Quarter turns are exact, so that what should cancel does.
    return std::abs(part) < 1e-15 ? 0 : part;
  });
}

// Of a matrix of complex numbers.
Value TimesI(Value x) { return Stack({-Pick(x, 2, 1), Pick(x, 2, 0)}, 2); }

// The greatest factor up to the root, if that is large enough to pay for a second product.
std::optional<int64_t> FactorOf(int64_t n) {
  constexpr int64_t kLeastFactor = 8;
  if (n <= kLongestProduct || n > kLongestFactored) return std::nullopt;
  for (auto factor = static_cast<int64_t>(std::sqrt(n)); factor >= kLeastFactor; --factor) {
    if (n % factor == 0) return factor;
  }
  return std::nullopt;
}

Value Transform(Value x, int64_t bins, bool inverse);

// Cooley and Tukey's algorithm, on signals as matrices [rows, height, width, parts]: it transforms the
// columns, rotates each element by the product of its coordinates, and transforms the rows.
Value ByFactors(Value x, bool inverse) {
  Builder& b = x.builder();
  const int64_t height = x.dim(1).Pin(), width = x.dim(2).Pin();
  const auto by_coordinates = [&](int64_t columns, int64_t n) {
    return Rotations(b, x.type(), {width, columns}, n, inverse,
                     [&](int64_t i) { return i / columns * (i % columns) % n; });
  };
  const Value columns = Transform(MoveAxis(x, 1, 2), height, inverse);
  const Value twiddles = by_coordinates(height, height * width), turned = TimesI(twiddles);
  const auto times = [](Value y, Value real, Value imaginary) {
    return Slice(y, -1, 0, 1) * real + Slice(y, -1, 1, 1) * imaginary;
  };
  if (width > kLongestProduct)
    return MoveAxis(Transform(MoveAxis(times(columns, twiddles, turned), 1, 2), width, inverse), 1, 2);
  // A product from the left gives the results in their final order. It takes each element as it is, and times
  // i.
  const Value both =
      times(Unsqueeze(columns, 2), Stack({twiddles, turned}, 1), Stack({turned, -twiddles}, 1));
  return MatMul(Reshape(by_coordinates(width, width), {width, 2 * width}),
                Reshape(both, {x.dim(0), 2 * width, 2 * height}));
}

// Of [rows, 1, n, 2].
Value ByFft(Value x, bool inverse) {
  const int64_t n = x.dim(2).Pin();
  const Complex signal{Pick(x, 3, 0), Pick(x, 3, 1)};
  const auto [real, imaginary] =
      std::has_single_bit<uint64_t>(n) ? Fft(signal, inverse) : ByChirp(signal, n, inverse);
  return Stack({real, imaginary}, 3);
}

// The first `bins` frequencies of rows [..., n, 1 or 2] with one or two parts, as [..., bins, 2]. Unscaled.
Value Transform(Value x, int64_t bins, bool inverse) {
  Builder& b = x.builder();
  const int64_t n = x.dim(-2).Pin(), parts = x.dim(-1).Pin();
  Require(n > 0 && (parts == 1 || parts == 2), "its last axis must hold one or two parts of a signal");
  const Shape batch = Part(x.shape(), 0, x.rank() - 2);
  if (const std::optional<int64_t> factor = FactorOf(n); (factor || n >= kLeastFft) && x.count() > 0) {
    const Value all = factor
                          ? ByFactors(Reshape(x, {Product(batch), *factor, n / *factor, parts}), inverse)
                          : ByFft(Reshape(Pad(x, -1, 0, 2 - parts, 0), {Product(batch), 1, n, 2}), inverse);
    const Value y = Slice(Reshape(all, Join({batch, {n, 2}})), -2, 0, bins);
    return parts == 1 ? Select(AlwaysZero(b, n, bins), 0, y) : y;
  }
  const Value circle = Rotations(b, x.type(), {n}, n, inverse, std::identity());
  const Value turns =
      Take(circle, 0, Remainder(Unsqueeze(Iota(b, n), 1) * Iota(b, bins), b.Scalar(kInt32, n)));
  const Value matrix = Reshape(parts == 1 ? turns : Stack({turns, TimesI(turns)}, 1), {n * parts, bins * 2});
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

// Triangles between bins that are evenly spaced in mel, placed as ONNX's reference places them.
Value MelWeightMatrix(const Call& c) {
  const auto number = [&](size_t input) { return c.Fixed(input).At(0).Real(); };
  const int64_t bands = c.OneSize(0).Pin(), length = c.OneSize(1).Pin();
  const double low = std::log1p(number(3) / 700), high = std::log1p(number(4) / 700), rate = number(2);
  const auto edge = [&](int64_t index) {
    const double mel = low + (high - low) * static_cast<double>(index) / static_cast<double>(bands + 2);
    return std::floor(static_cast<double>(length + 1) * 700 * std::expm1(mel) / rate);
  };
  return c.b.Generate(c.Type("output_datatype", kFp32), {length / 2 + 1, bands}, [&](int64_t i) {
    const int64_t bin = i / bands, band = i % bands;
    const double peak = edge(band + 1), distance = static_cast<double>(bin) - peak;
    return distance == 0
               ? 1
               : std::max(0.0, 1 - std::abs(distance / (edge(distance < 0 ? band : band + 2) - peak)));
  });
}

// clang-format off
constexpr Operator kRows[] = {
    {"BlackmanWindow", [](const Call& c) { return CosineWindow(c, 0.42, 0.5, 0.08); }},
    {"DFT", Dft, kGrowing},
    {"HammingWindow", HammingWindow},
    {"HannWindow", [](const Call& c) { return CosineWindow(c, 0.5, 0.5); }},
    {"MelWeightMatrix", MelWeightMatrix},
    {"STFT", Stft, kGrowing},
};
// clang-format on

}  // namespace

Rows Signals() { return kRows; }

}  // namespace tosavk::onnx::operators
