// Valid graphs that are made to cost the host much. Those past a limit pass it as late as they can, at
// the end of nearly as many operators as are allowed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tosa/builder.h"
#include "tosavk/limits.h"

namespace tosavk::zoo {

struct CostlyGraph {
  std::string name;
  std::string refusal;  // Part of the message under the default limits. Empty if the graph loads.
  std::function<tosa::Graph()> make;
};

// A graph that grows from one value.
class Chain {
 public:
  using Op = tosa::Op;

  explicit Chain(DType type = DType::kFp32, tosa::Shape shape = {1, 16, 16})
      : x_(b_.Input(type, std::move(shape))), zero_(b_.Constant(type, {1}, {0})) {}

  Chain& Pointwise(int64_t operators) {
    for (int64_t i = 0; i < operators; ++i) x_ = b_(i % 2 == 0 ? Op::kSin : Op::kTanh, {x_});
    return *this;
  }

  // Along each axis in turn, so that no two share a kernel.
  Chain& Reductions(int64_t operators) {
    for (int64_t i = 0; i < operators / 2; ++i)
      x_ = b_(Op::kSub, {x_, b_(Op::kReduceMax, {x_}, {.axis = static_cast<int32_t>(1 + i % 2)})});
    return *this;
  }

  Chain& Products(int64_t operators) {
    for (int64_t i = 0; i < operators; ++i) x_ = b_(Op::kMatMul, {x_, x_, zero_, zero_});
    return *this;
  }

  Chain& Transforms(int64_t operators) {
    for (int64_t i = 0; i < operators; ++i) x_ = b_(Op::kFft2d, {x_, x_});
    return *this;
  }

  // Each reduction would recompute one tree of views.
  Chain& SharedViews(int64_t operators) {
    tosa::ValueId tree = x_;
    for (int i = 0; i < 10; ++i) tree = b_(Op::kReverse, {tree}, {.axis = 1 + i % 2});
    for (int64_t i = 0; i < operators / 3; ++i) {
      const tosa::ValueId sum = b_(Op::kAdd, {x_, tree});
      x_ = b_(Op::kSub, {sum, b_(Op::kReduceMax, {sum}, {.axis = static_cast<int32_t>(1 + i % 2)})});
    }
    return *this;
  }

  // Every value stays alive until the second half takes them back, last first.
  Chain& LongLives(int64_t operators) {
    std::vector<tosa::ValueId> kept;
    for (int64_t i = 0; i < operators / 3; ++i) kept.push_back(Reductions(2).x_);
    for (; !kept.empty(); kept.pop_back()) x_ = b_(Op::kAdd, {x_, kept.back()});
    return *this;
  }

  // Six operators and one new shape of product for each, with many tilings to choose from.
  Chain& DistinctProducts(int64_t count) {
    const tosa::ValueId flat = b_(Op::kTile, {x_, b_.Sizes({1, 16, 16})});
    for (int64_t i = 0; i < count; ++i) {
      const tosa::ValueId tall = b_.Pad(x_ = b_(Op::kReduceMax, {x_}), {0, 0, 240 + i, 0, 240, 0});
      x_ = b_.Slice(b_(Op::kMatMul, {tall, flat, zero_, zero_}, {}, b_[x_].type), {0, 0, 0}, {1, 16, 16});
    }
    return *this;
  }

  Chain& DistinctKernels(int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      AddLiteral(i);
      x_ = b_(Op::kSub, {x_, b_(Op::kReduceMax, {x_}, {.axis = 1 + int32_t(i % 2)})});
    }
    return *this;
  }

  // Windows that are written out make the longest source for one operator.
  Chain& DistinctPools(int64_t count) {
    x_ = b_(Op::kTile, {b_.Reshape(x_, {1, 4, 4, 16}), b_.Sizes({1, 32, 32, 4})});
    for (int64_t i = 0; i < count; ++i) {
      x_ = b_(Op::kMaxPool2d, {x_}, {.kernel = {4, 4}, .pad = {1, 2, 1, 2}});
      AddLiteral(i);
    }
    return *this;
  }

  // Sums of `count` tensors of 1 GiB, all alive at once.
  Chain& LargeTensors(int64_t count) {
    std::vector<tosa::ValueId> kept = {b_(Op::kTile, {x_, b_.Sizes({1, 1 << 10, 1 << 10})})};
    for (int64_t i = 0; i < count; ++i) {
      const tosa::ValueId last = kept.back();
      kept.push_back(b_(Op::kSub, {last, b_(Op::kReduceMax, {last}, {.axis = 1 + int32_t(i % 2)})}));
    }
    for (x_ = kept.back(); !kept.empty(); kept.pop_back()) x_ = b_(Op::kAdd, {x_, kept.back()});
    x_ = b_(Op::kReduceSum, {x_}, {.axis = 1});
    return *this;
  }

