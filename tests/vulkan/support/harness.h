// How tests open a device. The environment may choose:
//   TOSAVK_DEVICE             the device; by default the best one, software included
//   TOSAVK_TEST_VALIDATION=0  for a host with no validation layer
//   TOSAVK_TEST_FULL=1        the long forms of the sweeps
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <stdexcept>
#include <string>

#include "tosavk/backend.h"

namespace tosavk::test {

bool Validating();
bool FullLane();

// Any message of the validation layer fails the test that is running.
BackendOptions TestOptions(std::string without = {});

inline const Error& ErrorIn(const Error& error) { return error; }
const Error& ErrorIn(const auto& failure) { return failure.error; }

// The value, or an exception that ends the test.
template <typename T, typename E>
T Must(std::expected<T, E> result) {
  if (!result) throw std::runtime_error(ErrorIn(result.error()).message);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

// "Busy", and so on, or "ok".
std::string_view Outcome(const auto& result) { return result ? "ok" : Name(ErrorIn(result.error()).code); }

struct TemporaryFolder {
  TemporaryFolder();
  ~TemporaryFolder();
  std::filesystem::path path;
};

}  // namespace tosavk::test
