#include "cli/report_cases.h"

#include <algorithm>
#include <cmath>

#include "base/element_count.h"
#include "base/result.h"
#include "tosa/builder.h"
#include "tosa/elements.h"
#include "tosa/writer.h"

namespace tosavk::cli {
namespace {

using enum tosa::Op;
using tosa::ValueId;
using Extents = std::vector<int64_t>;

// `count` evenly spaced numbers around zero. With the default, sums of products are exact in any order.
struct Levels {
  uint32_t count = 7;
  double step = 1;
};

// Each element follows from its index, so a large result can be checked at a few places.
struct Operand {
  double operator[](int64_t index) const {
    uint32_t bits = (static_cast<uint32_t>(index) + seed) * 2654435761U;
    bits = (bits ^ bits >> 15) * 2246822519U >> 8;
    return (static_cast<double>(bits % levels.count) - static_cast<double>(levels.count >> 1)) * levels.step;
  }

  ValueId id;
  uint32_t seed;
  Levels levels;
};

class Maker : public tosa::Builder {
 public:
  Operand Seeded(DType type, const Extents& sizes, Levels levels = {}, bool is_constant = false) {
    Operand operand{.seed = seed_ += 1U << 28, .levels = levels};
    std::vector<double> numbers(ElementCount(sizes));
    for (int64_t i = 0; double& number : numbers) number = operand[i++];
    const tosa::Shape shape(sizes.begin(), sizes.end());
    operand.id = is_constant ? Constant(type, shape, numbers) : Input(type, shape);
    if (!is_constant) inputs_.push_back(tosa::Pack(type, numbers));
    return operand;
  }

  ValueId Softmax(ValueId x) {
    Builder& b = *this;
    const ValueId powers = b(kExp, {b(kSub, {x, b(kReduceMax, {x}, {.axis = 2})})});
    return b(kMul, {powers, b(kReciprocal, {b(kReduceSum, {powers}, {.axis = 2})})});
  }

  ReportGraph Give(ValueId result, std::function<double(int64_t)> expected, double rtol = 0) {
    return {tosa::Write(Finish({result})), std::move(inputs_), std::move(expected), rtol};
  }

