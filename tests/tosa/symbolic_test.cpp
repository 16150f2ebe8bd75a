// A graph with symbolic sizes gets only the guards that it needs to stay valid.
#include "base/shape_env.h"
#include "tests/tosa/testing.h"
#include "tosa/quantize.h"
#include "tosa/weight_matrices.h"

namespace tosavk::tosa {
namespace {

struct SymbolicGraph : testing::Test {
  // The guards after verifying, a line each.
  std::string Guards(const Graph& graph) {
    EXPECT_EQ(Lines(Verify(graph, InferTarget(graph))), "");
    std::string text;
    for (const auto& guard : env->Describe().guards) text += guard.condition + "\n";
    return text;
  }

  std::shared_ptr<ShapeEnv> env = std::make_shared<ShapeEnv>();
  Builder b{env};
  // Equal by coincidence, from 9 to 32.
  Size n = env->AddDimension("n", 12), m = env->AddDimension("m", 12);
};

TEST_F(SymbolicGraph, ShapesFollowFromTheRulesWithNoGuard) {
  const ValueId x = b.Input(kFp32, {2, n, m}), image = b.Input(kFp32, {n, 2 * m, n, 3});
  const std::pair<ValueId, Shape> cases[] = {
      {b(Op::kAdd, {b.Input(kFp32, {1, n, 1}), b.Input(kFp32, {2, 1, m})}), {2, n, m}},
      {b(Op::kAbs, {b.Constant(kFp32, {n, 3}, {1})}), {n, 3}},
      {b(Op::kConcat, {x, b.Input(kFp32, {2, m, m})}, {.axis = 1}), {2, n + m, m}},
      {b.Pad(x, {0, 0, n, m, m - 9, 1}), {2, 2 * n + m, 2 * m - 8}},
      {b.Slice(x, {0, n - 1, 2}, {2, 1, m - 2}), {2, 1, m - 2}},
      {b(Op::kTile, {x, b.Sizes({n, 1, 2})}), {2 * n, n, 2 * m}},
      {b.Reshape(x, {m, 2 * n}), {m, 2 * n}},
      {b(Op::kMatMul, {x, b.Transpose(x, {0, 2, 1})}), {2, n, n}},
      {b(Op::kGather, {x, b.Iota({2, m})}), {2, m, m}},
      {b(Op::kAdd, {b.Iota({n, 1}), b.Integers({1, 2}, {m, 7})}), {n, 2}},
      {b(Op::kConv2d, {image, b.Random(kFp32, {5, 3, 3, 3})}, {.stride = {2, 1}, .pad = {1, 0, 0, 0}}),
       {n, m, n - 2, 5}},
      {b(Op::kTransposeConv2d, {image, b.Random(kFp32, {5, 3, 3, 3})}, {.stride = {2, 1}}),
       {n, 4 * m + 1, n + 2, 5}},
      {b(Op::kResize, {image, b.Sizes({n - 1, 2 * m - 1, 2, 1}), b.Sizes({0, 0}), b.Sizes({0, 1})}),
       {n, n, 2 * n, 3}}};
  for (const auto& [id, shape] : cases) EXPECT_TRUE(Same(b[id].shape, shape)) << ShapeText(shape);
  EXPECT_EQ(Guards(b.Finish({x})), "");
}

TEST_F(SymbolicGraph, SizesThatMustBeEqualAreGuarded) {
  Guards(b.Finish({b(Op::kAdd, {b.Input(kFp32, {n - 11}), b.Input(kFp32, {m - 11})})}));
  EXPECT_TRUE(env->Bind(std::vector<int64_t>{30, 30}));
  EXPECT_FALSE(env->Bind(std::vector<int64_t>{30, 29}));
  EXPECT_FALSE(env->Bind(std::vector<int64_t>{11, 11}));  // An empty tensor.
}

TEST_F(SymbolicGraph, ASliceStaysInItsTensor) {
  Guards(b.Finish({b.Slice(b.Random(kFp32, {20}), {0}, {n})}));
  EXPECT_TRUE(env->Bind(std::vector<int64_t>{20, 9}));
  EXPECT_FALSE(env->Bind(std::vector<int64_t>{21, 9}));
}

TEST_F(SymbolicGraph, TheLevelSuitsTheWholeClass) {
  const Graph graph = b.Finish({b(Op::kAbs, {b.Input(kInt32, {n, m, 1 << 20})})});
  EXPECT_EQ(InferTarget(graph).level, Level::kNone);
  EXPECT_EQ(Guards(graph), "");
  EXPECT_EQ(Lines(Verify(graph, {.level = Level::k8K})), "");
  EXPECT_FALSE(env->Bind(std::vector<int64_t>{32, 16}));
}

TEST_F(SymbolicGraph, ItsConstantsMustBeWellFormed) {
  const auto refusal = [&](Value value) {
    Graph graph = b.Finish({});
    graph.values.push_back(std::move(value));
    return Lines(Verify(graph, {}));
  };
  EXPECT_TRUE(Has(refusal({.type = kInt32, .shape = {3}, .symbolic = {n, m}}), "needs 3 sizes, but has 2"));
  EXPECT_TRUE(Has(refusal({.type = kInt32, .shape = {1}, .symbolic = {n * INT32_MAX}}), "must be int32"));
  EXPECT_TRUE(Has(refusal({.type = kFp32, .shape = {n}, .is_iota = true}), "must be int32"));
  EXPECT_TRUE(Has(refusal({.type = kInt32, .shape = {1}, .symbolic = {n}, .is_iota = true}), "two kinds"));
  EXPECT_THROW(Write(b.Finish({})), std::logic_error);
}

TEST_F(SymbolicGraph, WeightsAreQuantizedWithNoGuard) {
  const ValueId weight = b.Random(kFp32, {1, 64, 96}), experts = b.Random(kFp32, {1, 4, 96 * 64});
  const ValueId x = b(Op::kMatMul, {b.Input(kFp32, {n, m, 64}), b(Op::kTile, {weight, b.Sizes({n, 1, 1})})});
  const ValueId chosen = b.Reshape(b(Op::kGather, {experts, b.Input(kInt32, {1, n})}), {n, 64, 96});
  const ValueId y = b(Op::kMatMul, {x, b.Transpose(chosen, {0, 2, 1})});
  Graph graph = b.Finish({b(Op::kMatMul, {b.Transpose(x, {0, 2, 1}), y})});
  const std::map<ValueId, WeightMatrix> found = FindWeightMatrices(graph);
  EXPECT_EQ(std::pair(found.at(weight).terms, found.at(weight).inner), (std::pair<int64_t, int64_t>(64, 96)));
  EXPECT_EQ(std::pair(found.at(experts).terms, found.at(experts).inner),
            (std::pair<int64_t, int64_t>(96, 1)));
  ConstantCache cache;
  ASSERT_TRUE(QuantizeWeights(graph, kInt8, cache));
  EXPECT_FALSE(graph.values[weight].IsConstant());
  EXPECT_EQ(Guards(graph), "");
}

}  // namespace
}  // namespace tosavk::tosa
