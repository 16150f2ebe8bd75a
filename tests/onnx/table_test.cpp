#include "onnx/table.h"

#include <gtest/gtest.h>

#include "tests/docs/generated_table.h"

namespace tosavk::onnx {
namespace {

std::string Table() {
  std::string text = "| Operator | Limits |\n|---|---|\n";
  for (const Operator* row : AllOperators())
    text += Format("| {} |{}{} |\n", row->name, row->note.empty() ? "" : " ", row->note);
  return text;
}

TEST(Table, NoOperatorHasTwoRows) {
  for (const Operator* row : AllOperators()) EXPECT_EQ(FindOperator(row->name), row) << row->name;
}

TEST(Table, TheManualEndsWithIt) {
  test::ExpectPageEndsWith("docs/onnx-operators.md", "| Operator | Limits |", Table());
}

}  // namespace
}  // namespace tosavk::onnx
