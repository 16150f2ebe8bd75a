#include "tests/kernels/symbolic_cases.h"

#include <cmath>
#include <numeric>
#include <random>
#include <ranges>

#include "base/shape_env.h"
#include "tests/compiler/zoo.h"
#include "tosa/verifier.h"

namespace tosavk::zoo {
namespace {

constexpr DType kFp32 = DType::kFp32, kFp16 = DType::kFp16, kInt8 = DType::kInt8, kInt16 = DType::kInt16,
                kInt32 = DType::kInt32;
using enum Op;
using tosa::Shape;
using Values = Builder::Values;
using Cases = std::vector<SymbolicCase>;

ValueId Int(Builder& b, const Size& size, size_t rank = 2) { return b.Integers(Shape(rank, 1), {size}); }

ValueId Zeros(CaseBuilder& b, const Shape& shape) {
  return b(kTile, {b.Constant(b.type, Shape(shape.size(), 1), {0}), b.Sizes(shape)});
}

// Any indices below `end`.
ValueId Indices(Builder& b, const Shape& shape, const Size& end) {
  return b(kMinimum, {b(kAbs, {b.Input(kInt32, shape)}), Int(b, end - 1)});
}

ValueId Mean(Builder& b, ValueId x, int axis) {
  const ValueId count = b.Cast(Int(b, b[x].shape[axis], b[x].shape.size()), b[x].type);
  return b(kMul, {b(kReduceSum, {x}, {.axis = axis}), b(kReciprocal, {count})});
}

ValueId Normalize(Builder& b, ValueId x, int axis) {
  const ValueId centred = b(kSub, {x, Mean(b, x, axis)});
  return b(kMul,
           {centred, b(kRsqrt, {b(kAdd, {Mean(b, b(kMul, {centred, centred}), axis), Splat(b, x, 0.1)})})});
}

ValueId MatMul(CaseBuilder& b, ValueId x, ValueId y) { return b(kMatMul, {x, y}, {}, b.type); }
ValueId Turned(Builder& b, ValueId x) { return b.Transpose(x, {0, 2, 1}); }

Cases PointwiseCases() {
  return {
      {"gelu", {2048}, [](CaseBuilder& b) { return Values{Gelu(b, b.In({b.n}))}; }},
      {"broadcasts",
       {8, 32, 128},
       [](CaseBuilder& b) {
         const ValueId x = b.In({b.n, b.m, b.k}), row = b.In({1, 1, b.k}), column = b.In({b.n, b.m, 1});
         return Values{b(kAdd, {b(kMul, {b(kSub, {x, row}), column}), b.In({b.n, 1, b.k})})};
       }},
      {"bias",
       {8, 128},
       [](CaseBuilder& b) { return Values{b(kAdd, {b.In({b.n, b.m, 24}), b.Weight({1, 1, 24})})}; }},
      {"outer_comparison",
       {32, 32},
       [](CaseBuilder& b) {
         const ValueId x = b.In({b.n, 1}), y = b.In({1, b.m}), greater = b(kGreater, {x, y});
         return Values{greater, b(kSelect, {greater, x, y})};
       }},
      {"bytes",
       {32, 32},
       [](CaseBuilder& b) {
         const ValueId x = b(kTable, {b.In({b.n, b.m, 3}), b.Random(kInt8, {256}, -128, 127)});
         return Values{b.Rescale(x, kInt8, {0.3, 0.7, 1.1}, 3, -5), b.Cast(x, kInt16)};
       },
       {kInt8}},
      {"iota_and_sizes",
       {32, 128},
       [](CaseBuilder& b) {
         const ValueId sizes = b.Integers({1, 4}, {b.n, 7, b.n * b.m - 300, FloorDiv(b.m + 1, 3)});
         return Values{b(kAdd, {b.Iota({b.m, 1}), sizes}), b(kIntDiv, {b.Iota({b.n, b.m}), Int(b, b.n)}),
                       b(kSub, {b.In({b.n, 4}), sizes})};
       },
       {kInt32},
       /*more_dispatches=*/1},
      {"constant_outputs",
       {32, 8},
       [](CaseBuilder& b) {
         return Values{b(kIdentity, {b.Iota({b.n})}), b(kIdentity, {b.Integers({2}, {b.m, b.n + b.m})}),
                       Zeros(b, {b.m, b.n}), b(kAbs, {b.In({3})})};
       }},
      {"sum_of_20",
       {32},
       [](CaseBuilder& b) {
         ValueId sum = b.In({b.n});
         for (int i = 1; i < 20; ++i) sum = b(kAdd, {sum, b.In({b.n})});
         return Values{sum};
       },
       {kFp32},
       /*more_dispatches=*/1},
  };
}

Cases LayoutCases() {
  const std::vector all = {kFp32, kFp16, kInt8};
  return {
      {"transpose", {128, 128}, [](CaseBuilder& b) { return Values{Turned(b, b.In({2, b.n, b.m}))}; }, all},
      {"aligned_transpose",
       {32, 8},
       [](CaseBuilder& b) { return Values{Turned(b, b.In({b.m, 4 * b.n, 64}))}; }},
      {"split_heads",
       {8, 128},
       [](CaseBuilder& b) {
         return Values{b.Transpose(b.Reshape(b.In({b.n, b.m, 24}), {b.n, b.m, 3, 8}), {0, 2, 1, 3})};
       }},
      {"reshape_between_transposes",
       {32, 32},
       [](CaseBuilder& b) {
         return Values{Turned(b, b.Reshape(Turned(b, b.In({3, b.n, b.m})), {b.n, 3, b.m}))};
       }},
      {"slices",
       {128, 8},
       [](CaseBuilder& b) {
         const ValueId x = b.In({b.m, b.n, 8}), flat = b.In({b.n});
         return Values{b.Slice(x, {1, b.m, 4}, {b.m - 1, b.n - b.m, 4}),
                       b.Slice(x, {0, b.n - 1, 0}, {b.m, 1, 8}), b.Slice(flat, {b.m}, {FloorDiv(b.n, 2)})};
       },
       all},
      {"slice_of_weights",
       {8, 128},
       [](CaseBuilder& b) {
         const ValueId positions = b(kTanh, {b.Weight({1, 136, 16})});
         return Values{b(kAdd, {b.In({2, b.m, 16}), b.Slice(positions, {0, b.n, 0}, {1, b.m, 16})})};
       }},
      {"pad",
       {32, 32, 8},
       [](CaseBuilder& b) { return Values{b.Pad(b.In({b.n, b.m}), {1, b.k - 2, b.k, 3}, 5)}; },
       all},
      {"pad_to_a_multiple",
       {128},
       [](CaseBuilder& b) {
         const Size blocks = CeilDiv(b.n, 7);
         const ValueId padded = b.Pad(b.In({b.n, 8}), {0, 7 * blocks - b.n, 0, 0}, -1);
         return Values{b.Transpose(b.Reshape(padded, {blocks, 7, 8}), {1, 0, 2})};
       }},
      {"concat",
       {32, 8, 8},
       [](CaseBuilder& b) {
         const ValueId x = b.In({b.k, b.n}), y = b.In({b.k, b.m});
         return Values{b(kConcat, {x, y, b.In({b.k, 3}), x}, {.axis = 1})};
       },
       all},
      {"element_of_a_concat",
       {8, 8},
       [](CaseBuilder& b) {
         const ValueId x = b(kConcat, {b.In({b.n}), b.In({b.m}), b.In({3}), b.In({b.n})});
         return Values{b(kAdd, {b.Slice(x, {b.m}, {1}), b.In({b.n})})};
       }},
      {"growing_cache",
       {128},
       [](CaseBuilder& b) {
         return Values{b(kConcat, {b.In({3, b.n, 16}), b.In({3, 1, 16})}, {.axis = 1})};
       }},
      {"concat_of_20",
       {8, 32},
       [](CaseBuilder& b) {
         Values parts;
         for (int i = 0; i < 20; ++i) parts.push_back(b.In({2, i % 3 == 0 ? b.n : i % 3 == 1 ? b.m : i}));
         return Values{b(kConcat, parts, {.axis = 1})};
       },
       {kFp32, kFp16},
       /*more_dispatches=*/1},
      {"rotate_half",
       {8, 32},
       [](CaseBuilder& b) {
         const ValueId x = b.In({b.n, b.m, 16});
         const auto half = [&](int start) { return b.Slice(x, {0, 0, start}, {b.n, b.m, 8}); };
         return Values{
             b(kAdd, {x, b(kMul, {b(kConcat, {half(8), half(0)}, {.axis = 2}), b.In({1, b.m, 16})})})};
       }},
      {"tile",
       {8, 32, 8},
       [](CaseBuilder& b) { return Values{b(kTile, {b.In({b.n, 1, b.m}), b.Sizes({2, b.k, b.k})})}; }},
      {"reverse",
       {32, 128},
       [](CaseBuilder& b) {
         const ValueId x = b.In({b.n, b.m});
         return Values{b(kMaximum, {b(kReverse, {x}, {.axis = 0}), b(kReverse, {x}, {.axis = 1})})};
       }},
      {"gather",
       {8, 32, 128},
       [](CaseBuilder& b) {
         return Values{b(kGather, {b.In({b.n, b.k, b.m}), Indices(b, {b.n, b.m + 1}, b.k)})};
       }},
      {"embedding",
       {128},
       [](CaseBuilder& b) {
         const ValueId words = b(kGather, {b.Random(b.type, {1, 100, 32}), Indices(b, {1, b.n}, 100)});
         return Values{
             LayerNorm(b, b(kAdd, {words, b(kGather, {b.Weight({1, 128, 32}), b.Iota({1, b.n})})}))};
       }},
      {"scatter",
       {128, 32, 8},
       [](CaseBuilder& b) {
         const ValueId rows = b(kSub, {Int(b, b.n - 1), b.Iota({1, b.m})});
         return Values{b(kScatter, {b.In({1, b.n, b.k}), rows, b.In({1, b.m, b.k})})};
       },
       all},
  };
}

Cases ReductionCases() {
  const auto reduce = [](Op op, int axis) {
    return [=](CaseBuilder& b) { return Values{b(op, {b.In({b.n, b.m, b.k})}, {.axis = axis})}; };
  };
  const auto softmax = [](int axis) {
    return [=](CaseBuilder& b) { return Values{Softmax(b, b.In({b.n, b.m, b.k}), axis)}; };
  };
  return {
      {"sum_of_first_axis", {32, 8, 32}, reduce(kReduceSum, 0)},
      {"maximum_of_middle_axis", {8, 512, 32}, reduce(kReduceMax, 1)},
      {"minimum_of_last_axis", {8, 8, 512}, reduce(kReduceMin, 2)},
      {"short_product", {32, 32, 8}, reduce(kReduceProduct, 2)},
      {"argmax_of_last_axis", {8, 8, 2048}, reduce(kArgMax, 2)},
      {"argmax_of_middle_axis", {8, 128, 8}, reduce(kArgMax, 1)},
      {"long_sum",
       {131072},
       [](CaseBuilder& b) { return Values{b(kReduceSum, {b.In({2, b.n})}, {.axis = 1})}; },
       {kFp32, kInt32}},
      {"long_columns",
       {8192},
       [](CaseBuilder& b) { return Values{b(kReduceSum, {b.In({b.n, 24})}, {.axis = 0})}; }},
      {"any_and_all",
       {32, 8},
       [](CaseBuilder& b) {
         const ValueId x = b(kGreater, {b.In({b.n, b.m}), b.In({1, b.m})});
         return Values{b(kReduceAny, {x}, {.axis = 1}), b(kReduceAll, {x}, {.axis = 1})};
       },
       {kFp32}},
      {"mean_of_an_image",
       {8, 32, 32},
       [](CaseBuilder& b) { return Values{Mean(b, Mean(b, b.In({b.n, b.m, b.k, 8}), 2), 1)}; }},
      {"short_softmax", {8, 32, 8}, softmax(2)},
      {"softmax", {8, 8, 512}, softmax(2)},
      {"channel_softmax", {8, 32, 32}, softmax(1)},
      {"long_softmax",
       {32768},
       [](CaseBuilder& b) { return Values{Softmax(b, b.In({2, b.n}), 1)}; },
       {kFp32}},
      {"layer_norm", {8, 32}, [](CaseBuilder& b) { return Values{LayerNorm(b, b.In({b.n, b.m, 384}))}; }},
      {"instance_norm",
       {32, 32},
       [](CaseBuilder& b) {
         return Values{Normalize(b, b.Reshape(b.In({6, b.n, b.m}), {6, b.n * b.m}), 1)};
       }},
      {"fourier_transforms",
       {32},
       [](CaseBuilder& b) {
         const ValueId real = b(kRfft2d, {b.In({b.n, 1, 4})}),
                       both = b(kFft2d, {b.In({b.n, 2, 2}), b.In({b.n, 2, 2})});
         return Values{real, real + 1, both, both + 1};
       },
       {kFp32}},
  };
}

Cases ProductCases() {
  const auto product = [](CaseBuilder& b) {
    return Values{MatMul(b, b.In({2, b.m, b.k}), b.In({2, b.k, b.n}))};
  };
  const auto linear = [](int64_t terms, int64_t columns) {
    return [=](CaseBuilder& b) { return Values{Gelu(b, Linear(b, b.In({1, b.n, terms}), columns))}; };
  };
  return {
      {"product", {128, 128, 128}, product},
      {"small_product", {8, 8, 8}, product},
      {"batched_product",
       {32, 32, 8},
       [](CaseBuilder& b) {
         return Values{MatMul(b, b.In({b.k, b.m, 32}), Turned(b, b.In({b.k, b.n, 32})))};
       }},
      {"long_product",
       {8192},
       [](CaseBuilder& b) { return Values{MatMul(b, Turned(b, b.In({1, b.n, 16})), b.In({1, b.n, 24}))}; }},
      {"matrix_vector",
       {512, 128},
       [](CaseBuilder& b) { return Values{MatMul(b, b.In({1, b.m, b.n}), b.In({1, b.n, 1}))}; }},
      {"vector_matrix",
       {512, 128},
       [](CaseBuilder& b) { return Values{MatMul(b, b.In({1, 1, b.n}), b.In({1, b.n, b.m}))}; }},
      {"linear", {512}, linear(128, 192)},
      {"linear_of_few_rows", {8}, linear(256, 256)},
      {"linear_of_long_rows", {32}, linear(1536, 64)},
      {"linear_of_odd_sizes", {128}, linear(77, 37)},
      {"gated_layer",
       {8, 32},
       [](CaseBuilder& b) {
         const ValueId x = b.In({b.n, b.m, 64}), gate = b(kSigmoid, {Linear(b, x, 96)});
         return Values{b(kAdd, {x, Linear(b, b(kMul, {gate, Linear(b, x, 96)}), 64)})};
       }},
      {"chained_products",
       {128, 128},
       [](CaseBuilder& b) {
         const ValueId x = b.In({1, b.m, 16}),
                       scores = b(kTanh, {MatMul(b, b.In({1, b.n, 16}), Turned(b, x))});
         return Values{MatMul(b, scores, x)};
       }},
      {"dequantized_weights",
       {32},
       [](CaseBuilder& b) {
         const ValueId codes = b.Cast(b.Random(kInt8, {8, 32, 48}, -127, 127), b.type);
         const ValueId weights =
             b.Reshape(b(kMul, {codes, b.Random(b.type, {8, 1, 48}, 0, 0.01)}), {1, 256, 48});
         return Values{MatMul(b, b.In({1, b.n, 256}), weights)};
       }},
      {"product_with_zero_points",
       {128, 32, 128},
       [](CaseBuilder& b) {
         return Values{b(kMatMul, {b.In({2, b.m, b.k}), b.In({2, b.k, b.n}), b.Constant(kInt8, {1}, {-128}),
                                   b.Constant(kInt8, {1}, {5})})};
       },
       {kInt8}},
      {"int48_product",
       {32, 32, 32},
       [](CaseBuilder& b) { return Values{b(kMatMul, {b.In({1, b.m, b.k}), b.In({1, b.k, b.n})})}; },
       {kInt16}},
  };
}

// Of an image of `stride` times n by m pixels, in a batch of k.
auto Convolution(Op op, const Shape& weights, int64_t channels, const tosa::Attributes& attributes) {
  return [=](CaseBuilder& b) {
    const int64_t stride = attributes.stride.empty() || op == kTransposeConv2d ? 1 : attributes.stride[0];
    const ValueId x = b.In({b.k, stride * b.n, stride * b.m, channels});
    if (weights.empty()) return Values{b(op, {x}, attributes)};
    const Size biases = op == kDepthwiseConv2d ? channels * weights[3] : weights[0];
    return Values{b.Clamp(b(op, {x, b.Weight(weights), b.Weight({biases})}, attributes), -1, 6)};
  };
}

Cases WindowCases() {
  const auto doubled = [](tosa::ResizeMode mode) {
    return [=](CaseBuilder& b) {
      return Values{b(kResize,
                      {b.In({2, b.n, b.m, 4}), b.Sizes({4, 2, 4, 2}), b.Sizes({-1, -1}), b.Sizes({1, 1})},
                      {.resize_mode = mode})};
    };
  };
  const std::vector<int32_t> same = {1, 1, 1, 1}, two = {2, 2};
  return {
      {"convolution", {32, 32, 8}, Convolution(kConv2d, {32, 3, 3, 16}, 16, {.pad = same})},
      {"strided_convolution",
       {32, 8, 8},
       Convolution(kConv2d, {16, 3, 3, 3}, 3, {.stride = two, .pad = {1, 0, 1, 0}})},
      {"dilated_convolution",
       {32, 32, 1},
       Convolution(kConv2d, {5, 3, 2, 8}, 8, {.dilation = {2, 3}, .pad = {0, 1, 2, 0}})},
      {"patches", {8, 32, 1}, Convolution(kConv2d, {32, 4, 4, 3}, 3, {.stride = {4, 4}})},
      {"transposed_convolution",
       {8, 32, 8},
       Convolution(kTransposeConv2d, {8, 4, 3, 8}, 8, {.stride = two, .pad = {-1, -1, 0, 1}})},
      {"depthwise", {32, 32, 8}, Convolution(kDepthwiseConv2d, {3, 3, 8, 1}, 8, {.pad = same})},
      {"large_depthwise", {8, 32, 1}, Convolution(kDepthwiseConv2d, {7, 7, 8, 1}, 8, {.pad = {3, 3, 3, 3}})},
      {"strided_depthwise",
       {32, 8, 1},
       Convolution(kDepthwiseConv2d, {3, 3, 3, 2}, 3, {.stride = two, .pad = {0, 1, 0, 1}})},
      {"max_pool",
       {32, 32, 1},
       Convolution(kMaxPool2d, {}, 8, {.kernel = {3, 3}, .stride = two, .pad = {1, 0, 1, 0}})},
      {"average_pool", {8, 32, 8}, Convolution(kAvgPool2d, {}, 4, {.kernel = {3, 3}, .pad = same})},
      {"trimmed_to_its_windows",
       {128, 32},
       [](CaseBuilder& b) {
         const auto trimmed = [](const Size& size) { return (size - 3) / 2 * 2 + 3; };
         const ValueId x = b.Slice(b.In({1, b.n, b.m, 8}), {0, 0, 0, 0}, {1, trimmed(b.n), trimmed(b.m), 8});
         return Values{b(kConv2d, {x, b.Weight({16, 3, 3, 8})}, {.stride = {2, 2}})};
       }},
      {"sound",
       {2048},
       [](CaseBuilder& b) {
         return Values{
             b(kConv2d, {b.In({1, 1, 5 * b.n + 5, 1}), b.Weight({32, 1, 10, 1})}, {.stride = {1, 5}})};
       }},
      {"volume",
       {8, 8, 8},
       [](CaseBuilder& b) {
         return Values{b(kConv3d, {b.In({2, b.k, b.n, b.m, 4}), b.Weight({8, 2, 3, 3, 4})},
                         {.pad = {0, 0, 1, 1, 1, 1}})};
       }},
      {"grouped_convolution",
       {8, 32},
       [](CaseBuilder& b) { return Values{GroupedConvolution(b, b.In({2, b.n, b.m, 36}), 9)}; }},
      {"residual_block",
       {32, 32},
       [](CaseBuilder& b) {
         const ValueId first = b.Clamp(ConvNchw(b, b.In({1, 3, b.n, b.m}), 16), 0, 6);
         return Values{b(kAdd, {ConvNchw(b, first, 16), first})};
       }},
      {"quantized_convolutions",
       {32, 32},
       [](CaseBuilder& b) {
         const auto layer = [&](Op op, ValueId x, const Shape& weights) {
           const Values inputs = {x, b.Random(kInt8, weights, -127, 127), b.Random(kInt32, {32}, -999, 999),
                                  b.Constant(kInt8, {1}, {-9})};
           return b.Rescale(b(op, inputs, {.pad = {1, 1, 1, 1}}), kInt8, {2e-3}, 0, -9);
         };
         return Values{
             layer(kDepthwiseConv2d, layer(kConv2d, b.In({1, b.n, b.m, 16}), {32, 3, 3, 16}), {3, 3, 32, 1})};
       },
       {kInt8}},
      {"nearest_doubled", {32, 32}, doubled(tosa::ResizeMode::kNearest)},
      {"bilinear_doubled", {32, 8}, doubled(tosa::ResizeMode::kBilinear)},
  };
}

enum class Mask : uint8_t { kNone, kCausal, kBias, kPadding };

ValueId Attend(CaseBuilder& b, ValueId q, ValueId k, ValueId v, Mask mask) {
  const Size heads = b[q].shape[0], queries = b[q].shape[1], keys = b[k].shape[1];
  ValueId scores = b(kMatMul, {q, Turned(b, k)}, {}, kFp32);
  scores = b(kMul, {scores, Splat(b, scores, 0.5)});
  if (mask == Mask::kBias) {
    scores = b(kAdd, {scores, b.Input(kFp32, {heads, queries, keys})});
  } else if (mask != Mask::kNone) {
    const ValueId last = mask == Mask::kCausal ? b(kAdd, {b.Iota({1, queries, 1}), Int(b, keys - queries, 3)})
                                               : b(kAbs, {b.Input(kInt32, {heads, 1, 1})});
    scores =
        b(kSelect, {b(kGreaterEqual, {last, b.Iota({1, 1, keys})}), scores, Splat(b, scores, -INFINITY)});
  }
  const ValueId weights = Softmax(b, scores, 2);
  return MatMul(b, b.type == kFp32 ? weights : b.Cast(weights, b.type), v);
}

Cases AttentionCases() {
  // Of n queries and m keys, in k heads.
  const auto cross = [](int64_t depth, Mask mask) {
    return [=](CaseBuilder& b) {
      const ValueId q = b.In({b.k, b.n, depth}), k = b.In({b.k, b.m, depth}), v = b.In({b.k, b.m, depth});
      return Values{Attend(b, q, k, v, mask)};
    };
  };
  // Of n new tokens, after m that are cached.
  const auto cached = [](CaseBuilder& b) {
    const auto grown = [&] { return b(kConcat, {b.In({2, b.m, 32}), b.In({2, b.n, 32})}, {.axis = 1}); };
    const ValueId k = grown(), v = grown();
    return Values{Attend(b, b.In({2, b.n, 32}), k, v, Mask::kCausal), k, v};
  };
  return {
      {"attention", {128, 128, 1}, cross(64, Mask::kNone)},
      {"attention_with_padding", {32, 128, 8}, cross(16, Mask::kPadding)},
      {"attention_with_a_bias", {32, 32, 8}, cross(12, Mask::kBias)},
      {"attention_of_few_keys", {128, 8, 8}, cross(32, Mask::kNone)},
      {"attention_of_few_queries", {8, 2048, 1}, cross(32, Mask::kNone)},
      {"causal_attention",
       {512},
       [](CaseBuilder& b) {
         const ValueId x = b.In({1, b.n, 16});
         return Values{Attend(b, x, b.In({1, b.n, 16}), x, Mask::kCausal)};
       },
       {kFp32, kFp16},
       /*more_dispatches=*/1},
      {"cached_attention", {32, 128}, cached},
      {"decoding_step", {1, 512}, cached, {kFp32, kFp16}, /*more_dispatches=*/1},
      {"encoder_layer",
       {128},
       [](CaseBuilder& b) {
         const ValueId x = b.In({1, b.n, 64}), q = Linear(b, x, 64), k = Linear(b, x, 64),
                       v = Linear(b, x, 64);
         return Values{
             LayerNorm(b, b(kAdd, {Linear(b, Attention(b, q, k, v, b.In({1, 1, b.n}), 2), 64), x}))};
       }},
  };
}

// h = tanh(x[i] + h w) for n steps and a batch of m, with each h kept.
Values Recurrence(CaseBuilder& b, bool is_counted, bool is_backward) {
  constexpr int64_t kHidden = 64;
  const Size width = kHidden * b.m;
  const ValueId x = b.In({1, b.n, width}), weights = b.Random(b.type, {1, kHidden, kHidden}, -0.1, 0.1);
  const ValueId count = is_counted ? Int(b, b.n) : Indices(b, {1, 1}, b.n + 1);
  const auto goes_on = [&](const Values& v) { return Values{b(kGreater, {count, v[0]})}; };
  const auto step = [&](const Values& v) -> Values {
    const ValueId i = is_backward ? b(kSub, {Int(b, b.n - 1), v[0]}) : v[0];
    const ValueId row = b.Reshape(b(kGather, {x, i}), {1, b.m, kHidden});
    const ValueId h = b(kTanh, {b(kAdd, {MatMul(b, v[1], weights), row})});
    return {b(kAdd, {v[0], Int(b, 1)}), h, b(kScatter, {v[2], i, b.Reshape(h, {1, 1, width})})};
  };
  return b.While({Int(b, 0), b.In({1, b.m, kHidden}), Zeros(b, {1, b.n, width})}, goes_on, step);
}

Cases ControlCases() {
  return {
      {"counted_loop", {128, 1}, [](CaseBuilder& b) { return Recurrence(b, true, false); }},
      {"backward_loop", {32, 8}, [](CaseBuilder& b) { return Recurrence(b, true, true); }},
      {"loop_with_a_condition", {32, 8}, [](CaseBuilder& b) { return Recurrence(b, false, false); }},
      {"branches",
       {32, 32},
       [](CaseBuilder& b) {
         const ValueId x = b.In({b.n, b.m});
         const auto yes = [&](const Values& v) { return Values{Softmax(b, v[0], 1)}; };
         const auto no = [&](const Values& v) { return Values{b(kReverse, {v[0]})}; };
         return Values{b.If(b(kGreater, {Int(b, b.n), Int(b, b.m)}), {x}, yes, no)[0],
                       b.If(b(kGreater, {b.In({1}), b.In({1})}), {x}, yes, no)[0]};
       }},
      {"variable",
       {32},
       [](CaseBuilder& b) {
         const uint32_t cache = b.AddVariable("cache", b.type, {1, 40, 8}, {0.5});
         const ValueId rows = b(kAdd, {b.Iota({1, b.n}), Int(b, 3)});
         b.WriteVariable(cache, b(kScatter, {b.ReadVariable(cache), rows, b.In({1, b.n, 8})}));
         return Values{
             b(kReduceSum, {b.Slice(b.ReadVariable(cache), {0, 0, 0}, {1, b.n + 3, 8})}, {.axis = 1})};
       }},
  };
}

int64_t LeastOfClass(int64_t most) { return most == 1 ? 1 : most == 8 ? 2 : most / 4 + 1; }

bool IsPrime(int64_t number) {
  int64_t divisor = 2;
  while (divisor < number && number % divisor != 0) ++divisor;
  return divisor == number;
}

int64_t AwkwardSize(int64_t most, std::mt19937& random) {
  const int64_t least = LeastOfClass(most), step = int64_t{4} << random() % 6;
  int64_t size = least + static_cast<int64_t>(random()) % (most - least + 1);
  if (random() % 3 == 0) {
    while (!IsPrime(size)) ++size;
  } else if (step < most) {
    size = size / step * step + static_cast<int64_t>(random() % 3) - 1;
  }
  return std::clamp(size, least, most);
}

}  // namespace

tosa::Graph SymbolicCase::Graph(DType type, const std::vector<int64_t>& sizes, bool is_symbolic) const {
  const auto env = is_symbolic ? std::make_shared<ShapeEnv>() : nullptr;
  CaseBuilder b(env);
  b.type = type;
  for (size_t i = 0; i < sizes.size(); ++i)
    *std::array{&b.n, &b.m, &b.k}.at(i) = env ? env->AddDimension({"nmk"[i]}, sizes[i]) : sizes[i];
  tosa::Graph graph = b.Finish(build(b));
  for (const Error& error : tosa::Verify(graph, {})) throw std::logic_error(error.message);
  return graph;
}

std::vector<std::vector<int64_t>> SymbolicCase::Shapes(size_t count) const {
  std::mt19937 random(std::accumulate(name.begin(), name.end(), 0U));
  std::vector shapes(count, dimensions);
  for (size_t i = 1; i < count; ++i) {
    for (int64_t& size : shapes[i]) size = i == 1 ? LeastOfClass(size) : AwkwardSize(size, random);
  }
  return shapes;
}

const std::vector<SymbolicCase>& SymbolicCases() {
  static const Cases all =
      std::ranges::to<Cases>(std::vector{PointwiseCases(), LayoutCases(), ReductionCases(), ProductCases(),
                                         WindowCases(), AttentionCases(), ControlCases()} |
                             std::views::join);
  return all;
}

}  // namespace tosavk::zoo
