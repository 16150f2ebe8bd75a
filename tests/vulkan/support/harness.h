// How tests open a device. The environment may choose:
//   TOSAVK_DEVICE             the device; by default the best one, software included
//   TOSAVK_TEST_VALIDATION=0  for a host with no validation layer
//   TOSAVK_TEST_FULL=1        the long forms of the sweeps
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "base/scratch_folder.h"
#include "bench/must.h"
#include "tests/os/os.h"
#include "tosavk/backend.h"

namespace tosavk::test {

bool Validating();
bool FullLane();

// Any message of the validation layer fails the test that is running.
BackendOptions TestOptions(std::string without = {});

using bench::Cause;
using bench::Must;

// "Busy", and so on, or "ok".
std::string_view Outcome(const auto& result) { return result ? "ok" : Name(Cause(result.error()).code); }

struct TemporaryFolder {
  TemporaryFolder();

  const ScratchFolder parent = Must(ScratchFolder::In(std::filesystem::temp_directory_path()));
  const std::string path = (parent.path() / "пустая папка").string();
};

}  // namespace tosavk::test
