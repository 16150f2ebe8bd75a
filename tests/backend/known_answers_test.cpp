#include "backend/known_answers.h"

#include <algorithm>

#include "tests/compiler/devices.h"
#include "tests/vulkan/support/harness.h"
#include "vulkan/glsl.h"

namespace tosavk::test {
namespace {

using compiler::Kernel;
using vulkan::FastPath;

TEST(KnownAnswers, LieOnTheirPathsOnEveryDevice) {
  for (const auto& [name, caps] : zoo::Devices()) {
    const auto expect = [&](FastPath path, std::string_view sign, bool Kernel::* feature) {
      const auto products = Must(backend::KnownAnswers(caps, path));
      EXPECT_FALSE(products.empty());
      for (const vulkan::KnownAnswer& product : products) {
        const auto has_sign = [&](const compiler::Kernel& kernel) { return kernel.source.contains(sign); };
        EXPECT_TRUE(std::ranges::any_of(product.plan.kernels, has_sign)) << name << " lacks " << sign;
        for (const Kernel& kernel : product.plan.kernels) {
          Must(vulkan::CompileGlsl(kernel, true));
          EXPECT_EQ(kernel.*feature, has_sign(kernel)) << name << " " << sign;
        }
      }
    };
    if (caps.int8_dot) expect(FastPath::kInt8Dot, "GL_EXT_integer_dot_product", &Kernel::int8_dot);
    if (caps.matrices.empty()) continue;
    expect(FastPath::kMatrix, "GL_KHR_cooperative_matrix", &Kernel::matrix_units);
    expect(FastPath::kLaneOrder, "#define ELEMENT(", &Kernel::lane_order);
    expect(FastPath::kAttention, "VALUE_BLOCKS", &Kernel::matrix_attention);
  }
}

TEST(KnownAnswers, AreGivenByThisDeviceAndMissedByWrongAttention) {
  const auto device = Must(vulkan::OpenDevice(TestOptions(), {}));
  const auto& matrices = device->Caps().matrices;
  if (matrices.empty() || !matrices[0].lanes.IsKnown()) GTEST_SKIP() << "no attention on matrix units";
  const vulkan::Seams corrupt{.edit_self_check = [](compiler::Plan& plan) {
    for (compiler::Kernel& kernel : plan.kernels) {
      if (kernel.family == "attention")
        kernel.source.insert(kernel.source.find("layout(local_size_x"),
                             "#define coopMatMulAdd(a, b, c) (c)\n");
    }
  }};
  auto checks = Must(backend::KnownAnswers(device->Caps(), FastPath::kMatrix));
  std::ranges::copy(Must(backend::KnownAnswers(device->Caps(), FastPath::kAttention)),
                    std::back_inserter(checks));
  EXPECT_EQ(Must(FirstFailure(*device, checks, {})), std::nullopt);
  EXPECT_EQ(Must(FirstFailure(*device, checks, corrupt)), FastPath::kAttention);
}

}  // namespace
}  // namespace tosavk::test
