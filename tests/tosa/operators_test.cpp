#include "tosa/operators.h"

#include <algorithm>

#include "tests/docs/generated_table.h"

#include "base/result.h"
#include "tests/tosa/testing.h"

namespace tosavk::tosa {
namespace {

std::string RowText(const TypeRow& row) {
  if (row.in == kUnknown) return "any";
  std::string text(Name(row.in));
  if (row.weight != kUnknown) text += Format(" × {}", Name(row.weight));
  if (row.weight != kUnknown || row.out != row.in) text += Format(" → {}", Name(row.out));
  return row.acc == kUnknown ? text : Format("{} ({})", text, Name(row.acc));
}

// A line for each operator and requirement.
std::string Table() {
  std::string text = "| Operator | Inputs | Needs | Types |\n|---|---|---|---|\n";
  for (const OpInfo& info : Operators()) {
    std::string inputs;
    for (const Operand& operand : info.inputs) {
      inputs += Format("{}`{}`{}", inputs.empty() ? "" : ", ", operand.name,
                       operand.role == Role::kData ? "" : "†");
    }
    std::vector<Features> needs;
    for (const TypeRow& row : info.rows) {
      if (std::ranges::count(needs, row.needs) == 0) needs.push_back(row.needs);
    }
    for (const Features need : needs) {
      std::string types;
      for (const TypeRow& row : info.rows) {
        if (row.needs == need) types += (types.empty() ? "" : ", ") + RowText(row);
      }
      const bool first = need == needs[0];
      text += Format("| {} | {} | {} | {} |\n", first ? info.name : "", first ? inputs : "",
                     need == 0 ? "either profile" : FeatureNames(need), types);
    }
  }
  return text;
}

// test_rows.py holds the page against the specification.
TEST(Operators, TheManualEndsWithTheTable) {
  test::ExpectPageEndsWith("docs/operators.md", "| Operator | Inputs |", Table());
}

TEST(Builder, MakesEveryPointwiseRowFromItsInputsAlone) {
  for (const OpInfo& info : Operators()) {
    if (info.kind != Kind::kPointwise) continue;
    for (const TypeRow& row : info.rows) {
      Builder b;
      Values inputs;
      for (const Operand& operand : info.inputs) {
        if (operand.role == Role::kData)
          inputs.push_back(b.Input(TypeOf(operand.slot, row, {}), {2, inputs.empty() ? 3 : 1}));
      }
      const ValueId y = b(info.op, inputs);
      EXPECT_TRUE(b[y].type == row.out && b[y].shape == Shape({2, 3})) << info.name;
      EXPECT_EQ(Refusals(Write(b.Finish({y}))), "");
    }
  }
}

}  // namespace
}  // namespace tosavk::tosa
