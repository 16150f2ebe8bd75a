#include "compiler/device_caps.h"

#include <algorithm>

#include "base/result.h"

namespace tosavk::compiler {

Result<FeatureMask> ParseFeatureMask(std::string_view list) {
  FeatureMask mask;
  while (!list.empty()) {
    const std::string_view name = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), name.size() + 1));
    if (name == "fusion") {
      mask.fusion = true;
    } else if (name == "matrix") {
      mask.matrix = true;
    } else if (name == "subgroups") {
      mask.subgroups = true;
    } else if (name == "narrow-types") {
      mask.narrow_types = true;
    } else if (name == "int64") {
      mask.int64 = true;
    } else if (name == "addresses") {
      mask.addresses = true;
    } else if (name == "fitted-costs") {
      mask.fitted_costs = true;
    } else if (name == "all") {
      // Fusion is ours, not the device's, so the least device keeps it.
      mask.matrix = mask.subgroups = mask.narrow_types = mask.int64 = mask.addresses = mask.limits = true;
    } else {
      return Fail(
          ErrorCode::kInvalidArgument,
          "{} is not one of fusion, matrix, subgroups, narrow-types, int64, addresses, fitted-costs and all",
          Quote(name));
    }
  }
  return mask;
}

DeviceCaps ApplyMask(DeviceCaps caps, const FeatureMask& mask) {
  caps.needs_measuring |= mask.fitted_costs;
  if (mask.limits) {
    return {.compute_units = caps.compute_units,
            .max_registers = caps.max_registers,
            .unit_registers = caps.unit_registers,
            .unit_invocations = caps.unit_invocations,
            .max_operand_loads = caps.max_operand_loads,
            .needs_measuring = caps.needs_measuring,
            .costs = caps.costs,
            .max_submit_work = caps.max_submit_work,
            .max_submit_dispatches = caps.max_submit_dispatches,
            .work_per_byte = caps.work_per_byte,
            .small_kernels = caps.small_kernels,
            .hide_zero_tests = caps.hide_zero_tests,
            .hide_negations = caps.hide_negations,
            .divergent_fences = caps.divergent_fences};
  }
  if (mask.matrix || mask.subgroups || mask.narrow_types) caps.matrices.clear();
  if (mask.subgroups) caps.subgroup_size = 0;
  if (mask.narrow_types) caps.storage8 = caps.storage16 = caps.int8 = caps.float16 = caps.int8_dot = false;
  if (mask.int64) caps.int64 = false;
  if (mask.addresses) caps.addresses = false;
  return caps;
}

DeviceCaps WithoutLaneOrders(DeviceCaps caps) {
  for (MatrixShape& shape : caps.matrices) shape.lanes = {};
  return caps;
}

}  // namespace tosavk::compiler
