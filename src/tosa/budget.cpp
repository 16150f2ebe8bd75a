#include "tosa/budget.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/result.h"

namespace tosavk::tosa {
namespace {

constexpr uint64_t kBaseBytes = 4 << 20, kBytesPerFileByte = 32, kBytesPerOperator = 1024;
constexpr uint64_t kBaseData = 64 << 20, kDataPerFileByte = 16;

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  return *this = {SaturatingAdd(bytes, other.bytes), SaturatingAdd(operators, other.operators),
                  SaturatingAdd(data_bytes, other.data_bytes)};
}

Budget::Budget(size_t file_size, const ProgramLimits& limits)
    : most_{kBaseBytes + std::min(file_size * kBytesPerFileByte,
                                  SaturatingMul(limits.max_operators, kBytesPerOperator)),
            limits.max_operators, kBaseData + file_size * kDataPerFileByte} {}

Result<> Budget::Spend(const Cost& cost) {
  spent_ += cost;
  if (spent_.operators > most_.operators) {
    return Fail(ErrorCode::kResourceLimit, "the graph has more than {} operators, the limit (max_operators)",
                most_.operators);
  }
  if (spent_.bytes > most_.bytes) {
    return Fail(
        ErrorCode::kResourceLimit,
        "the graph has too many tensors, names or repeated parts for its size and the limit on operators "
        "(max_operators)");
  }
  if (spent_.data_bytes > most_.data_bytes) {
    return Fail(
        ErrorCode::kResourceLimit,
        "the graph has constants that share their data and come to over {} times the size of the file",
        kDataPerFileByte);
  }
  return {};
}

}  // namespace tosavk::tosa
