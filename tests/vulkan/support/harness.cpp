#include "tests/vulkan/support/harness.h"

#include <cstdlib>

namespace tosavk::test {
namespace {

std::string Variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

// The loader would otherwise unload the driver and the layer with each instance, and loading them
// again takes longer than most tests.
[[maybe_unused]] const bool kKeepLoaded =
    (SetVariable("VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING", "1"), true);

}  // namespace

bool Validating() { return Variable("TOSAVK_TEST_VALIDATION", "1") != "0"; }
bool FullLane() { return Variable("TOSAVK_TEST_FULL", "0") == "1"; }

BackendOptions TestOptions(std::string without) {
  return {.device = Variable("TOSAVK_DEVICE", "auto"),
          .allow_software = true,
          .without = std::move(without),
          .validation = Validating(),
          .on_validation_message = [](std::string_view message) { ADD_FAILURE() << message; }};
}

TemporaryFolder::TemporaryFolder() { std::filesystem::create_directory(path); }

}  // namespace tosavk::test
