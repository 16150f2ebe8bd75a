#include "tosavk/limits.h"

#include <utility>

#include "base/guard.h"
#include "base/result.h"

namespace tosavk {
namespace {

// `max_artifact_bytes` is left out: the format allows no more than its default.
constexpr std::pair<std::string_view, uint64_t ProgramLimits::*> kFields[] = {
    {"max_operators", &ProgramLimits::max_operators},
    {"max_nesting", &ProgramLimits::max_nesting},
    {"max_kernels", &ProgramLimits::max_kernels},
    {"max_dispatches", &ProgramLimits::max_dispatches},
    {"max_source_bytes", &ProgramLimits::max_source_bytes},
    {"max_work", &ProgramLimits::max_work},
    {"max_memory_bytes", &ProgramLimits::max_memory_bytes},
    {"max_loop_iterations", &ProgramLimits::max_loop_iterations}};

}  // namespace

Result<> SetLimit(ProgramLimits& limits, std::string_view name, uint64_t value) {
  return Guard([&]() -> Result<> {
    std::string names;
    for (const auto& [known, field] : kFields) {
      if (known == name) return limits.*field = value, Result<>();
      names += Format("{}{}", names.empty() ? "" : ", ", known);
    }
    return Fail(ErrorCode::kInvalidArgument, "there is no limit {}; there are {}", Quote(name), names);
  });
}

// Such a message ends with the name in brackets, where no text of a model can stand.
std::string_view LimitPassed(const Error& error) {
  std::string_view rest = error.message;
  if (error.code != ErrorCode::kResourceLimit || !rest.ends_with(')')) return {};
  rest.remove_suffix(1);
  for (const auto& [name, field] : kFields) {
    if (rest.ends_with(name)) return name;
  }
  return {};
}

}  // namespace tosavk
