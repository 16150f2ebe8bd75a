// FFT2D and RFFT2D as Stockham's radix-2 transform, whose stages are pointwise over views.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/lower/operators.h"

namespace tosavk::compiler {
namespace {

// A tiny file can ask for 2^30 roots, which the host must not tabulate. The square of this covers them.
constexpr int64_t kMostTabulated = 1 << 15;

// The first `count` n-th roots of unity, exact on the axes, where TOSA's error bound can be zero.
Complex Tabulate(Builder& b, int64_t count, int64_t n, bool inverse) {
  std::vector<float> real, imaginary;
  for (int64_t i = 0; i < count; ++i) {
    const double angle =
        (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(i) / static_cast<double>(n);
    const auto value = [&](double exact) {
      return static_cast<float>(4 * i % n == 0 ? std::round(exact) : exact);
    };
    real.push_back(value(std::cos(angle)));
    imaginary.push_back(value(std::sin(angle)));
  }
  return {b.Constant(std::move(real)), b.Constant(std::move(imaginary))};
}

// x + y * z.
Complex Butterfly(Builder& b, Complex x, Complex y, Complex z) {
  const auto part = [&](ScalarOp op, NodeId addend) {
    return b.Map(op, DType::kFp32, {addend, y.real, y.imaginary, z.real, z.imaginary});
  };
  return {part(ScalarOp::kButterflyReal, x.real), part(ScalarOp::kButterflyImaginary, x.imaginary)};
}

// All the n-th roots of unity. Past one table, each is the product of a coarse and a fine rotation.
Complex Twiddles(Builder& b, int64_t n, bool inverse, TwiddleCache& cache) {
  if (const auto known = cache.find({n, inverse}); known != cache.end()) return known->second;
  Complex roots = Tabulate(b, std::min(n, kMostTabulated), n, inverse);
  if (const int64_t coarse_roots = n / kMostTabulated; coarse_roots > 1) {
    const Complex coarse = Twiddles(b, coarse_roots, inverse, cache);
    const Sizes all = {coarse_roots, kMostTabulated};
    const NodeId zero = b.Literal(DType::kFp32, 0);
    roots = Butterfly(b, {zero, zero},
                      {b.Broadcast(coarse.real, {coarse_roots, 1}, all),
                       b.Broadcast(coarse.imaginary, {coarse_roots, 1}, all)},
                      {b.Broadcast(roots.real, {1, kMostTabulated}, all),
                       b.Broadcast(roots.imaginary, {1, kMostTabulated}, all)});
  }
  return cache[{n, inverse}] = roots;
}

// Before a stage, x is [outer, 2, groups, done, inner]: transforms of `done` points of the even and
// the odd samples. After it, x is [outer, groups, 2, done, inner].
Complex Transform(Builder& b, Complex x, const Domain& domain, bool inverse, TwiddleCache& cache) {
  const Size inner = domain.inner;
  const int64_t length = domain.length.Pin();
  for (int64_t done = 1; done < length; done *= 2) {
    const Size groups = length / done / 2, run = done * inner;
    const auto half = [&](NodeId part, int64_t odd) {
      return b.Through(
          part, {{{domain.outer, 2 * groups * run}, {groups, run}, {2, 0}, {run, 1}}, odd * groups * run});
    };
    const auto spread = [&](NodeId roots) {
      return b.Broadcast(roots, {1, 2 * done, 1}, {domain.outer * groups, 2 * done, inner});
    };
    const Complex roots = Twiddles(b, 2 * done, inverse, cache);
    x = Butterfly(b, {half(x.real, 0), half(x.imaginary, 0)}, {half(x.real, 1), half(x.imaginary, 1)},
                  {spread(roots.real), spread(roots.imaginary)});
  }
  return x;
}

}  // namespace

std::vector<NodeId> LowerFft(Builder& b, const Call& call, TwiddleCache& cache) {
  const Sizes& shape = call.in[0].shape;
  const bool real_input = call.op == tosa::Op::kRfft2d, inverse = !real_input && call.attributes.inverse;
  Complex x{call.in[0].node,
            real_input ? b.Repeat(b.Literal(DType::kFp32, 0), Product(shape)) : call.in[1].node};
  x = Transform(b, x, {shape[0] * shape[1], shape[2], 1}, inverse, cache);
  const View kept{{{shape[0] * shape[1], shape[2]}, {call.shape[2], 1}}};
  x = {b.Through(x.real, kept), b.Through(x.imaginary, kept)};
  x = Transform(b, x, {shape[0], shape[1], call.shape[2]}, inverse, cache);
  return {x.real, x.imaginary};
}

}  // namespace tosavk::compiler
