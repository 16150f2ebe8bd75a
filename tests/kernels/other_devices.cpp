#include "tests/kernels/other_devices.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/result.h"
#include "compiler/compile.h"
#include "tests/compiler/devices.h"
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
  add(std::ranges::contains(caps.matrices, DType::kBf16, &MatrixShape::operand), {22, 5116, 5118});
  return offered;
}

}  // namespace

Result<> CheckWithoutRunning(const Plan& plan, const DeviceCaps& caps) {
  TRY(CheckPlan(plan, caps));
  for (const Kernel& kernel : plan.kernels) {
    const Module module = Inspect(TRY(vulkan::CompileGlsl(kernel, /*validate=*/true)));
    if (module.shared_bytes != kernel.shared_bytes) {
      return Fail(ErrorCode::kUnsupported, "a kernel declares {} bytes of shared memory, and counts {}",
                  module.shared_bytes, kernel.shared_bytes);
    }
    for (const uint32_t capability : module.capabilities) {
      if (!Offered(caps).contains(capability))
        return Fail(ErrorCode::kUnsupported, "a kernel asks for capability {}", capability);
    }
  }
  return {};
}

std::vector<std::string> FaultsOnOtherDevices(const tosa::Graph& graph) {
  std::vector<std::string> faults;
  for (const auto& [device, caps] : zoo::Devices()) {
    const auto check = [&](const Plan& plan) { return CheckWithoutRunning(plan, caps); };
    if (const Result<> checked = Compile(graph, caps).and_then(check); !checked)
      faults.push_back(device + ": " + checked.error().message);
  }
  return faults;
}

}  // namespace tosavk::compiler