 private:
  std::vector<std::vector<std::byte>> inputs_;
  uint32_t seed_ = 0;
};

double Sum(int64_t count, const auto& term) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += term(i);
  return sum;
}

double ToleranceOf(DType type) { return type == DType::kFp32 ? 1e-4 : 1e-2; }

ReportGraph Product(bool is_weight, DType type, const Extents& sizes) {
  const int64_t m = sizes[0], n = sizes[1], k = sizes[2];
  Maker b;
  const Operand x = b.Seeded(type, {1, m, k}), w = b.Seeded(type, {1, k, n}, {}, is_weight);
  return b.Give(b(kMatMul, {x.id, w.id}, {}, IsFloat(type) ? DType::kFp32 : DType::kInt32), [=](int64_t at) {
    return Sum(k, [&](int64_t i) { return x[at / n * k + i] * w[i * n + at % n]; });
  });
}

// Three by three, and padded.
ReportGraph Convolution(bool is_depthwise, DType type, const Extents& sizes) {
  const int64_t side = sizes[1], channels = sizes[2];
  Maker b;
  const Operand x = b.Seeded(type, {sizes[0], side, side, channels});
  const Operand w =
      b.Seeded(type, is_depthwise ? Extents{3, 3, channels, 1} : Extents{channels, 3, 3, channels}, {},
               /*is_constant=*/true);
  const ValueId y = b(is_depthwise ? kDepthwiseConv2d : kConv2d, {x.id, w.id}, {.pad = {1, 1, 1, 1}});
  return b.Give(y, [=](int64_t at) {
    const int64_t channel = at % channels, pixel = at / channels;
    return Sum(9, [&](int64_t tap) {
      const int64_t down = tap / 3 - 1, across = tap % 3 - 1;
      const int64_t row = pixel / side % side + down, column = pixel % side + across;
      if (std::min(row, column) < 0 || std::max(row, column) >= side) return 0.0;
      const int64_t from = (pixel + down * side + across) * channels;
      if (is_depthwise) return x[from + channel] * w[tap * channels + channel];
      return Sum(channels, [&](int64_t i) { return x[from + i] * w[(channel * 9 + tap) * channels + i]; });
    });
  });
}

ReportGraph Attention(DType type, const Extents& sizes) {
  const int64_t tokens = sizes[1], depth = sizes[2];
  Maker b;
  const Operand q = b.Seeded(type, sizes, {.step = 0.25}), k = b.Seeded(type, sizes, {.step = 0.25}),
                v = b.Seeded(type, sizes);
  const ValueId weights = b.Softmax(b(kMatMul, {q.id, b.Transpose(k.id, {0, 2, 1})}, {}, DType::kFp32));
  const ValueId y = b(kMatMul, {type == DType::kFp32 ? weights : b.Cast(weights, type), v.id}, {}, type);
  const auto expected = [=](int64_t at) {
    const int64_t query = at / depth, first = query / tokens * tokens;
    double total = 0, sum = 0;
    for (int64_t key = first; key < first + tokens; ++key) {
      const double power =
          std::exp(Sum(depth, [&](int64_t i) { return q[query * depth + i] * k[key * depth + i]; }));
      total += power;
      sum += power * v[key * depth + at % depth];
    }
    return sum / total;
  };
  return b.Give(y, expected, ToleranceOf(type));
}

ReportGraph Softmax(DType type, const Extents& sizes) {
  const int64_t length = sizes[1];
  Maker b;
  const Operand x = b.Seeded(type, {1, sizes[0], length}, {255, 1.0 / 64});
  const auto expected = [=](int64_t at) {
    return 1 / Sum(length, [&](int64_t i) { return std::exp(x[at / length * length + i] - x[at]); });
  };
  return b.Give(b.Softmax(x.id), expected, ToleranceOf(type));
}

ReportGraph SumOfColumns(DType type, const Extents& sizes) {
  Maker b;
  const Operand x = b.Seeded(type, sizes);
  return b.Give(b(kReduceSum, {x.id}, {.axis = 0}),
                [=](int64_t at) { return Sum(sizes[0], [&](int64_t i) { return x[i * sizes[1] + at]; }); });
}

ReportGraph Transpose(DType type, const Extents& sizes) {
  Maker b;
  const Operand x = b.Seeded(type, sizes, {255});
  return b.Give(b.Transpose(x.id, {1, 0}),
                [=](int64_t at) { return x[at % sizes[0] * sizes[1] + at / sizes[0]]; });
}

ReportGraph Gather(DType type, const Extents& sizes) {
  const int64_t width = sizes[1];
  Maker b;
  const Operand table = b.Seeded(type, {1, 128, width}, {255}),
                rows = b.Seeded(DType::kInt32, {1, sizes[0]}, {255});
  return b.Give(b(kGather, {table.id, b(kAbs, {rows.id})}), [=](int64_t at) {
    return table[std::abs(std::lround(rows[at / width])) * width + at % width];
  });
}

ReportGraph Add(DType type, const Extents& sizes) {
  Maker b;
  const Operand x = b.Seeded(type, sizes, {255}), y = b.Seeded(type, sizes, {255});
  return b.Give(b(kAdd, {x.id, y.id}), [=](int64_t at) { return x[at] + y[at]; });
}

// Many of the numbers lie halfway between two of the narrow type's.
ReportGraph Round(DType type, const Extents& sizes) {
  Maker b;
  const Operand x = b.Seeded(DType::kFp32, sizes, {type == DType::kFp16 ? 1U << 14 : 1U << 11});
  return b.Give(b.Cast(x.id, type),
                [=](int64_t at) { return tosa::Decode(type, tosa::Encode(type, x[at])); });
}

ReportGraph Rescale(DType type, const Extents& sizes) {
  Maker b;
  const Operand x = b.Seeded(DType::kInt32, sizes, {1001});
  return b.Give(b.Rescale(x.id, type, {0.375}),
                [=](int64_t at) { return std::clamp(std::floor(0.375 * x[at] + 0.5), -128.0, 127.0); });
}

// Of multiples of 1/256 up to 8, with no zero. They are positive where `op` needs that.
ReportGraph Function(tosa::Op op, double (*function)(double), DType type, const Extents& sizes) {
  Maker b;
  const Operand x = b.Seeded(type, sizes, {1023, 1.0 / 128});
  const double shift = (op == kLog || op == kRsqrt ? 4 : 0) + 1.0 / 256;
  const ValueId shifted = b(kAdd, {x.id, b.Constant(type, {1}, {shift})});
  return b.Give(b(op, {shifted}), [=](int64_t at) { return function(x[at] + shift); }, ToleranceOf(type));
}

constexpr std::tuple<const char*, tosa::Op, double (*)(double)> kFunctions[] = {
    {"exp", kExp, [](double x) { return std::exp(x); }},
    {"log", kLog, [](double x) { return std::log(x); }},
    {"rsqrt", kRsqrt, [](double x) { return 1 / std::sqrt(x); }},
    {"sigmoid", kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"tanh", kTanh, [](double x) { return std::tanh(x); }},
    {"erf", kErf, [](double x) { return std::erf(x); }},
    {"sin", kSin, [](double x) { return std::sin(x); }}};

}  // namespace

