#include <gtest/gtest.h>

#include "tosa/builder.h"
#include "tosa/writer.h"
#include "tosavk/backend.h"

namespace tosavk {
namespace {

TEST(WithoutVulkan, ThereIsNoDevice) {
  EXPECT_EQ(OpenBackend().error().code, ErrorCode::kRuntimeUnavailable);
  EXPECT_EQ(ListDevices().error().code, ErrorCode::kRuntimeUnavailable);
}

TEST(WithoutVulkan, ModelsCanStillBeRead) {
  tosa::Builder b;
  const auto file = tosa::Write(b.Finish({b(tosa::Op::kAbs, {b.Input(DType::kFp32, {2, 3})})}));
  EXPECT_EQ(DescribeModel(SpanSource(file)).value().outputs.at(0).bytes, 24u);
}

}  // namespace
}  // namespace tosavk
