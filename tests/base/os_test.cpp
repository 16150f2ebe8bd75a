// What must be the same on each system.
#include <gtest/gtest.h>

#include <future>

#include "base/scratch_folder.h"
#include "base/write_files.h"
#include "tosavk/file.h"

namespace tosavk {
namespace {

Result<> Put(const os::Path& path, std::string_view text, os::Mode mode = os::kSharedFile) {
  const NewFile file{path.string(), {std::as_bytes(std::span(text))}, mode};
  return WriteFiles({&file, 1});
}

std::string TextOf(const FileSource& file) {
  std::string text(file.Size(), '\0');
  const Result<> read = file.ReadAt(0, std::as_writable_bytes(std::span(text)));
  return read ? text : read.error().message;
}

FileSource Open(const os::Path& path) { return FileSource::Open(path.string()).value(); }

struct Files : testing::Test {
  Files() { os::MakeFolder(root, os::kSharedFolder).value(); }

  ScratchFolder scratch = ScratchFolder::In(std::filesystem::temp_directory_path()).value();
  const os::Path root = scratch.path() / "root";
};

TEST_F(Files, APathMayBeLongAndInAnyScript) {
  os::Path folder = root;
  for (int i = 0; i < 20; ++i) folder /= "模型 модель نموذج 🙂";
  const os::Path path = folder / "x" / ".." / "é.bin";
  ASSERT_TRUE(Put(folder / "x" / "first", ""));
  for (const std::string_view text : {"new\r\n\x1a\n", "replaced"}) {
    ASSERT_TRUE(Put(path, text));
    EXPECT_EQ(TextOf(Open(path)), text);
  }
  EXPECT_EQ(os::Canonical(path), os::Canonical(folder).value() / "é.bin");
  EXPECT_EQ(std::ranges::count(os::List(folder), folder / "é.bin"), 1);
  scratch.Remove();
  EXPECT_FALSE(os::Exists(scratch.path()));
}

TEST_F(Files, OneThatIsOpenAndMappedCanBeReplacedAndKeepsItsBytes) {
  const os::Path path = root / "weights";
  ASSERT_TRUE(Put(path, "old"));
  const FileSource old = Open(path);
  const std::shared_ptr<const void> mapping = old.Map().value();
  ASSERT_TRUE(Put(path, "newer"));
  EXPECT_EQ(TextOf(Open(path)), "newer");
  EXPECT_EQ(TextOf(old), "old");
  EXPECT_EQ(std::string_view(static_cast<const char*>(mapping.get()), 3), "old");
}

TEST_F(Files, OneThatIsOpenCanBeRenamedAndRemovedButAWriteIsNoticed) {
  ASSERT_TRUE(Put(root / "a", "old") && Put(root / "b", "old"));
  const FileSource moved = Open(root / "a"), written = Open(root / "b");
  ASSERT_TRUE(os::Rename(root / "a", root / "c") && os::Remove(root / "c"));
  EXPECT_EQ(TextOf(moved), "old");
  ASSERT_TRUE(os::File::OpenStream(root / "b")->Write(std::as_bytes(std::span("longer"))));
  EXPECT_TRUE(TextOf(written).contains("has changed since it was opened"));
}

TEST_F(Files, APrivateOneStaysSoWhenItIsReplaced) {
  ASSERT_TRUE(Put(root / "private", "old", os::kPrivateFile) && Put(root / "private", "new"));
  EXPECT_EQ(os::ModeOf(root / "private"), os::kPrivateFile);
}

TEST_F(Files, FailuresHaveTheSameNumbersEverywhere) {
  const auto number = [](const auto& result) { return static_cast<std::errc>(result.error().external_code); };
  EXPECT_EQ(number(FileSource::Open((root / "no" / "file").string())), std::errc::no_such_file_or_directory);
  EXPECT_EQ(number(FileSource::Open(root.string())), std::errc::is_a_directory);
  EXPECT_EQ(number(Put(root, "")), std::errc::is_a_directory);
}

TEST_F(Files, OnlyAScratchFolderThatNobodyHoldsIsRemoved) {
  const ScratchFolder live = ScratchFolder::In(root).value();
  ASSERT_TRUE(Put(live.path() / "draft", "kept") &&
              Put(root / ".tosavk-scratch-killed" / "deep" / "draft", ""));
  ScratchFolder::RemoveAbandoned(root);
  EXPECT_EQ(os::List(root), std::vector{live.path()});
  EXPECT_EQ(TextOf(Open(live.path() / "draft")), "kept");
}

TEST_F(Files, AScratchFolderIsNeverLostToOneWhoTidiesMeanwhile) {
  const auto work = [&] {
    for (int i = 0; i < 100; ++i) {
      ScratchFolder::RemoveAbandoned(root);
      const Result<ScratchFolder> own = ScratchFolder::In(root);
      ASSERT_TRUE(own) << own.error().message;
      ASSERT_TRUE(os::File::Create(own->path() / "draft", os::kPrivateFile));
      ASSERT_TRUE(os::Exists(own->path() / "draft"));
    }
  };
  const std::future<void> others[] = {std::async(std::launch::async, work),
                                      std::async(std::launch::async, work)};
  work();
}

}  // namespace
}  // namespace tosavk
