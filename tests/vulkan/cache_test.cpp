#include "vulkan/cache.h"

#include <fstream>
#include <thread>

#include "tests/vulkan/support/harness.h"

namespace tosavk::vulkan {
namespace {

namespace fs = std::filesystem;

const CachedKernel kKernel{{1, 2, 3}, {std::byte{4}, std::byte{5}}};

class Cache : public testing::Test {
 protected:
  std::vector<fs::path> Files() const { return {fs::directory_iterator(path_), {}}; }
  static std::string Load(const fs::path& path) {
    std::ifstream stream(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(stream), {}};
  }

  test::TemporaryFolder folder_;
  const fs::path path_ = fs::path(folder_.path) / "made" / "if missing";
  const KernelCache cache_{path_.string()};
};

TEST_F(Cache, GivesBackWhatWasStored) {
  EXPECT_FALSE(cache_.Find("key"));
  cache_.Store("key", kKernel);
  EXPECT_EQ(cache_.Find("key"), kKernel);
  EXPECT_FALSE(cache_.Find("another driver"));
}

TEST_F(Cache, EveryCutAndEveryFlippedByteIsAMiss) {
  cache_.Store("key", kKernel);
  const fs::path file = Files().at(0);
  const std::string good = Load(file);
  for (size_t i = 0; i < good.size(); ++i) {
    std::string flipped = good;
    flipped[i] ^= 0x10;
    for (const std::string& bad : {flipped, good.substr(0, i)}) {
      std::ofstream(file, std::ios::binary) << bad;
      EXPECT_FALSE(cache_.Find("key")) << i;
    }
  }
  cache_.Store("key", kKernel);
  EXPECT_EQ(cache_.Find("key"), kKernel);
}

TEST_F(Cache, AnEntryUnderAnotherKeysNameIsAMiss) {
  cache_.Store("one", kKernel);
  const fs::path one = Files().at(0);
  fs::remove(one);
  cache_.Store("two", kKernel);
  fs::rename(Files().at(0), one);
  EXPECT_FALSE(cache_.Find("one"));
}

TEST_F(Cache, TrimsTheLeastRecentlyUsedAndNothingForeign) {
  const KernelCache small(path_.string(), 2500);
  const CachedKernel large{std::vector<uint32_t>(250)};
  for (const char* key : {"a", "b", "c"}) small.Store(key, large);
  std::ofstream(path_ / "notes.txt") << std::string(5000, 'x');
  for (const fs::path& file : Files())
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  ASSERT_TRUE(small.Find("a") && small.Find("c"));
  small.Trim();
  EXPECT_TRUE(small.Find("a") && !small.Find("b") && small.Find("c"));
  EXPECT_TRUE(fs::exists(path_ / "notes.txt"));
}

TEST_F(Cache, TwoWritersNeverShowAReaderHalfAnEntry) {
  const CachedKernel large{std::vector<uint32_t>(20000, 7)};
  cache_.Store("key", large);
  const auto write = [&] {
    for (int i = 0; i < 20; ++i) cache_.Store("key", large);
  };
  {
    const std::jthread one(write), two(write);
    for (int i = 0; i < 40; ++i) EXPECT_TRUE(cache_.Find("key") == large);
  }
  EXPECT_EQ(Files().size(), 1u);
}

TEST_F(Cache, AFolderThatCannotBeMadeIsNoCache) {
  std::ofstream(path_.parent_path()) << "a file in the way";
  cache_.Store("key", kKernel);
  cache_.Trim();
  EXPECT_FALSE(cache_.Find("key"));
}

}  // namespace
}  // namespace tosavk::vulkan
