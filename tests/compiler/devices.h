// Capability records of devices. Only the first has been run.
#pragma once

#include <string>
#include <vector>

#include "compiler/device_caps.h"

namespace tosavk::zoo {

struct DeviceRecord {
  std::string name;
  compiler::DeviceCaps caps;
};

struct Modern {
  uint32_t shared_kib, lanes, units;
  bool is_discrete;
  uint32_t registers = 255, unit_registers = 65536;
  std::vector<compiler::MatrixShape> matrices;

  compiler::DeviceCaps Caps() const {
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
            .subgroup_size = lanes,
            .matrices = matrices,
            .compute_units = units,
            .max_registers = registers,
            .unit_registers = unit_registers,
            .max_submit_work = uint64_t{1} << (is_discrete ? 42 : 36),
            .max_loop_turns = UINT32_MAX};
  }
};

// tests/drivers holds these to what the adapter makes of Mesa's own reports, but for the sizes of buffers.
inline std::vector<DeviceRecord> MesaDevices() {
  constexpr DType kHalf = DType::kFp16, kByte = DType::kInt8;
  compiler::DeviceCaps polaris = Modern{64, 64, 36, true, 112, 49152}.Caps(),
                       adreno = Modern{32, 128, 8, false, 96, 24576}.Caps(),
                       m1 = Modern{32, 32, 8, false, 80, 28672}.Caps();
  polaris.float16 = polaris.round_to_even16 = polaris.keep_specials16 = false;
  polaris.int8_dot = adreno.int8_dot = m1.int8_dot = false;
  const compiler::MatrixShape bytes{kByte, 16, 16, 16}, halves{kHalf, 16, 16, 16};
  const compiler::LaneOrder pairs{4, 2, 2}, fours{4, 4, 2};
  return {{"polaris", polaris},
          {"rdna3", Modern{64, 32, 96, true, 176, 49152, {bytes, halves}}.Caps()},
          {"rdna4", Modern{64, 32, 64, true, 176, 49152, {bytes, halves, {DType::kBf16, 16, 16, 16}}}.Caps()},
          {"adreno", adreno},
          {"m1", m1},
          {"nvk", Modern{48,
                         32,
                         2,
                         true,
                         200,
                         49152,
                         {{kHalf, 16, 16, 16, pairs},
                          {kHalf, 16, 8, 16, pairs},
                          {kHalf, 16, 8, 8, pairs},
                          {kByte, 16, 16, 32, fours},
                          {kByte, 16, 8, 32, fours},
                          {kByte, 16, 8, 16, fours},
                          {kByte, 8, 8, 16, fours}}}
                      .Caps()}};
}

// Those, and others that are modelled on what their drivers report.
inline std::vector<DeviceRecord> Devices() {
  constexpr DType kHalf = DType::kFp16, kByte = DType::kInt8;
  compiler::DeviceCaps mali = Modern{32, 16, 10, false, 64, 32768}.Caps(),
                       qualcomm = Modern{32, 128, 8, false, 96, 24576}.Caps(),
                       moltenvk = Modern{32, 32, 8, false, 80, 28672}.Caps();
  mali.max_invocations = 512;
  qualcomm.addresses = qualcomm.storage8 = qualcomm.int8_dot = qualcomm.round_to_even16 = false;
  qualcomm.max_storage_range = 128U << 20;
  moltenvk.int8_dot = moltenvk.keep_specials16 = moltenvk.keep_specials32 = false;
  std::vector<DeviceRecord> devices = {
      {"hopper", Modern{48,
                        32,
                        132,
                        true,
                        255,
                        65536,
                        {{kHalf, 16, 16, 16, {4, 2, 2}},
                         {kHalf, 16, 8, 16, {4, 2, 2}},
                         {DType::kBf16, 16, 16, 16, {4, 2, 2}},
                         {kByte, 16, 16, 32, {4, 4, 2}}}}
                     .Caps()},
      {"arc", Modern{64, 32, 32, true, 96, 32768, {{kHalf, 8, 8, 16}, {kByte, 8, 8, 32}}}.Caps()},
      {"mali", mali},
      {"qualcomm", qualcomm},
      {"moltenvk", moltenvk},
      {"floor", {}}};
  for (const DeviceRecord& device : MesaDevices()) devices.push_back(device);
  return devices;
}

}  // namespace tosavk::zoo
