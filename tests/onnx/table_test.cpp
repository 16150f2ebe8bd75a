#include "onnx/table.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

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
  constexpr char kPath[] = "docs/onnx-operators.md";
  const std::string page = (std::ostringstream() << std::ifstream(kPath).rdbuf()).str();
  const size_t start = page.find("| Operator | Limits |");
  ASSERT_NE(start, std::string::npos);
  if (std::getenv("TOSAVK_UPDATE_DOCS") != nullptr) {
    std::ofstream(kPath) << page.substr(0, start) << Table();
  } else {
    EXPECT_EQ(page.substr(start), Table()) << "To rewrite it: TOSAVK_UPDATE_DOCS=1 ./dev exec onnx_test";
  }
}

}  // namespace
}  // namespace tosavk::onnx
