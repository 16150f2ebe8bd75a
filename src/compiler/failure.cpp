#include "compiler/failure.h"

#include "base/arithmetic.h"

namespace tosavk::compiler {

Result<> Within(uint64_t amount, uint64_t limit, std::string_view what, std::string_view field) {
  if (amount <= limit) return {};
  return Fail(ErrorCode::kResourceLimit, "the program needs more than the limit of {} {} ({})", limit, what,
              field);
}

Result<> CheckEffort(uint64_t effort, const ProgramLimits& limits) {
  constexpr uint64_t kPerOperator = 4, kSpare = 1 << 15;
  if (effort <= SaturatingAdd(SaturatingMul(limits.max_operators, kPerOperator), kSpare)) return {};
  return Fail(ErrorCode::kResourceLimit,
              "the program expands to more than the limit of {} operators allows (max_operators)",
              limits.max_operators);
}

}  // namespace tosavk::compiler
