// The desc.json of one of Arm's test cases.
#pragma once

#include <string>
#include <vector>

#include "cli/failure.h"

namespace tosavk::cli {

struct NamedFile {
  std::string name, path;
};

struct TestCase {
  std::string model;
  std::vector<NamedFile> inputs;
  std::vector<NamedFile> outputs;  // With bare file names.
};

Outcome<TestCase> ReadTestCase(const std::string& path);

}  // namespace tosavk::cli
