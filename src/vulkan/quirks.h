// What drivers get wrong, or leave unsaid. No other code tests a vendor or a driver.
#pragma once

#include <cstdint>

#include "compiler/device_caps.h"

namespace tosavk::vulkan {

struct DriverIdentity {
  uint32_t vendor_id = 0;
  uint32_t driver_id = 0;  // A VkDriverId, or zero if the device does not say.
  uint32_t driver_version = 0;
  uint32_t device_id = 0;
};

// Of a device that offers a choice from `least` up.
uint32_t PreferredSubgroupSize(const DriverIdentity& driver, uint32_t least);

// Whether compute shaders always get the size that the device reports, although it names a range.
bool HasFixedSubgroupSize(const DriverIdentity& driver);

// Takes from `caps` what this driver gets wrong, and adds what is known of it.
void ApplyQuirks(const DriverIdentity& driver, compiler::DeviceCaps& caps);

}  // namespace tosavk::vulkan
