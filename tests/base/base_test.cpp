#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <set>

#include "base/arithmetic.h"
#include "base/digest.h"
#include "base/guard.h"
#include "base/result.h"
#include "tosavk/dtype.h"
#include "tosavk/file.h"

namespace tosavk {
namespace {

Result<int> Half(int n) {
  if (n % 2 != 0) return Fail(ErrorCode::kInvalidArgument, "{} is odd", n);
  return n / 2;
}

Result<int> Quarter(int n) { return Half(TRY(Half(n))); }

TEST(Result, TryGivesTheValueOrPassesTheErrorOn) {
  EXPECT_EQ(Quarter(12).value(), 3);
  EXPECT_EQ(Quarter(5).error().message, "5 is odd");
}

TEST(Guard, TellsAFileErrorFromALackOfThreads) {
  const Error missing =
      Guard([]() -> Result<uintmax_t> { return std::filesystem::file_size("no-such-weights"); }).error();
  EXPECT_EQ(std::tuple(missing.code, missing.external_domain, missing.external_code),
            std::tuple(ErrorCode::kExternal, kErrnoDomain, ENOENT));
  EXPECT_TRUE(missing.message.contains("no-such-weights"));
  const auto start_thread = []() -> Result<> { throw std::system_error(EAGAIN, std::generic_category()); };
  EXPECT_EQ(Guard(start_thread).error().code, ErrorCode::kResourceLimit);
}

TEST(Quote, KeepsModelTextOnOneShortLine) {
  EXPECT_EQ(Quote("a\n\"b\x1b"), R"("a\n\"b\x1b")");
  EXPECT_LT(Quote(std::string(5000, 'x')).size(), 130U);
}

TEST(Digest, DependsOnEveryBitAndOnTheLength) {
  std::set<Digest> seen;
  size_t count = 0;
  for (size_t size = 0; size < 70; ++size) {
    const std::string zeros(size, '\0');
    EXPECT_EQ(DigestOfConstant(std::as_bytes(std::span(zeros))), DigestOf(zeros));
    for (size_t bit = 0; bit <= 8 * size; ++bit, ++count) {
      std::string flipped = zeros;
      if (bit < 8 * size) flipped[bit / 8] = static_cast<char>(1 << bit % 8);
      seen.insert(DigestOf(flipped));
    }
  }
  EXPECT_EQ(seen.size(), count);
}

TEST(Arithmetic, ReportsOverflow) {
  EXPECT_EQ(CheckedMul(uint64_t{1} << 32, uint64_t{1} << 32), std::nullopt);
  EXPECT_EQ(SaturatingAdd(INT64_MAX, 1), INT64_MAX);
  EXPECT_EQ(CeilDiv(UINT64_MAX, 2), uint64_t{1} << 63);
}

TEST(DType, PacksInt4AndWidensInt48) {
  EXPECT_EQ(StorageBytes(DType::kInt4, 5), 3U);
  EXPECT_EQ(StorageBytes(DType::kInt48, 5), 40U);
}

}  // namespace
}  // namespace tosavk
