// All that the compiler knows of a device. Plain data, so that a test can describe hardware that
// we do not own. The defaults are the least that Vulkan 1.1 allows.
#pragma once

#include <compare>
#include <cstdint>
#include <string_view>
#include <vector>

#include "tosavk/dtype.h"
#include "tosavk/error.h"

namespace tosavk::compiler {

// How one axis of a matrix is dealt out: so many lanes take runs of it in turn.
struct AxisLayout {
  uint32_t lanes = 0, run = 0;

  // Where element `i` of one of those lanes lies along the axis.
  uint32_t At(uint32_t lane, uint32_t i) const { return (i / run * lanes + lane) * run + i % run; }
  auto operator<=>(const AxisLayout&) const = default;
};

// Which elements of a matrix each lane of a subgroup holds, as in Triton's blocked layouts. A line is a row
// of the left operand or of the sums, or a column of the right operand. A lane numbers its elements line by
// line.
struct MatrixLayout {
  AxisLayout lines, along;
  bool across = false;  // Neighbouring lanes hold different lines. Else they share one.

  // Any further lanes hold copies.
  uint32_t Lanes() const { return lines.lanes * along.lanes; }
  auto operator<=>(const MatrixLayout&) const = default;
};

// Vulkan does not say what the layouts are, so vulkan/layouts.h finds them out. No sum has a copy, and
// neighbouring lanes share a row of sums.
struct LaneOrder {
  MatrixLayout left, right, sums;

  bool IsKnown() const { return sums.Lanes() != 0; }
  auto operator<=>(const LaneOrder&) const = default;
};

// A cooperative matrix product of subgroup scope: fp16 or bf16 into fp32, or signed int8 into int32.
struct MatrixShape {
  DType operand = DType::kFp16;
  uint32_t m = 0, n = 0, k = 0;
  LaneOrder lanes;
  auto operator<=>(const MatrixShape&) const = default;
};

// In GLSL.
inline std::string_view MatrixElementType(DType operand) {
  return operand == DType::kInt8 ? "int8_t" : operand == DType::kFp16 ? "float16_t" : "bfloat16_t";
}

// See cost/profile.h.
struct CostProfile;
extern const CostProfile kHopperCosts;

struct DeviceCaps {
  uint32_t max_invocations = 128;    // In a workgroup, all along x.
  uint32_t max_group_count = 65535;  // On each of x and y.
  uint32_t max_shared_bytes = 16384;
  uint32_t max_storage_buffers = 4;
  uint64_t max_storage_range = uint64_t{128} << 20;  // Binds descriptors only.
  uint64_t max_allocation_bytes = uint64_t{1} << 30;

  bool addresses = false;  // Tensors are reached through device addresses, not descriptors.
  bool int64 = false;
  bool storage8 = false, storage16 = false;  // 8- and 16-bit access to storage buffers.
  bool int8 = false, float16 = false;        // The arithmetic types.
  bool int8_dot = false;                     // Accelerated packed signed dot products.

  // The float controls that a shader may ask for.
  bool round_to_even16 = false, round_to_even32 = false;
  bool keep_specials16 = false, keep_specials32 = false;  // SignedZeroInfNanPreserve.

  // Not zero only where a pipeline can be sure of full subgroups of this size, and compute shaders
  // have the basic, arithmetic and shuffle operations.
  uint32_t subgroup_size = 0;
  // Not empty only with `subgroup_size`, the Vulkan memory model, SPIR-V 1.6 and the operand types.
  std::vector<MatrixShape> matrices;

  // Workgroups that can make progress side by side: multiprocessors, compute units or CPU cores.
  uint32_t compute_units = 16;
  // Vulkan reports none of these four, so NVIDIA's stand for any family that vulkan/quirks.cpp does not know.
  uint32_t max_registers = 255;     // Of 32 bits, in an invocation.
  uint32_t unit_registers = 65536;  // In a compute unit, for all its workgroups together.
  uint32_t unit_invocations = 2048;
  // For an element of a product's operand. With more, as of a fused window, the driver spills.
  uint32_t max_operand_loads = UINT32_MAX;

  // The next four are yet to be set from the device's rates. See cost/rates.h.
  bool needs_measuring = false;
  const CostProfile* costs = &kHopperCosts;
  // Estimated operations in one submission, and so in one dispatch, that stay clear of a watchdog.
  uint64_t max_submit_work = uint64_t{1} << 34;
  uint32_t max_submit_dispatches = 4096;
  uint32_t work_per_byte = 0;  // The operations that take as long as a byte of memory traffic.

  // Iterations of all loops together that one invocation is sure to complete.
  uint32_t max_shader_iterations = 65535;
  // Compile time grows so steeply with the accesses in a kernel that little should be unrolled.
  bool small_kernels = false;
  // The driver may test an integer for zero as if it were a float, and so take small ones for zero.
  bool hide_zero_tests = false;
  // The driver may lose the sign of a negated operand when it merges two integer maxima or minima.
  bool hide_negations = false;
  // A memory barrier is safe where only some of a workgroup's invocations reach it, as Vulkan promises.
  bool divergent_fences = true;
  // The driver's compiler makes globals in the first run, and dies if they go while it works.
  bool late_globals = false;

  bool operator==(const DeviceCaps&) const = default;
};

// Of `max_shader_iterations`, those set aside for the short loops of skeletons and library functions.
inline constexpr uint32_t kSpareShaderIterations = 4096;

// Features that a user or a test switches off.
struct FeatureMask {
  bool fusion = false, matrix = false, subgroups = false, narrow_types = false, int64 = false;
  bool addresses = false;
  bool fitted_costs = false;  // Measures a device that would have gone without.
  bool limits = false;        // Lowers the limits, float controls included, to the floor. Part of "all".
};

// Reads a comma-separated list of fusion, matrix, subgroups, narrow-types, int64, addresses, fitted-costs and
// all.
Result<FeatureMask> ParseFeatureMask(std::string_view list);

// `caps` less the masked features and those that depend on them.
DeviceCaps ApplyMask(DeviceCaps caps, const FeatureMask& mask);

DeviceCaps WithoutLaneOrders(DeviceCaps caps);

}  // namespace tosavk::compiler