  // Their work is known only once their kernel is written.
  Chain& LargePools(int64_t count) {
    x_ = b_(Op::kTile, {b_.Reshape(x_, {1, 16, 16, 1}), b_.Sizes({1, 512, 512, 1})});
    for (int64_t i = 0; i < count; ++i)
      x_ = b_(Op::kMaxPool2d, {x_}, {.kernel = {255, 255}, .pad = {127, 127, 127, 127}});
    return *this;
  }

  Chain& Pool(int32_t window) {
    x_ = b_(Op::kMaxPool2d, {x_}, {.kernel = {window, window}});
    return *this;
  }

  Chain& Branches(int64_t depth) {
    x_ = Nest(b_.Input(DType::kBool, {1}), x_, depth);
    return *this;
  }

  tosa::Graph Finish() const { return b_.Finish({x_}); }

 private:
  // A literal is part of the source, so no two kernels with different ones are shared.
  void AddLiteral(int64_t i) {
    const tosa::Shape ones(b_[x_].shape.size(), 1);
    x_ = b_(Op::kAdd, {x_, b_.Constant(b_[x_].type, ones, {1.0 + static_cast<double>(i)})});
  }

  tosa::ValueId Nest(tosa::ValueId condition, tosa::ValueId x, int64_t depth) {
    using Values = tosa::Builder::Values;
    if (depth == 0) return b_(Op::kAbs, {x});
    return b_.If(
        condition, {x}, [&](const Values& in) { return Values{Nest(condition, in[0], depth - 1)}; },
        [&](const Values& in) { return Values{b_(Op::kAbs, in)}; })[0];
  }

  tosa::Builder b_;
  tosa::ValueId x_, zero_;
};

inline std::vector<CostlyGraph> GraphsPastALimit() {
  constexpr ProgramLimits kLimits;
  constexpr int64_t kKernels = kLimits.max_kernels, kMost = kLimits.max_operators - 1000;
  return {
      {"past operators", "operators, the limit", [] { return Chain().Pointwise(kMost + 1001).Finish(); }},
      {"past nesting", "deep, the limit", [] { return Chain().Branches(kLimits.max_nesting + 1).Finish(); }},
      {"past transforms", "expands",
       [] { return Chain(DType::kFp32, {1, 256, 256}).Transforms(kMost).Finish(); }},
      {"past kernels after reductions", "kernels",
       [] { return Chain().Reductions(kMost - 4 * kKernels).DistinctKernels(kKernels).Finish(); }},
      {"past kernels after shared views", "kernels",
       [] { return Chain().SharedViews(kMost - 4 * kKernels).DistinctKernels(kKernels).Finish(); }},
      {"past products", "expands", [] { return Chain().Products(kMost).Finish(); }},
      {"past kernels after shapes of product", "kernels",
       [] { return Chain().Reductions(kMost - 8 * kKernels).DistinctProducts(kKernels - 1).Finish(); }},
      {"past source", "source",
       [] {
         return Chain(DType::kFp16)
             .Reductions(kMost - 6000)
             .DistinctProducts(100)
             .DistinctPools(1600)
             .Finish();
       }},
      {"past work", "estimated operations", [] { return Chain().Reductions(kMost).LargePools(32).Finish(); }},
      {"past memory", "device memory", [] { return Chain().LongLives(kMost).LargeTensors(100).Finish(); }},
  };
}

// In pairs, of which the second is the larger.
inline std::vector<CostlyGraph> GrowingGraphs() {
  std::vector<CostlyGraph> graphs;
  for (const auto& [name, grow] : {std::pair("pointwise", &Chain::Pointwise),
                                   {"reductions", &Chain::Reductions},
                                   {"products", &Chain::Products}}) {
    for (const int64_t count : {1000, 10000}) {
      graphs.push_back({std::to_string(count) + " " + name, "",
                        [count, grow = grow] { return (Chain().*grow)(count).Finish(); }});
    }
  }
  for (const int64_t count : {10, 100}) {
    graphs.push_back(
        {std::to_string(count) + " kernels", "", [=] { return Chain().DistinctKernels(count).Finish(); }});
  }
  for (const int32_t window : {3, 2048}) {
    graphs.push_back({"pool of " + std::to_string(window), "",
                      [=] { return Chain(DType::kFp32, {1, 2050, 2050, 1}).Pool(window).Finish(); }});
  }
  return graphs;
}

}  // namespace tosavk::zoo
