#include "tests/kernels/other_devices.h"

#include <gtest/gtest.h>

#include "tests/compiler/zoo.h"

namespace tosavk::compiler {
namespace {

TEST(OtherDevices, EverySamplePlansAndValidatesWithinTheirCapabilities) {
  for (const zoo::Sample& sample : zoo::Samples())
    EXPECT_EQ(FaultsOnOtherDevices(sample.graph), std::vector<std::string>()) << sample.name;
}

}  // namespace
}  // namespace tosavk::compiler