std::vector<ReportCase> ReportCases() {
  std::vector<ReportCase> cases;
  const auto add = [&](std::string_view kind, const std::function<ReportGraph(DType, const Extents&)>& make,
                       const std::vector<DType>& types, const std::vector<Extents>& all_sizes) {
    for (const DType type : types) {
      for (const Extents& sizes : all_sizes) {
        std::string name = Format("{}-{}-{}", kind, Name(type), sizes[0]);
        for (size_t i = 1; i < sizes.size(); ++i) name += Format("x{}", sizes[i]);
        cases.push_back({name, [=] { return make(type, sizes); }});
      }
    }
  };
  using enum DType;
  using std::bind_front;
  add("add", Add, {kFp32}, {{1}, {1 << 24}});
  for (const auto& [name, op, function] : kFunctions)
    add(name, bind_front(Function, op, function), {kFp32}, {{1001}});
  add("round", Round, {kFp16, kBf16}, {{1001}});
  add("rescale", Rescale, {kInt8}, {{1001}});
  add("gather", Gather, {kFp16}, {{77, 13}});
  add("transpose", Transpose, {kInt8, kFp32}, {{37, 29}, {4096, 2048}});
  add("sum", SumOfColumns, {kFp32}, {{1'000'003, 1}, {4096, 2048}});
  add("softmax", Softmax, {kFp32, kFp16}, {{7, 141}, {8192, 1024}});
  add("depthwise", bind_front(Convolution, true), {kFp16}, {{1, 9, 11}, {8, 56, 144}});
  add("conv", bind_front(Convolution, false), {kFp32, kFp16, kInt8}, {{1, 9, 11}, {8, 28, 128}});
  add("matmul", bind_front(Product, false), {kFp32, kFp16, kBf16, kInt8}, {{37, 29, 75}, {1024, 1024, 1024}});
  add("linear", bind_front(Product, true), {kFp32, kFp16, kInt8},
      {{37, 40, 72}, {1, 4096, 4096}, {32, 32, 16384}, {2048, 2048, 1024}});
  add("attention", Attention, {kFp32, kFp16}, {{2, 37, 24}, {16, 1024, 64}});
  return cases;
}

}  // namespace tosavk::cli
