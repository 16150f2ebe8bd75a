// Capability records modelled on what the vendors' drivers report. Only the first has been run.
#pragma once

#include <string>
#include <vector>

#include "compiler/device_caps.h"

namespace tosavk::zoo {

struct DeviceRecord {
  std::string name;
  compiler::DeviceCaps caps;
};

inline compiler::DeviceCaps Modern(uint32_t shared_kib, uint32_t subgroup, uint32_t units,
                                   std::vector<compiler::MatrixShape> matrices) {
  return {.max_invocations = 1024,
          .max_shared_bytes = shared_kib << 10,
          .max_storage_buffers = 31,
          .max_storage_range = 1U << 31,
          .max_allocation_bytes = 1U << 31,
          .addresses = true,
          .int64 = true,
          .storage8 = true,
          .storage16 = true,
          .int8 = true,
          .float16 = true,
          .int8_dot = true,
          .round_to_even16 = true,
          .round_to_even32 = true,
          .keep_specials16 = true,
          .keep_specials32 = true,
          .subgroup_size = subgroup,
          .matrices = std::move(matrices),
          .compute_units = units,
          .max_submit_work = uint64_t{1} << 42,
          .max_loop_turns = UINT32_MAX};
}

inline std::vector<DeviceRecord> Devices() {
  constexpr DType kHalf = DType::kFp16, kByte = DType::kInt8;
  compiler::DeviceCaps mali = Modern(32, 16, 10, {}), adreno = Modern(32, 128, 6, {}),
                       apple = Modern(32, 0, 10, {});
  mali.max_invocations = 512;
  adreno.addresses = adreno.storage8 = adreno.int8_dot = adreno.round_to_even16 = false;
  adreno.max_storage_range = 128U << 20;
  apple.int8_dot = apple.round_to_even16 = apple.round_to_even32 = false;
  return {{"hopper", Modern(48, 32, 132,
                            {{kHalf, 16, 16, 16, {4, 2, 2}},
                             {kHalf, 16, 8, 16, {4, 2, 2}},
                             {DType::kBf16, 16, 16, 16, {4, 2, 2}},
                             {kByte, 16, 16, 32, {4, 4, 2}}})},
          {"rdna3", Modern(64, 64, 96, {{kHalf, 16, 16, 16}, {kByte, 16, 16, 16}})},
          {"arc", Modern(64, 16, 32, {{kHalf, 8, 8, 16}, {kByte, 8, 8, 32}})},
          {"mali", mali},
          {"adreno", adreno},
          {"apple", apple},
          {"floor", {}}};
}

}  // namespace tosavk::zoo
