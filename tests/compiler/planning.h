// What tests of plans share.
#pragma once

#include "compiler/compile.h"
#include "compiler/cost/model.h"
#include "tests/compiler/devices.h"

namespace tosavk::compiler {

inline const DeviceCaps& Hopper() {
  static const DeviceCaps caps = zoo::Devices()[0].caps;
  return caps;
}

inline uint64_t BytesOf(const Plan& plan, Buffer::Role role) {
  uint64_t bytes = 0;
  for (const Buffer& buffer : plan.buffers) bytes += buffer.role == role ? buffer.bytes : 0;
  return bytes;
}

// A ConfigChooser.
inline KernelConfig Unsplit(const Workload&, const DeviceCaps&, KernelConfig config) {
  if (auto* tiling = std::get_if<Tiling>(&config)) tiling->splits = 1;
  if (auto* row = std::get_if<RowConfig>(&config)) row->splits = 1;
  return config;
}

}  // namespace tosavk::compiler
