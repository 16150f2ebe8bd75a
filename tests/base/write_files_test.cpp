#include "base/write_files.h"

#include <gtest/gtest.h>

#include <fstream>

#include "base/scratch_folder.h"

namespace tosavk {
namespace {

namespace fs = std::filesystem;

TEST(WriteFiles, PutsAllBackIfTheLastStepFails) {
  const ScratchFolder folder = ScratchFolder::In(fs::temp_directory_path()).value();
  const fs::path root = folder.path() / "root";
  fs::create_directory(root);
  for (const char* name : {"replaced", "stale"}) std::ofstream(root / name) << "old";
  const auto bytes = std::as_bytes(std::span("new"));
  const NewFile files[] = {{(root / "replaced").string(), {bytes}},
                           {(root / "made" / "added").string(), {bytes}}};
  const std::string stale[] = {(root / "stale").string(), (root / "missing").string()};

  EXPECT_EQ(WriteFiles(files, stale).error().external_code, ENOENT);
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(root)), 2);
  for (const char* name : {"replaced", "stale"}) {
    std::string text;
    std::ifstream(root / name) >> text;
    EXPECT_EQ(text, "old");
  }
}

}  // namespace
}  // namespace tosavk
