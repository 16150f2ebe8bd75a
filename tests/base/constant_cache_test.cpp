#include "base/constant_cache.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

namespace tosavk {
namespace {

Blob Filled(size_t bytes, int value = 1) {
  return Blob::Own(std::vector(bytes, static_cast<std::byte>(value)));
}

TEST(ConstantCache, ComputesOnceOnlyForWhatItHolds) {
  ConstantCache cache;
  const Blob held = Filled(4096), other = Filled(4096);
  cache.AddOriginal(held);
  int calls = 0;
  const auto count = [&] { return ++calls; };
  EXPECT_EQ(cache.Get(held.bytes, "a", count), 1);
  EXPECT_EQ(cache.Get(held.bytes, "a", count), 1);
  EXPECT_EQ(cache.Get(held.bytes, "b", count), 2);
  EXPECT_EQ(cache.Get(held.bytes.first(2048), "a", count), 3);
  EXPECT_EQ(cache.Get(other.bytes, "a", count), 4);
  EXPECT_EQ(cache.Get(other.bytes, "a", count), 5);

  const auto convert = [] { return std::vector<std::byte>(2048); };
  EXPECT_TRUE(cache.Holds(cache.Convert(held.bytes, "c", convert).bytes));
  EXPECT_FALSE(cache.Holds(cache.Convert(other.bytes, "c", convert).bytes));
}

TEST(ConstantCache, BytesThatChangeInPlaceGetAnotherDigest) {
  ConstantCache cache;
  std::vector<std::byte> bytes(4096);
  const std::optional<Digest> before = cache.GetDigest(bytes);
  bytes.back() = std::byte{1};
  EXPECT_NE(cache.GetDigest(bytes), before);
}

TEST(ConstantCache, ThreadsShareAResultAndAFailureIsNotKept) {
  ConstantCache cache;
  const Blob held = Filled(4096);
  cache.AddOriginal(held);
  EXPECT_THROW(cache.Get(held.bytes, "a", []() -> int { throw std::bad_alloc(); }), std::bad_alloc);
  std::atomic<int> calls = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&] { EXPECT_EQ(cache.Get(held.bytes, "a", [&] { return ++calls; }), 1); });
}

TEST(ConstantCache, ExtractsCopiesOnlyOfTheLesserPartOfAFile) {
  ConstantCache cache;
  const Blob file = Filled(8192, 7);
  const ConstantCache::Bytes small = file.bytes.first(2048), large = file.bytes.subspan(2048);
  for (const auto part : {small, large}) cache.AddOriginal({part, file.owner});
  EXPECT_EQ(cache.Extract({&large, 1}).at(0).bytes.data(), large.data());
  const Blob copy = cache.Extract({&small, 1}).at(0);
  EXPECT_NE(copy.owner, file.owner);
  EXPECT_TRUE(std::ranges::equal(copy.bytes, small));
}

}  // namespace
}  // namespace tosavk
