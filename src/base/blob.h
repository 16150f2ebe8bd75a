// Bytes that never change, and what keeps them alive.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace tosavk {

struct Blob {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;

  static Blob Own(std::vector<std::byte> bytes) {
    const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
    return {*owner, owner};
  }
};

}  // namespace tosavk
