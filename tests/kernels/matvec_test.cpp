// A matrix-vector product takes the norm of its vector, and the work on its results, into its own kernel.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "compiler/cost/model.h"
#include "tests/compiler/planning.h"
#include "tests/compiler/quantized.h"
#include "tests/kernels/runner.h"
#include "tosa/builder.h"
#include "tosa/checks.h"

namespace tosavk::compiler {
namespace {

using enum tosa::Op;
using tosa::ValueId;

constexpr int64_t kTerms = 200, kRows = 96;

// Its first two inputs are the vector and the matrix.
struct Product {
  tosa::Builder b;
  ValueId x = b.Input(DType::kFp32, {1, 1, kTerms}), matrix = b.Input(DType::kFp32, {1, kRows, kTerms});

  ValueId Of(ValueId vector) { return b(kMatMul, {vector, b.Transpose(matrix, {0, 2, 1})}); }
  // Rows from `first` on of each tile, as [tiles, count].
  ValueId Part(ValueId y, int64_t tile, int64_t first, int64_t count) {
    return b.Slice(b.Reshape(y, {kRows / tile, tile}), {0, first}, {kRows / tile, count});
  }
};

Numbers Multiply(const Numbers& vector, const Numbers& matrix) {
  Numbers y(kRows);
  for (int64_t i = 0; i < kRows * kTerms; ++i) y[i / kTerms] += vector[i % kTerms] * matrix[i];
  return y;
}

size_t Dispatches(const tosa::Graph& graph) { return Compile(graph, Hopper())->run.dispatches.size(); }

// With so many units the cost model takes the device for mostly idle, and so fuses.
Setup AnyConfig(uint32_t seed) {
  const auto any = [random = std::mt19937(seed)](const Workload& workload, const DeviceCaps& caps,
                                                 const KernelConfig& usual) mutable {
    if (!std::holds_alternative<MatVecWorkload>(workload)) return usual;
    DeviceCaps all = caps;

    all.compute_units = 1 << random() % 8;
    const std::vector<KernelConfig> configs = Candidates(workload, all);
    return configs[random() % configs.size()];
  };
  return {.without = seed % 3 == 0 ? "subgroups" : "",
          .lower_limits = [](DeviceCaps& caps) { caps.compute_units = Hopper().compute_units; },
          .options = {.poison = true, .choose = any}};
}

void ExpectInOneKernel(const tosa::Graph& graph, const Numbers& expected) {
  EXPECT_EQ(Dispatches(graph), 1);
  for (uint32_t seed = 0; seed < 6; ++seed) {
    Setup setup = AnyConfig(seed);
    setup.edit_plan = [](Plan& plan) { EXPECT_EQ(plan.run.dispatches.size(), 1); };
    EXPECT_LT(RelativeError(RunGraph(graph, RandomInputs(graph), setup)[0], expected), 1e-6) << seed;
  }
}

TEST(MatVec, ComputesTheNormOfItsVectorUnlessAnotherReadsThat) {
  const auto normed = [](bool gives_norm) {
    Product p;
    const ValueId centred = p.b(kSub, {p.x, p.b(kReduceSum, {p.x}, {.axis = 2})});
    const ValueId squares = p.b(kReduceSum, {p.b(kMul, {centred, centred})}, {.axis = 2});
    const ValueId norm = p.b(kMul, {centred, p.b(kRsqrt, {squares})}), y = p.Of(norm);
    return p.b.Finish(gives_norm ? std::vector{y, norm} : std::vector{y});
  };
  std::vector<Numbers> inputs = RandomInputs(normed(false));
  const double sum = std::ranges::fold_left(inputs[0], 0.0, std::plus());
  double squares = 0;
  for (double& x : inputs[0]) x -= sum;
  for (const double x : inputs[0]) squares += x * x;
  for (double& x : inputs[0]) x /= std::sqrt(squares);
  ExpectInOneKernel(normed(false), Multiply(inputs[0], inputs[1]));
  EXPECT_EQ(Dispatches(normed(true)), 2);
}

TEST(MatVec, MultipliesAGateAndItsValueWhereverTheyLie) {
  for (const int64_t tile : {2, 24, 96}) {
    Product p;
    const ValueId y = p.Of(p.x), gate = p.Part(y, tile, 0, tile / 2),
                  value = p.Part(y, tile, tile / 2, tile / 2);
    const tosa::Graph graph = p.b.Finish({p.b(kMul, {p.b(kAbs, {gate}), value})});
    const std::vector<Numbers> inputs = RandomInputs(graph);
    const Numbers rows = Multiply(inputs[0], inputs[1]);
    Numbers expected;
    for (int64_t i = 0; i < kRows; ++i) {
      if (i % tile < tile / 2) expected.push_back(std::abs(rows[i]) * rows[i + tile / 2]);
    }
    ExpectInOneKernel(graph, expected);
  }
}

TEST(MatVec, TakesAMatrixThatNeedsNoLoad) {
  Product p;
  p.matrix = p.b.Constant(DType::kFp32, {1, kRows, kTerms}, Numbers(kRows * kTerms, 2));
  const tosa::Graph graph = p.b.Finish({p.Of(p.x)});
  ExpectInOneKernel(graph, Multiply(RandomInputs(graph)[0], Numbers(kRows * kTerms, 2)));
}

TEST(MatVec, LeavesWorkThatReadsAcrossPatchesToAnotherKernel) {
  Product p;
  const ValueId y = p.Of(p.x);
  const tosa::Graph graph = p.b.Finish({p.b(kSub, {p.Part(y, kRows, 1, 48), p.Part(y, kRows, 0, 48)})});
  const std::vector<Numbers> inputs = RandomInputs(graph);
  const Numbers rows = Multiply(inputs[0], inputs[1]);
  Numbers expected;
  for (int64_t i = 0; i < 48; ++i) expected.push_back(rows[i + 1] - rows[i]);
  EXPECT_EQ(Dispatches(graph), 2);
  EXPECT_LT(RelativeError(RunGraph(graph, inputs, AnyConfig(1))[0], expected), 1e-6);
}

// Of the six heads, two are rotated and stored as keys, and two are stored as values.
TEST(MatVec, StoresIntoCachesUnlessTheRunHasFailed) {
  constexpr int64_t kHead = 16, kHalf = 8, kContext = 5, kCache = 2 * kContext * kHead;
  Product p;
  tosa::Builder& b = p.b;
  const ValueId position = b.Input(DType::kInt32, {2, 1}), heads = b.Reshape(p.Of(p.x), {6, 1, kHead});
  const auto part = [&](int64_t head, int64_t first, int64_t count) {
    return b.Slice(heads, {head, 0, first}, {2, 1, count});
  };
  const ValueId turned = b(kConcat, {part(2, kHalf, kHalf), b(kAbs, {part(2, 0, kHalf)})}, {.axis = 2});
  std::vector<ValueId> outputs = {part(0, 0, kHead)};
  const std::array rows_to_store = {b(kAdd, {part(2, 0, kHead), turned}), part(4, 0, kHead)};
  const std::array caches = {b.AddVariable("keys", DType::kFp32, {2, kContext, kHead}, Numbers(kCache)),
                             b.AddVariable("values", DType::kFp32, {2, kContext, kHead}, Numbers(kCache))};
  for (const size_t i : {0, 1})
    b.WriteVariable(caches[i], b(kScatter, {b.ReadVariable(caches[i]), position, rows_to_store[i]}));
  for (const uint32_t cache : caches) outputs.push_back(b(kAbs, {b.ReadVariable(cache)}));
  const tosa::Graph graph = b.Finish(outputs);
  const Plan plan = *Compile(graph, Hopper());
  for (const Dispatch& dispatch : plan.run.dispatches)
    EXPECT_NE(plan.kernels[dispatch.kernel].family, "scatter");

  const Numbers x = RandomNumbers(DType::kFp32, kTerms, 1),
                matrix = RandomNumbers(DType::kFp32, kRows * kTerms, 2);
  const Numbers rows = Multiply(x, matrix);
  Numbers keys(kCache), values(kCache);
  for (int64_t i = 0; i < 2 * kHead; ++i) {
    const int64_t at = (i / kHead * kContext + 3) * kHead + i % kHead, key = 2 * kHead + i;
    keys[at] = std::abs(rows[key] + (i % kHead < kHalf ? rows[key + kHalf] : std::abs(rows[key - kHalf])));
    values[at] = std::abs(rows[4 * kHead + i]);
  }
  for (uint32_t seed = 0; seed < 6; ++seed) {
    const std::vector<Outcome> outcomes =
        RunInTurn(graph, {{x, matrix, {1, kContext}}, {x, matrix, {3, 3}}}, AnyConfig(seed));
    EXPECT_TRUE(outcomes[0].error.contains("SCATTER"));
    EXPECT_LT(RelativeError(outcomes[1].outputs[0], {rows.begin(), rows.begin() + 2 * kHead}), 1e-6);
    EXPECT_LT(RelativeError(outcomes[1].outputs[1], keys), 1e-6);
    EXPECT_LT(RelativeError(outcomes[1].outputs[2], values), 1e-6);
  }
}

// With fusion off, each operator rounds to FP16 as the graph spells it.
TEST(MatVec, AppliesTheScalesOfANormAndOfBlocksAfterItsSums) {
  using Weights = zoo::QuantizedProduct;
  for (const auto codes :
       {Weights::Codes::kBytes, Weights::Codes::kWithZeroPoints, Weights::Codes::kNibblesByConcat}) {
    tosa::Builder b;
    const ValueId x = b.Cast(b.Input(DType::kFp16, {1, 1, Weights::kPieceK}), DType::kFp32);
    const ValueId scale = b(kRsqrt, {b(kReduceSum, {b(kMul, {x, x})}, {.axis = 2})});
    const ValueId norm = b(
        kMul, {b.Random(DType::kFp16, {1, 1, Weights::kPieceK}), b.Cast(b(kMul, {x, scale}), DType::kFp16)});
    const ValueId matrix =
        b.Reshape(Weights{.codes = codes}.Piece(b), {1, Weights::kPieceN, Weights::kPieceK});
    tosa::Graph graph = b.Finish({b(kMatMul, {norm, b.Transpose(matrix, {0, 2, 1})}, {}, DType::kFp32)});
    tosa::MarkOverflowAsError(graph);
    EXPECT_EQ(Dispatches(graph), 1);
    for (const double outlier : {0.5, 60000.0}) {
      std::vector<Numbers> inputs = RandomInputs(graph);
      inputs[0][5] = outlier;
      const Numbers expected = RunGraph(graph, inputs, {.options = {.fusion = false}})[0];
      EXPECT_LT(RelativeError(RunGraph(graph, inputs, AnyConfig(1))[0], expected), 0x1p-10);
    }
  }
}

// Each result is an infinity with the sign of its weight, or NaN if that is zero.
TEST(MatVec, KeepsAnInfinityOfTheVectorThroughQuantizedWeights) {
  using Weights = zoo::QuantizedProduct;
  for (const auto codes :
       {Weights::Codes::kBytes, Weights::Codes::kWithZeroPoints, Weights::Codes::kNibblesByConcat}) {
    tosa::Builder b;
    const ValueId x = b.Input(DType::kFp16, {1, 1, Weights::kPieceK});
    const ValueId matrix =
        b.Reshape(Weights{.codes = codes}.Piece(b), {1, Weights::kPieceN, Weights::kPieceK});
    tosa::Graph graph = b.Finish({b(kMatMul, {x, b.Transpose(matrix, {0, 2, 1})}, {}, DType::kFp32)});
    tosa::MarkOverflowAsError(graph);
    for (const uint32_t place : {0U, 5U, uint32_t{Weights::kPieceK - 1}}) {
      std::vector<Numbers> inputs = RandomInputs(graph);
      inputs[0][place] = -INFINITY;
      const Numbers expected = RunGraph(graph, inputs, {.options = {.fusion = false}})[0];
      const Numbers found = RunGraph(graph, inputs, AnyConfig(place))[0];
      EXPECT_TRUE(std::ranges::contains(expected, -INFINITY));
      EXPECT_TRUE(std::ranges::equal(found, expected, [](double a, double c) {
        return a == c || (std::isnan(a) && std::isnan(c));
      })) << place;
    }
  }
}

TEST(MatVec, ShiftsAndMasksEveryByteInEveryPlaceOfAWord) {
  Numbers bytes;
  for (int i = 0; i < 4 * 257; ++i) bytes.push_back(i % 257 % 256 - 128);
  for (const int amount : {0, 3, 4, 7}) {
    tosa::Builder b;
    const ValueId x = b.Input(DType::kInt8, {std::ssize(bytes)}),
                  by = b.Constant(DType::kInt8, {1}, {1.0 * amount});
    const ValueId right = b(kLogicalRightShift, {x, by}), left = b(kLogicalLeftShift, {x, by});
    const ValueId mixed = b(kBitwiseOr, {b(kBitwiseAnd, {right, by}), b(kReverse, {left}, {.axis = 0})});
    std::vector<Numbers> expected(3);
    for (size_t i = 0; i < bytes.size(); ++i) {
      const auto byte = [&](size_t at) { return static_cast<uint8_t>(static_cast<int>(bytes[at])); };
      expected[0].push_back(static_cast<int8_t>(byte(i) >> amount));
      expected[1].push_back(static_cast<int8_t>(byte(i) << amount));
      expected[2].push_back(
          static_cast<int8_t>((byte(i) >> amount & amount) | byte(bytes.size() - 1 - i) << amount));
    }
    const tosa::Graph graph =
        b.Finish({b.Cast(right, DType::kFp32), b.Cast(left, DType::kFp16), b.Cast(mixed, DType::kFp32)});
    EXPECT_EQ(RunGraph(graph, {bytes}), expected);
  }
}

}  // namespace
}  // namespace tosavk::compiler
