// A physical device: what it offers, and a logical device with just the part of that which we use.
#pragma once

#include <string>
#include <vector>

#include "vulkan/memory_types.h"
#include "vulkan/native/instance.h"

namespace tosavk::vulkan {

struct Adapter {
  vk::PhysicalDevice handle;
  uint32_t version = 0;  // The lower of the device's and the instance's.
  std::vector<std::string> extensions;
  DeviceDescription description;
  compiler::DeviceCaps caps;
  bool requires_subgroup_size = false;  // Else there is one size, which a pipeline may not name.

  std::vector<MemoryType> memory_types;
  std::vector<vk::DeviceSize> heap_bytes;
  uint64_t binding_alignment = 0;
  uint32_t queue_family = 0;
  uint32_t clock_bits = 0;  // Zero if the queue has no timestamps.
  double clock_period_ns = 0;
  std::string identity;  // Differs between drivers that cannot share a compiled pipeline.
};

// The devices that can run programs. It is an error if there is none.
Result<std::vector<Adapter>> FindAdapters(const Instance& instance, const compiler::FeatureMask& mask);

// Enables what `adapter.caps` promises and no more, so that validation reports a kernel that goes past it.
Result<vk::Device> CreateDevice(const Instance& instance, const Adapter& adapter, bool timeline_semaphores);

}  // namespace tosavk::vulkan
