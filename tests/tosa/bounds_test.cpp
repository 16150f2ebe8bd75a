// What a file can make the reader and the verifier spend.
#include "tests/tosa/raw_file.h"

namespace tosavk::tosa {
namespace {

// Unbounded, each of these would take hours or terabytes.
TEST(Bounds, BoundsWhatRepeatedReferencesCost) {
  const std::string kTooMany = "ResourceLimit: the graph has";
  EXPECT_REFUSED(kTooMany, f.Main(Operators(100'000, f.Operator(Op::kConcat, Names(100'000, "a"), {})), {}));
  EXPECT_REFUSED(kTooMany, f.Main({}, Tensors(100'000, f.Tensor("a", kBool, {}, std::vector(1'000'000, 1)))));
  EXPECT_REFUSED(kTooMany,
                 f.Finish(std::vector(100'000, f.Region("main", Blocks(100'000, f.Block("main"))))));
  const auto tower = [](File& f, int height, size_t width) {
    Blocks blocks = {f.Block("main", {f.If("1")}, {f.Tensor("c")}, {"c"}), f.Block(std::to_string(height))};
    for (int i = 1; i < height; ++i)
      blocks.push_back(f.Block(std::to_string(i), Operators(width, f.If(std::to_string(i + 1)))));
    return f.Finish({f.Region("main", blocks)});
  };
  EXPECT_REFUSED(kTooMany, tower(f, 15, 50));
  EXPECT_REFUSED("nested more than 16 deep", tower(f, 5000, 1));
}

// The innermost block is invalid, so a refusal for its cost shows that it was never read.
TEST(Bounds, NestingIsRefusedBeforeAnyBlockIsRead) {
  const auto tower = [](int height) {
    File f;
    const auto broken = f.Operator(Op::kIdentity, {"lost"}, {"lost"});
    Blocks blocks = {f.Block("main", {f.If("1")}, {f.Tensor("c")}, {"c"}),
                     f.Block(std::to_string(height), {broken})};
    for (int i = 1; i < height; ++i)
      blocks.push_back(f.Block(std::to_string(i), {f.If(std::to_string(i + 1))}));
    return f.Finish({f.Region("main", blocks)});
  };
  // Each COND_IF runs its block twice: 1 + 2 + ... + 64 operators.
  EXPECT_TRUE(Has(Refusals(tower(6), {.max_operators = 127}), "no such tensor"));
  EXPECT_TRUE(Has(Refusals(tower(6), {.max_operators = 126}), "more than 126 operators"));
  EXPECT_TRUE(Has(Refusals(tower(200), {.max_nesting = 200}), "more than 25000 operators"));
}

TEST(Bounds, ASharedBlockCountsWhereItLiesDeepest) {
  File f;
  const auto file = f.Finish(
      {f.Region("main", {f.Block("main", {f.If("a"), f.If("b")}, {f.Tensor("c")}, {"c"}),
                         f.Block("b", {f.If("a")}), f.Block("a", {f.If("leaf")}), f.Block("leaf")})});
  EXPECT_EQ(Refusals(file, {.max_nesting = 3}), "");
  EXPECT_TRUE(Has(Refusals(file, {.max_nesting = 2}), "nested more than 2 deep"));
}

TEST(Bounds, AListOfNamesHasALongest) {
  const auto outputs = [](size_t count) {
    File f;
    return f.Finish({f.Region("main", {f.Block("main", {}, {f.Tensor("a")}, {"a"}, Names(count, "a"))})});
  };
  EXPECT_EQ(Refusals(outputs(4096)), "");
  EXPECT_TRUE(Has(Refusals(outputs(4097)), "ResourceLimit: the graph has a list of 4097"));
  EXPECT_REFUSED("a list of 4097", f.Main({f.Operator(Op::kConcat, Names(4097, "a"), {})}, {}));
}

TEST(Bounds, EachUseOfAVariableCountsAsAnOperator) {
  File f;
  const auto variable = wire::CreateTensorDirect(f.out, "v", nullptr, 7, nullptr, true);
  const auto file = f.Main({f.Operator(Op::kAdd, {"v", "v"}, {"v"})}, {variable});
  EXPECT_EQ(Refusals(file, {.max_operators = 4}), "");
  EXPECT_TRUE(Has(Refusals(file, {.max_operators = 3}), "more than 3 operators"));
}

TEST(Bounds, ConstantsCannotShareTheirDataWithoutEnd) {
  const auto sharing = [](int count) {
    File f;
    const std::vector<int32_t> shape = {1 << 20};
    Operators operators;
    Tensors tensors;
    for (int i = 0; i < count; ++i) {
      const std::string name = std::to_string(i);
      operators.push_back(f.Operator(Op::kConst, {}, {name}));
      tensors.push_back(wire::CreateTensorDirect(f.out, name.c_str(), &shape, 3, nullptr, false, false,
                                                 nullptr, 1 << 20, 1 << 20));
    }
    std::vector<std::byte> file = f.Main(operators, tensors);
    file.resize(2 << 20);
    return file;
  };
  // 64 MiB, and 16 times the file's 2 MiB.
  EXPECT_EQ(Refusals(sharing(96)), "");
  EXPECT_TRUE(Has(Refusals(sharing(97)), "ResourceLimit: the graph has constants that share their data"));
}

TEST(Bounds, KeepsToTheHostsLimits) {
  const std::vector<std::byte> bytes = Write(Sampler());
  EXPECT_TRUE(Has(Refusals(bytes, {.max_artifact_bytes = bytes.size() - 1}), "ResourceLimit: the model has"));
  EXPECT_TRUE(
      Has(Refusals(bytes, {.max_operators = 10}), "ResourceLimit: the graph has more than 10 operators"));
  EXPECT_TRUE(Has(Refusals(bytes, {.max_nesting = 1}), "ResourceLimit: block"));
  EXPECT_EQ(Refusals(bytes, {.max_artifact_bytes = bytes.size(), .max_nesting = 2}), "");
}

}  // namespace
}  // namespace tosavk::tosa
