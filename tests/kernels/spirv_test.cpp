// Devices that we do not own: their plans and their SPIR-V are checked without running them.
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "compiler/compile.h"
#include "tests/compiler/devices.h"
#include "tests/compiler/zoo.h"
#include "vulkan/glsl.h"

namespace tosavk::compiler {
namespace {

struct Module {
  std::set<uint32_t> capabilities;
  uint32_t shared_bytes = 0;
};

// The numbers are SPIR-V's opcodes and enumerants.
Module Inspect(const std::vector<uint32_t>& words) {
  Module module;
  std::map<uint32_t, uint32_t> sizes;  // Of types, of what pointers point to, and the values of constants.
  for (size_t at = 5; at < words.size(); at += words[at] >> 16) {
    const uint32_t* operand = &words[at] + 1;
    switch (words[at] & 0xffff) {
      case 17: module.capabilities.insert(operand[0]); break;
      case 21:
      case 22: sizes[operand[0]] = operand[1] / 8; break;
      case 23: sizes[operand[0]] = sizes[operand[1]] * operand[2]; break;
      case 28: sizes[operand[0]] = sizes[operand[1]] * sizes[operand[2]]; break;
      case 32: sizes[operand[0]] = sizes[operand[2]]; break;
      case 43: sizes[operand[1]] = operand[2]; break;
      case 59: module.shared_bytes += operand[2] == 4 ? sizes[operand[0]] : 0; break;
      default: break;
    }
  }
  return module;
}

std::set<uint32_t> Offered(const DeviceCaps& caps) {
  std::set<uint32_t> offered = {1};
  const auto add = [&](bool present, std::initializer_list<uint32_t> capabilities) {
    if (present) offered.insert(capabilities);
  };
  add(caps.float16, {9});
  add(caps.int64, {11});
  add(caps.int8, {39});
  add(caps.subgroup_size != 0, {61, 65});
  add(caps.storage16, {4433});
  add(caps.storage8, {4448});
  add(caps.keep_specials16 || caps.keep_specials32, {4466});
  add(caps.round_to_even16 || caps.round_to_even32, {4467});
  add(caps.addresses, {5347});
  add(caps.int8_dot, {6018, 6019});
  add(!caps.matrices.empty(), {5345, 5346, 6022});
  return offered;
}

TEST(OtherDevices, EverySamplePlansAndValidatesWithinTheirCapabilities) {
  for (const auto& [device, caps] : zoo::Devices()) {
    for (const zoo::Sample& sample : zoo::Samples()) {
      SCOPED_TRACE(device + " " + sample.name);
      const Result<Plan> plan = Compile(sample.graph, caps);
      ASSERT_TRUE(plan) << plan.error().message;
      const Result<> checked = CheckPlan(*plan, caps);
      EXPECT_TRUE(checked) << checked.error().message;
      for (const Kernel& kernel : plan->kernels) {
        const auto spirv = vulkan::CompileGlsl(kernel, /*validate=*/true);
        ASSERT_TRUE(spirv) << spirv.error().message << "\n" << kernel.source;
        const Module module = Inspect(*spirv);
        EXPECT_EQ(module.shared_bytes, kernel.shared_bytes);
        for (const uint32_t capability : module.capabilities)
          EXPECT_TRUE(Offered(caps).contains(capability)) << capability;
      }
    }
  }
}

}  // namespace
}  // namespace tosavk::compiler
