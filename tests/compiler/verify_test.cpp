#include "compiler/ir/verify.h"

#include <gtest/gtest.h>

#include "compiler/group/fusion.h"
#include "compiler/ir/builder.h"
#include "tests/compiler/planning.h"
#include "tosa/builder.h"
#include "tosa/operators.h"

namespace tosavk::compiler {
namespace {

// %0 load, %1 view, %2 reduce, %3 map, %4 store.
Program SumOfASlice() {
  Builder b;
  const MutableBufferId in = b.AddMutableBuffer({MutableBuffer::Role::kInput, DType::kFp32, 16}),
                        out = b.AddMutableBuffer({MutableBuffer::Role::kOutput, DType::kFp32, 1});
  const NodeId sum =
      b.Reduce(Combiner::kSum, DType::kFp32, {b.Through(b.Load(in), {{{8, 1}}, 8})}, {1, 8, 1});
  b.Store(out, b.Map(ScalarOp::kExp, DType::kFp32, {sum}));
  return std::move(b).Finish();
}

TEST(Verifier, CatchesEachKindOfBrokenNode) {
  ASSERT_TRUE(Verify(SumOfASlice()));
  const auto fault = [](NodeId id, auto edit) {
    Program program = SumOfASlice();
    edit(program.nodes[id]);
    const Result<> verified = Verify(program);
    return !verified && verified.error().message.contains("%" + std::to_string(id));
  };
  EXPECT_TRUE(fault(1, [](Node& node) { std::get<View>(node.op).offset += 1; }));
  EXPECT_TRUE(fault(2, [](Node& node) { std::get<ir::Reduce>(node.op).domain.length = 4; }));
  EXPECT_TRUE(fault(3, [](Node& node) { node.op = ir::Map{ScalarOp::kAdd}; }));
  EXPECT_TRUE(fault(3, [](Node& node) { node.operands = {4}; }));
  EXPECT_TRUE(fault(3, [](Node& node) { node.phase = Phase::kLoad; }));
  EXPECT_TRUE(fault(4, [](Node& node) { node.type = DType::kFp16; }));
}

TEST(Verifier, CatchesGroupsOutOfOrderAndASumComputedTwice) {
  const Program program = SumOfASlice();
  CostModel costs(Hopper());
  const std::vector<Group> groups =
      FormGroups(program, {costs, {}, /*fusion=*/false, kMaxTensors, false}).value();
  ASSERT_TRUE(Verify(program, groups));
  EXPECT_TRUE(
      Verify(program, {groups.rbegin(), groups.rend()}).error().message.contains("before it is stored"));
  EXPECT_TRUE(Verify(program, {groups[0], groups[0]}).error().message.contains("twice"));
  EXPECT_TRUE(Verify(program, {groups[0]}).error().message.contains("no group has the store"));
}

TEST(Verifier, IsOnInThisBuild) { EXPECT_TRUE(Options().verify); }

TEST(Dump, FollowsEachStage) {
  tosa::Builder b;
  std::string stages;
  const auto dump = [&](std::string_view stage, const std::string& ir) {
    stages += std::string(stage) + " ";
    EXPECT_TRUE(ir.contains(stage == "place" ? "level 0" : "= exp %0 : fp32[8]")) << ir;
  };
  ASSERT_TRUE(Compile(b.Finish({b(tosa::Op::kExp, {b.Input(DType::kFp32, {8})})}), Hopper(), {.dump = dump}));
  EXPECT_EQ(stages, "lower rewrite weights legalize group configure place ");
}

TEST(ScalarOps, ExactlyThePointwiseOperatorsHaveOne) {
  for (const tosa::OpInfo& info : tosa::Operators())
    EXPECT_EQ(info.kind == tosa::Kind::kPointwise, ScalarOpOf(info.op).has_value()) << info.name;
}

}  // namespace
}  // namespace tosavk::compiler
