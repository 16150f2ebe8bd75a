// What the handles of one Tensor share.
#pragma once

#include "session/device_state.h"

namespace tosavk {

// Its bytes may be more than a tensor needs, so that tensors of other shapes can take it over.
struct OwnedBuffer {
  ~OwnedBuffer() { StateOf(device).Release(buffer); }

  Device device;
  Buffer buffer;
  uint64_t bytes;
};

// With `evicts`, it makes room if there is none. With `is_shared`, the host reaches it directly if
// the device has such memory.
Result<std::shared_ptr<const OwnedBuffer>> AllocateOwned(const Device& device, uint64_t bytes, bool evicts,
                                                         bool is_shared = false);

// Fails for a type that no tensor can have.
Result<uint64_t> DenseBytes(const TensorType& type);

struct Tensor::State {
  std::shared_ptr<const OwnedBuffer> memory;
  Port port;
  TensorType type;
  uint64_t bytes;
};

}  // namespace tosavk
