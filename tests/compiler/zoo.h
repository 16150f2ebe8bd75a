// Graphs that between them reach every kernel family, written as exporters write them.
#pragma once

#include <string>
#include <vector>

#include "tosa/builder.h"

namespace tosavk::zoo {

using tosa::Builder;
using tosa::Op;
using tosa::ValueId;

inline ValueId Splat(Builder& b, ValueId like, double value) {
  return b.Constant(b[like].type, tosa::Shape(b[like].shape.size(), 1), {value});
}

inline ValueId Softmax(Builder& b, ValueId x, int axis) {
  const ValueId e = b(Op::kExp, {b(Op::kSub, {x, b(Op::kReduceMax, {x}, {.axis = axis})})});
  return b(Op::kMul, {e, b(Op::kReciprocal, {b(Op::kReduceSum, {e}, {.axis = axis})})});
}

inline ValueId LayerNorm(Builder& b, ValueId x) {
  const int64_t n = b[x].shape[2].Pin();
  const auto mean = [&](ValueId v) {
    return b(Op::kMul, {b(Op::kReduceSum, {v}, {.axis = 2}), Splat(b, v, 1.0 / static_cast<double>(n))});
  };
  const ValueId centred = b(Op::kSub, {x, mean(x)});
  const ValueId scale =
      b(Op::kRsqrt, {b(Op::kAdd, {mean(b(Op::kMul, {centred, centred})), Splat(b, x, 1e-3)})});
  const ValueId gain = b.Random(b[x].type, {1, 1, n}), bias = b.Random(b[x].type, {1, 1, n});
  return b(Op::kAdd, {b(Op::kMul, {b(Op::kMul, {centred, scale}), gain}), bias});
}

inline ValueId Gelu(Builder& b, ValueId x) {
  const ValueId erf = b(Op::kErf, {b(Op::kMul, {x, Splat(b, x, 0.7071)})});
  return b(Op::kMul, {x, b(Op::kMul, {b(Op::kAdd, {erf, Splat(b, x, 1)}), Splat(b, x, 0.5)})});
}

inline ValueId Linear(Builder& b, ValueId x, int64_t n) {
  const tosa::Shape shape = b[x].shape;
  const ValueId rows = b.Reshape(x, {shape[0] * shape[1], 1, 1, shape[2]});
  const ValueId weights = b.Random(b[x].type, {n, 1, 1, shape[2]}, -0.2, 0.2),
                bias = b.Random(b[x].type, {n});
  return b.Reshape(b(Op::kConv2d, {rows, weights, bias}), {shape[0], shape[1], n});
}

inline constexpr double kAttentionScale = 0.6875;  // Of queries and of keys.

inline ValueId Attention(Builder& b, ValueId q, ValueId k, ValueId v, ValueId mask, int64_t heads) {
  const DType type = b[q].type;
  const Size tokens = b[q].shape[1], size = b[q].shape[2] / heads;
  const auto split = [&](ValueId x, std::vector<int32_t> order) {
    return b.Transpose(b.Reshape(x, {tokens, heads, size}), std::move(order));
  };
  const auto scale = [&](ValueId x) { return b(Op::kMul, {x, Splat(b, x, kAttentionScale)}); };
  const auto product = [&](ValueId x, ValueId y) {
    const ValueId wide = b(Op::kMatMul, {x, y}, {}, DType::kFp32);
    return type == DType::kFp32 ? wide : b.Cast(wide, type);
  };
  const ValueId scores = b(Op::kAdd, {product(scale(split(q, {1, 0, 2})), scale(split(k, {1, 2, 0}))), mask});
  return b.Reshape(b.Transpose(product(Softmax(b, scores, 2), split(v, {1, 0, 2})), {1, 0, 2}),
                   {1, tokens, heads * size});
}

// A 3x3 convolution between the transposes that an NCHW model needs.
inline ValueId ConvNchw(Builder& b, ValueId x, int64_t channels) {
  const ValueId weights = b.Random(b[x].type, {channels, 3, 3, b[x].shape[1]}, -0.2, 0.2),
                bias = b.Random(b[x].type, {channels});
  return b.Transpose(b(Op::kConv2d, {b.Transpose(x, {0, 2, 3, 1}), weights, bias}, {.pad = {1, 1, 1, 1}}),
                     {0, 3, 1, 2});
}

// As TOSA spells it: a slice and a convolution for each group.
inline ValueId GroupedConvolution(Builder& b, ValueId x, int64_t groups) {
  const DType type = b[x].type;
  tosa::Shape size = b[x].shape;
  const Size channels = size[3] /= groups;
  std::vector<ValueId> results;
  for (int64_t group = 0; group < groups; ++group) {
    const ValueId slice = b.Slice(x, {0, 0, 0, group * channels}, size);
    results.push_back(b(Op::kConv2d,
                        {slice, b.Random(type, {channels, 3, 3, channels}), b.Random(type, {channels})},
                        {.pad = {1, 1, 1, 1}}));
  }
  return b(Op::kConcat, results, {.axis = 3});
}

// Unrolled, at batch 1. It gives the last hidden state.
inline tosa::Graph Lstm(DType type, int64_t steps, int64_t inputs, int64_t hidden) {
  Builder b;
  const ValueId sequence = b.Input(type, {1, steps, inputs});
  ValueId h = b.Input(type, {1, 1, hidden}), c = b.Input(type, {1, 1, hidden});
  const ValueId w = b.Random(type, {1, inputs, 4 * hidden}), r = b.Random(type, {1, hidden, 4 * hidden});
  for (int64_t step = 0; step < steps; ++step) {
    const ValueId x = b.Slice(sequence, {0, step, 0}, {1, 1, inputs});
    const ValueId gates = b(Op::kAdd, {b(Op::kMatMul, {x, w}, {}, type), b(Op::kMatMul, {h, r}, {}, type)});
    const auto gate = [&](int64_t i, Op op) {
      return b(op, {b.Slice(gates, {0, 0, i * hidden}, {1, 1, hidden})});
    };
    c = b(Op::kAdd, {b(Op::kMul, {gate(0, Op::kSigmoid), c}),
                     b(Op::kMul, {gate(1, Op::kSigmoid), gate(2, Op::kTanh)})});
    h = b(Op::kMul, {gate(3, Op::kSigmoid), b(Op::kTanh, {c})});
  }
  return b.Finish({h});
}

struct Sample {
  std::string name;
  tosa::Graph graph;
  size_t dispatches;  // With fusion and device addresses, and no sum split.
};

inline void AddFloatSamples(std::vector<Sample>& samples, DType type) {
  const auto add = [&](const std::string& name, size_t dispatches, tosa::Shape shape, auto body) {
    Builder b;
    const ValueId result = body(b, b.Input(type, std::move(shape)));
    samples.push_back({name + "_" + std::string(Name(type)), b.Finish({result}), dispatches});
  };
  add("gelu", 1, {3, 5, 7}, Gelu);
  add("softmax", 1, {3, 5, 77}, [](Builder& b, ValueId x) { return Softmax(b, x, 2); });
  add("long_softmax", 1, {2, 40000}, [](Builder& b, ValueId x) { return Softmax(b, x, 1); });
  add("channel_softmax", 1, {2, 21, 24}, [](Builder& b, ValueId x) { return Softmax(b, x, 1); });
  add("layer_norm", 1, {2, 5, 384}, LayerNorm);
  add("transpose", 1, {2, 48, 40}, [](Builder& b, ValueId x) { return b.Transpose(x, {0, 2, 1}); });
  add("views", 1, {2, 9, 16}, [](Builder& b, ValueId x) {
    const ValueId padded =
        b.Pad(b(Op::kReverse, {b.Slice(x, {0, 1, 8}, {2, 7, 8})}, {.axis = 1}), {0, 0, 1, 1, 8, 0}, 2);
    return b(Op::kConcat, {b(Op::kAdd, {padded, x}), b(Op::kTile, {x, b.Sizes({1, 1, 2})})}, {.axis = 2});
  });
  add("matvec", 1, {1, 1, 200}, [](Builder& b, ValueId x) { return Gelu(b, Linear(b, x, 37)); });
  // A repack, two convolutions and the mean.
  add("residual_block", 4, {1, 3, 9, 9}, [](Builder& b, ValueId x) {
    const ValueId first = b.Clamp(ConvNchw(b, x, 16), 0, 6);
    const ValueId second = b.Clamp(b(Op::kAdd, {ConvNchw(b, first, 16), first}), 0, 6);
    return b(Op::kReduceSum, {b(Op::kReduceSum, {second}, {.axis = 3})}, {.axis = 2});
  });
  add("depthwise_pool", 2, {2, 12, 12, 24}, [=](Builder& b, ValueId x) {
    const ValueId y = b(Op::kDepthwiseConv2d, {x, b.Random(type, {3, 3, 24, 1}), b.Random(type, {24})},
                        {.pad = {1, 1, 1, 1}});
    return b(Op::kMaxPool2d, {b.Clamp(y, 0, 6)}, {.kernel = {3, 3}, .stride = {2, 2}, .pad = {1, 0, 1, 0}});
  });
  // One product, and the copy that puts its groups side by side.
  add("grouped_convolution", 2, {1, 4, 4, 36},
      [](Builder& b, ValueId x) { return GroupedConvolution(b, x, 9); });
  for (const int64_t tokens : {16, 37}) {
    // Q, K and V together, attention, the projection and the norm.
    add("attention" + std::to_string(tokens), 4, {1, tokens, 64}, [](Builder& b, ValueId x) {
      const ValueId q = Linear(b, x, 64), k = Linear(b, x, 64), v = Linear(b, x, 64);
      return LayerNorm(
          b, b(Op::kAdd,
               {Linear(b, Attention(b, q, k, v, b.Random(b[x].type, {1, 1, b[x].shape[1]}), 2), 64), x}));
    });
  }
  add("dequantized_matvec", 1, {1, 1, 256}, [=](Builder& b, ValueId x) {
    const ValueId weights = b.Cast(b.Random(DType::kInt8, {8, 32, 48}, -127, 127), type);
    return b(Op::kMatMul,
             {x, b.Reshape(b(Op::kMul, {weights, b.Random(type, {8, 1, 48}, 0, 0.01)}), {1, 256, 48})});
  });
}

inline std::vector<Sample> Samples() {
  std::vector<Sample> samples;
  AddFloatSamples(samples, DType::kFp32);
  AddFloatSamples(samples, DType::kFp16);
  {
    Builder b;
    const ValueId x = b.Input(DType::kInt8, {1, 9, 9, 16});
    const ValueId sums = b(Op::kConv2d,
                           {x, b.Random(DType::kInt8, {16, 3, 3, 16}, -127, 127),
                            b.Random(DType::kInt32, {16}, -999, 999), b.Constant(DType::kInt8, {1}, {-128})},
                           {.pad = {1, 1, 1, 1}});
    const ValueId y = b(
        Op::kTable, {b.Rescale(sums, DType::kInt8, {3e-4}, 0, 5), b.Random(DType::kInt8, {256}, -128, 127)});
    const ValueId both =
        b(Op::kAdd, {b.Rescale(y, DType::kInt32, {1000}, 5), b.Rescale(x, DType::kInt32, {700}, -128)});
    samples.push_back({"quantized_block", b.Finish({b.Rescale(both, DType::kInt8, {4e-4})}), 1});
  }
  {
    Builder b;
    const ValueId x = b.Input(DType::kInt16, {2, 5, 19});
    samples.push_back({"int48_product",
                       b.Finish({b(Op::kMatMul, {x, b.Random(DType::kInt16, {2, 19, 7}, -32000, 32000)})}),
                       1});
  }
  {
    Builder b;
    const ValueId ids =
        b(Op::kBitwiseAnd, {b.Input(DType::kInt32, {1, 5}), b.Constant(DType::kInt32, {1, 1}, {63})});
    samples.push_back({"embedding",
                       b.Finish({LayerNorm(b, b(Op::kGather, {b.Random(DType::kFp16, {1, 64, 32}), ids}))}),
                       1});
  }
  {
    Builder b;
    samples.push_back(
        {"argmax", b.Finish({b(Op::kArgMax, {b.Input(DType::kFp32, {3, 1000})}, {.axis = 1})}), 1});
  }
  {
    Builder b;
    const ValueId base = b.Input(DType::kInt8, {1, 6, 3}), updates = b.Input(DType::kInt8, {1, 2, 3});
    samples.push_back(
        {"scatter", b.Finish({b(Op::kScatter, {base, b.Constant(DType::kInt32, {1, 2}, {4, 1}), updates})}),
         3});
  }
  {
    // More tensors than one kernel has arguments.
    Builder b;
    ValueId sum = b.Input(DType::kFp32, {33});
    for (int i = 1; i < 40; ++i) sum = b(Op::kAdd, {sum, b.Input(DType::kFp32, {33})});
    samples.push_back({"sum_of_40", b.Finish({sum}), 4});
  }
  return samples;
}

}  // namespace tosavk::zoo
