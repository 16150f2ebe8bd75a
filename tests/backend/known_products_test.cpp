#include "backend/known_products.h"

#include <algorithm>

#include "tests/compiler/devices.h"
#include "tests/vulkan/support/harness.h"
#include "vulkan/glsl.h"

namespace tosavk::test {
namespace {

using vulkan::FastPath;

TEST(KnownProducts, LieOnTheirPathsOnEveryDevice) {
  for (const auto& [name, caps] : zoo::Devices()) {
    const auto expect = [&](FastPath path, std::string_view sign) {
      const auto products = Must(backend::KnownProducts(caps, path));
      EXPECT_FALSE(products.empty());
      for (const backend::KnownProduct& product : products) {
        const auto has_sign = [&](const compiler::Kernel& kernel) { return kernel.source.contains(sign); };
        EXPECT_TRUE(std::ranges::any_of(product.plan.kernels, has_sign)) << name << " lacks " << sign;
        for (const compiler::Kernel& kernel : product.plan.kernels) Must(vulkan::CompileGlsl(kernel, true));
      }
    };
    if (caps.int8_dot) expect(FastPath::kInt8Dot, "GL_EXT_integer_dot_product");
    if (caps.matrices.empty()) continue;
    expect(FastPath::kMatrix, "coopMatMulAdd");
    if (caps.matrices[0].lanes.parts != 0) expect(FastPath::kLaneOrder, "#define ELEMENT(");
  }
}

}  // namespace
}  // namespace tosavk::test
