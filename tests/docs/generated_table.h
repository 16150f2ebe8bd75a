// Tables of the manual that are written from the code.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace tosavk::test {

inline void ExpectPageEndsWith(const char* path, std::string_view heading, const std::string& table) {
  const std::string page = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  const size_t start = page.find(heading);
  ASSERT_NE(start, std::string::npos);
  if (std::getenv("TOSAVK_UPDATE_DOCS") != nullptr) {
    std::ofstream(path) << page.substr(0, start) << table;
  } else {
    EXPECT_EQ(page.substr(start), table) << "To rewrite it, run this test with TOSAVK_UPDATE_DOCS=1";
  }
}

}  // namespace tosavk::test
