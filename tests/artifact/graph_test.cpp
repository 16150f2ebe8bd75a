// Graphs with symbolic sizes through the second artifact format, with no device.
#include "artifact/graph.h"

#include <gmock/gmock.h>

#include "artifact/shapes.h"
#include "compiler/compile.h"
#include "tests/compiler/devices.h"
#include "tests/kernels/symbolic_cases.h"
#include "tests/vulkan/support/harness.h"
#include "tosa/verifier.h"

namespace tosavk::artifact {
namespace {

using test::Must;
using testing::HasSubstr;

Result<tosa::Graph> Unpacked(const Packed& packed, uint64_t nanoseconds = 0) {
  return WithinLimits([&] { return Unpack(packed.file, packed.symbols, packed.weights, {}, nanoseconds); });
}

std::vector<std::string> KernelsOf(const tosa::Graph& graph) {
  std::vector<std::string> families;
  for (const compiler::Kernel& kernel : Must(compiler::Compile(graph, zoo::Devices()[0].caps)).kernels)
    families.push_back(kernel.family);
  std::ranges::sort(families);
  return families;
}

TEST(Graph, EachCaseComesToTheKernelsAndTheClassThatItHasAtHome) {
  for (size_t index = 0; const zoo::SymbolicCase& c : zoo::SymbolicCases()) {
    if (index++ % 4 != 0 && !test::FullLane()) continue;
    SCOPED_TRACE(c.name);
    const std::vector<std::vector<int64_t>> shapes = c.Shapes(16);
    const tosa::Graph home = c.Graph(c.types[0], shapes[2], true),
                      guest = c.Graph(c.types[0], shapes[2], true);
    const Packed packed = Pack(guest, nullptr);
    const tosa::Graph host = Must(Unpacked(packed));
    ASSERT_TRUE(tosa::Verify(host, {}).empty());
    EXPECT_EQ(KernelsOf(host), KernelsOf(home));
    Must(Replay(host.env->List(), *guest.env));
    for (const std::vector<int64_t>& sizes : shapes) {
      EXPECT_EQ(host.env->Bind(sizes).has_value(), home.env->Bind(sizes).has_value());
      EXPECT_EQ(guest.env->Bind(sizes).has_value(), home.env->Bind(sizes).has_value());
    }
  }
}

// The negation of n = 5 elements, once `spoil` has had its symbols.
Packed Negation(const std::function<void(Symbols&)>& spoil) {
  const auto env = std::make_shared<ShapeEnv>();
  tosa::Builder b(env);
  const tosa::ValueId x = b.Input(DType::kInt32, {env->AddDimension("n", 5)}, "x");
  Packed packed = Pack(b.Finish({b(tosa::Op::kBitwiseNot, {x})}), nullptr);
  Symbols symbols = Must(Decode<Symbols>(packed.symbols));
  spoil(symbols);
  packed.symbols = Encode(symbols);
  return packed;
}

const Polynomial kN = Polynomial::Of(0);

TEST(Graph, BadSymbolsAreRefusedWithTheirCause) {
  using Spoil = std::function<void(Symbols&)>;
  const std::pair<Spoil, const char*> cases[] = {
      {[](Symbols& s) { s.sizes[0] = Polynomial::Of(1); }, "atom 1 before it is defined"},
      {[](Symbols& s) { s.shapes.atoms.push_back({kN, Polynomial::Of(1)}); }, "atom 1 before it is defined"},
      {[](Symbols& s) { s.shapes.atoms.push_back({kN, kN - 5}); }, "divided by 0"},
      {[](Symbols& s) { s.shapes.guards.push_back({kN - 6, ShapeEnv::Relation::kNotNegative}); },
       "does not hold"},
      {[](Symbols& s) { s.shapes.guards.push_back({kN, ShapeEnv::Relation{9}}); }, "does not hold"},
      {[](Symbols& s) { s.sizes[0] = kN * (INT64_MAX / 2); }, "overflows"},
      {[](Symbols& s) { s.sizes[0] = (kN - 5) * (int64_t{1} << 50) + 5; }, "may pass 2^48"},
      {[](Symbols& s) { s.values[0].shape = {1}; }, "does not exist"},
      {[](Symbols& s) { s.values[0].is_iota = true; }, "whether it is a constant"},
      {[](Symbols& s) { s.shapes.atoms.resize(kMaxAtoms + 1); }, "over 2048 dimensions and quotients"},
      {[](Symbols& s) { s.values[0].name.resize(kMaxSymbolsBytes); }, "the limit is 8388608"},
  };
  for (const auto& [spoil, cause] : cases) {
    const Result<tosa::Graph> graph = Unpacked(Negation(spoil));
    ASSERT_FALSE(graph) << cause;
    EXPECT_THAT(graph.error().message, HasSubstr(cause));
  }
}

TEST(Graph, SizesThatAgreeOnlyAtHandNarrowTheClass) {
  const Packed packed = Negation([](Symbols& s) {
    s.sizes.push_back(2 * kN - 5);
    s.values[1].shape = {1};
  });
  const tosa::Graph graph = Must(Unpacked(packed));
  ASSERT_TRUE(tosa::Verify(graph, {}).empty());
  EXPECT_TRUE(graph.env->Bind({{5}}));
  EXPECT_FALSE(graph.env->Bind({{6}}));
}

TEST(Graph, AQuotientOfExtremeNumbersIsRight) {
  constexpr int64_t kHuge = INT64_MAX - 15;
  const Packed packed = Negation([](Symbols& s) {
    s.shapes.atoms.push_back({kN - (INT64_MAX - 1), kHuge});  // It is -2 up to n = 13, and -1 from there.
    s.shapes.guards.push_back({Polynomial::Of(1) + 2, ShapeEnv::Relation::kZero});
  });
  EXPECT_TRUE(Must(Unpacked(packed)).env->Bind({{8}}));
}

TEST(Graph, ExpressionsEndAtTheirLimits) {
  // Each partial sum of each is a new expression.
  const Packed large = Negation([](Symbols& s) {
    s.shapes.atoms.resize(200, s.shapes.atoms[0]);
    for (int64_t factor = 1; factor < 20; ++factor) {
      Polynomial& sum = s.sizes.emplace_back();
      for (uint32_t atom = 0; atom < 200; ++atom) sum = sum + Polynomial::Of(atom) * factor;
    }
  });
  EXPECT_THAT(Unpacked(large).error().message, HasSubstr("over 262144 terms"));
  EXPECT_EQ(Unpacked(large, /*nanoseconds=*/1).error().code, ErrorCode::kDeadlineExpired);
}

TEST(Graph, EachPrefixOfItsSymbolsIsRefused) {
  Packed packed = Negation([](Symbols&) {});
  for (packed.symbols.pop_back(); !packed.symbols.empty(); packed.symbols.pop_back())
    EXPECT_THAT(Unpacked(packed).error().message, HasSubstr("cut short"));
}

}  // namespace
}  // namespace tosavk::artifact
