// Arm's generator supplies a case for most ERROR_IFs (tests/oracle). Here are the rules that it lacks,
// the levels, the targets and the wording.
#include <cmath>

#include "tests/tosa/testing.h"
#include "tosa/elements.h"

namespace tosavk::tosa {
namespace {

constexpr Target k8K = {.level = Level::k8K};

std::string Errors(const Builder& b, const Target& target = {}) {
  return Lines(Verify(b.Finish({}), target));
}

#define EXPECT_REFUSED(part, target, ...)      \
  do {                                         \
    Builder b;                                 \
    __VA_ARGS__;                               \
    EXPECT_TRUE(Has(Errors(b, target), part)); \
  } while (false)
#define EXPECT_INVALID(part, ...) EXPECT_REFUSED(part, Target{}, __VA_ARGS__)

// Past level 8K, which does not make it invalid.
#define EXPECT_OVER_8K(part, ...)                             \
  do {                                                        \
    Builder b;                                                \
    __VA_ARGS__;                                              \
    EXPECT_TRUE(Has(Errors(b, k8K), part));                   \
    EXPECT_FALSE(Has(Errors(b, k8K), "InvalidArgument"));     \
    EXPECT_EQ(Errors(b), "");                                 \
    EXPECT_EQ(InferTarget(b.Finish({})).level, Level::kNone); \
  } while (false)

void Nest(Builder& b, ValueId flag, int depth) {
  const auto inner = [&](const Values&) {
    if (depth > 1) Nest(b, flag, depth - 1);
    return Values{};
  };
  b.If(flag, {}, inner, [](const Values&) { return Values{}; });
}

TEST(Verifier, NamesTheOperatorTheTensorAndTheRule) {
  Builder b;
  b(Op::kAdd, {b.Input(kFp32, {2, 3}, "x"), b.Input(kFp32, {2, 4}, "y\nz")});
  b(Op::kExp, {b.Input(kInt8, {2}, "q")});
  Graph graph = b.Finish({});
  graph.blocks[0].operators[0].location = "model.py:7";
  EXPECT_EQ(Lines(Verify(graph, {})),
            "InvalidArgument: ADD \"t2\" at \"model.py:7\": axis 1 of input2 \"y\\nz\" (fp32 [2, 4]) must be "
            "1 or 3 "
            "to broadcast\n"
            "InvalidArgument: EXP \"t4\": input \"q\" (int8 [2]) must have type fp16 or bf16 or fp32\n");
}

TEST(Verifier, CapsItsReasonsAndPutsInvalidFirst) {
  Builder b;
  const ValueId x = b.Input(kInt8, {2});
  for (int i = 0; i < 100; ++i) b(Op::kCustom, {x}, {.custom_name = "warp"});
  EXPECT_TRUE(Has(Errors(b), "Unsupported: CUSTOM \"t1\": the custom operator \"warp\" is not supported"));
  b(Op::kExp, {x});
  const std::vector<Error> errors = Verify(b.Finish({}), {});
  ASSERT_EQ(errors.size(), kMaxErrors);
  EXPECT_EQ(errors[0].code, ErrorCode::kInvalidArgument);
}

TEST(Verifier, RefusesWhatTheCompilerCouldNotTrust) {
  EXPECT_INVALID("256 entries", b(Op::kTable, {b.Input(kInt8, {4}), b.Random(kInt8, {255})}));
  EXPECT_INVALID("3 element(s)", b.Rescale(b.Input(kInt32, {3}), kInt8, {1, 1}));
  EXPECT_INVALID("shape [1]",
                 b(Op::kMul, {b.Input(kInt32, {2}), b.Input(kInt32, {2}), b.Random(kInt8, {2})}));
  EXPECT_INVALID("stride must have 2",
                 b(Op::kMaxPool2d, {b.Input(kInt8, {1, 2, 2, 1})}, {.kernel = {1, 1}, .stride = {1}}));
  EXPECT_INVALID("input channels",
                 b(Op::kConv2d, {b.Input(kFp32, {1, 2, 2, 3}), b.Random(kFp32, {1, 1, 1, 4})}));
  EXPECT_INVALID("[N, C, W]", b(Op::kMatMul, {b.Input(kFp32, {1, 2, 3}), b.Input(kFp32, {1, 4, 2})}));
  EXPECT_INVALID("batch size", b(Op::kGather, {b.Input(kFp32, {2, 2, 3}), b.Input(kInt32, {1, 4})}));
  EXPECT_INVALID("shape [1, 4, 3]", b(Op::kScatter, {b.Input(kFp32, {1, 5, 3}), b.Input(kInt32, {1, 4}),
                                                     b.Input(kFp32, {1, 4, 2})}));
  EXPECT_INVALID(
      "BILINEAR widens",
      b(Op::kResize, {b.Input(kInt8, {1, 1, 1, 1}), b.Sizes({1, 1, 1, 1}), b.Sizes({0, 0}), b.Sizes({0, 0})},
        {}, kInt32));
  EXPECT_INVALID("NaN", b.Clamp(b.Input(kFp16, {1}), NAN, 1));
  EXPECT_INVALID("out of range", b.Slice(b.Input(kFp32, {4}), {INT64_MAX}, {1}));
  EXPECT_INVALID("each dimension", b.Reshape(b.Input(kFp32, {4}), {-2, -2}));
  EXPECT_INVALID("dynamic", b.Input(kFp32, {-1, 3}));
  EXPECT_INVALID("needs 16 bytes", b.Constant(kFp32, {4}, {1, 2}));
  EXPECT_INVALID("ResourceLimit", b.Input(kInt8, {INT32_MAX, INT32_MAX, INT32_MAX}));
  EXPECT_INVALID("int8, fp16 or fp32", b.AddVariable("v", kInt32, {1}));
  EXPECT_INVALID("shape of variable", b.WriteVariable(b.AddVariable("v", kInt8, {1}), b.Input(kInt8, {2})));
}

TEST(Verifier, ValuesAreDefinedOnceAndBeforeUse) {
  Builder b;
  ValueId inner = 0;
  const ValueId x = b.Input(kFp32, {2});
  const auto body = [&](const Values&) { return Values{inner = b(Op::kExp, {x})}; };
  const ValueId y = b.If(b.Input(kBool, {}), {}, body, body)[0];
  EXPECT_EQ(Lines(Verify(b.Finish({y}), {})), "");
  EXPECT_TRUE(Has(Lines(Verify(b.Finish({inner}), {})), "used before it is defined"));
  EXPECT_TRUE(Has(Lines(Verify(b.Finish({999}), {})), "does not exist"));

  Graph graph = b.Finish({y});
  graph.blocks[1].operators[0].inputs = {y};
  EXPECT_TRUE(Has(Lines(Verify(graph, {})), "used before it is defined"));
  graph = b.Finish({y});
  graph.blocks[1].operators[0].outputs = {x};
  EXPECT_TRUE(Has(Lines(Verify(graph, {})), "more than once"));
  graph = b.Finish({y});
  graph.blocks[0].operators[0].attributes.else_block = 0;
  EXPECT_TRUE(Has(Lines(Verify(graph, {})), "run twice"));
}

TEST(Verifier, ChecksTheLevel) {
  EXPECT_OVER_8K("rank is 7, over the 6 that level 8K allows", b.Input(kFp32, Shape(7, 1)));
  EXPECT_OVER_8K("size in bytes is 2147483648", b.Input(kFp32, {1 << 29}));
  EXPECT_OVER_8K("kernel is 8193",
                 b(Op::kAvgPool2d, {b.Input(kFp32, {1, 8193, 1, 1})}, {.kernel = {8193, 1}}));
  EXPECT_OVER_8K("stride is 8193",
                 b(Op::kMaxPool2d, {b.Input(kFp32, {1, 1, 1, 1})}, {.kernel = {1, 1}, .stride = {1, 8193}}));
  EXPECT_OVER_8K("pad is 8193", b(Op::kConv2d, {b.Input(kFp32, {1, 1, 1, 1}), b.Input(kFp32, {1, 1, 1, 1})},
                                  {.pad = {0, 0, 8193, 0}}));
  EXPECT_OVER_8K("dilation is 8194",
                 b(Op::kConv2d, {b.Input(kFp32, {1, 4098, 1, 1}), b.Input(kFp32, {1, 2, 1, 1})},
                   {.dilation = {4097, 1}}));
  EXPECT_OVER_8K("kernel is 8193",
                 b(Op::kTransposeConv2d, {b.Input(kFp32, {1, 1, 1, 1}), b.Input(kFp32, {1, 8193, 1, 1})}));
  EXPECT_OVER_8K("transform is 16384", b(Op::kRfft2d, {b.Input(kFp32, {1, 1, 16384})}));
  EXPECT_OVER_8K("scale is 257", b(Op::kResize, {b.Input(kFp32, {1, 2, 2, 1}), b.Sizes({257, 1, 1, 1}),
                                                 b.Sizes({0, 0}), b.Sizes({0, 0})}));
  EXPECT_OVER_8K("inputs is 65", b(Op::kConcat, Values(65, b.Input(kFp32, {1}))));
  EXPECT_OVER_8K("nesting is 7", Nest(b, b.Input(kBool, {}), 7));
  EXPECT_REFUSED("rank is 33, over the 32 that TOSA allows", Target{}, b.Input(kFp32, Shape(33, 1)));
  EXPECT_REFUSED("Unsupported: CONCAT", Target{}, b(Op::kConcat, Values(257, b.Input(kFp32, {1}))));
  EXPECT_REFUSED("InvalidArgument: EXP", k8K, b(Op::kExp, {b.Input(kInt8, Shape(7, 1))}));

  Builder b;
  b(Op::kConcat, Values(64, b.Input(kInt8, Shape(6, 1))));
  b.Input(kInt8, {INT32_MAX});
  Nest(b, b.Input(kBool, {}), 6);
  EXPECT_EQ(Errors(b, k8K), "");
}

TEST(Verifier, AGraphGetsOnlyWhatItsTargetDeclares) {
  const Graph graph = Sampler();
  const Target least = InferTarget(graph);
  EXPECT_EQ(least, (Target{kAllProfiles | kExtInt16 | kExtVariable | kExtControlFlow, Level::k8K}));
  EXPECT_EQ(Lines(Verify(graph, least)), "");
  for (const Features feature : {kProInt, kProFp, kExtInt16, kExtVariable, kExtControlFlow}) {
    const std::vector<Error> errors = Verify(graph, {least.features & ~feature});
    EXPECT_EQ(errors.size(), 1);
    EXPECT_TRUE(Has(Lines(errors), "needs " + FeatureNames(feature) + ", which"));
  }
  const Target profiles = {kAllProfiles};
  EXPECT_REFUSED("EXT-BF16", profiles, b.Input(kBf16, {1}));
  EXPECT_REFUSED("EXT-DOUBLEROUND", profiles,
                 b.Rescale(b.Input(kInt32, {1}), kInt8, {1}, 0, 0, RoundingMode::kDouble));
  EXPECT_REFUSED("EXT-INEXACTROUND", profiles,
                 b.Rescale(b.Input(kInt32, {1}), kInt8, {1}, 0, 0, RoundingMode::kInexact));
  EXPECT_REFUSED("EXT-DYNAMIC", profiles, b(Op::kNegate, {b.Input(kInt8, {3}), b.Input(kInt8, {1})}));
  EXPECT_REFUSED("Unsupported: RESHAPE", Target{},
                 b(Op::kReshape, {b.Input(kInt8, {1}), b.Input(kShape, {1})}));
}

TEST(Target, TheLeastHasAProfileAndThoseOfItsExtensions) {
  Builder b;
  b.Input(kBool, {1});
  EXPECT_EQ(InferTarget(b.Finish({})).features, kProInt);
  b.Input(kBf16, {1});
  EXPECT_EQ(InferTarget(b.Finish({})).features, kProFp | kExtBf16);
}

TEST(Target, Words) {
  const TargetWords words = {0x544f5341, 1, 1, 0, 0, 2, 1, 0x18};
  const Target target = {kProFp | kExtFp8E4M3 | kExtFp8E5M2, Level::k8K};
  EXPECT_EQ(ToWords(target), words);
  EXPECT_EQ(FromWords(words).value(), target);
  const std::pair<size_t, uint32_t> faults[] = {{0, 0},     {1, 2}, {2, 0}, {3, 1}, {4, 65536},
                                                {5, 0},     {5, 4}, {5, 1}, {6, 2}, {7, 1},
                                                {7, 0x800}, {8, 1}, {11, 1}};
  for (const auto& [index, word] : faults) {
    TargetWords malformed = words;
    malformed[index] = word;
    const Result<Target> result = FromWords(malformed);
    EXPECT_TRUE(!result && result.error().code == ErrorCode::kIncompatible) << index << " " << word;
  }
}

TEST(Elements, MatchTheFormatsDefinitions) {
  const struct {
    DType type;
    uint64_t bits;
    double number;
  } exact[] = {{kFp32, 0xc0490fdb, -3.1415927410125732},
               {kFp16, 0x7bff, 65504},
               {kFp16, 1, 0x1p-24},
               {kFp16, 0xfc00, -INFINITY},
               {kBf16, 0x3f81, 1.0078125},
               {kFp8E4M3, 0x7e, 448},
               {kFp8E4M3, 1, 0x1p-9},
               {kFp8E5M2, 0x7b, 57344},
               {kFp8E5M2, 0, 0},
               {kInt4, 9, -7},
               {kInt16, 0x8000, -32768},
               {kInt48, ~uint64_t{0}, -1}};
  for (const auto& [type, bits, number] : exact) {
    EXPECT_EQ(Decode(type, bits), number);
    EXPECT_EQ(Encode(type, number), bits);
  }
  EXPECT_EQ(Encode(kFp16, 2049), 0x6800);  // Ties go to even.
  EXPECT_EQ(Encode(kFp16, 2051), 0x6802);
  EXPECT_EQ(Encode(kFp16, 65520), 0x7c00);
  EXPECT_TRUE(std::isnan(Decode(kFp8E4M3, Encode(kFp8E4M3, 465))));
  const std::vector<double> nibbles = {1, -2, 3};
  EXPECT_EQ(Pack(kInt4, nibbles), (std::vector{std::byte{0xe1}, std::byte{0x03}}));
  EXPECT_EQ(Unpack(kInt4, Pack(kInt4, nibbles), 3), nibbles);
}

}  // namespace
}  // namespace tosavk::tosa
