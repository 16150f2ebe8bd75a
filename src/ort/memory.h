// What ONNX Runtime takes for the device's memory.
//
// ONNX Runtime wants addresses, and cuts tensors out of its allocations. `Session` wants whole tensors, and
// chooses where its outputs lie. So an allocation is host memory, and a table lists the ranges of it that are
// *resident*: their values are in a tensor on the device, and their host pages are never touched. Outputs and
// large inputs are resident. Small inputs stay on the host, so that a run can copy them all in one trip.
#pragma once

#include "ort/api.h"
#include "session/spare_tensors.h"

namespace tosavk::ort {

// Sets the provider's memory apart from that of all others. It is "tosa" in ASCII, and no PCI vendor's.
inline constexpr uint32_t kVendorId = 0x746f7361;

using SharedRun = std::shared_ptr<const Submission>;

// The values of a resident range.
struct Resident {
  TensorType type;
  Tensor tensor;
  SharedRun run;                           // Null for an upload.
  size_t output = 0;                       // Of the run.
  std::shared_ptr<SpareTensors::Set> set;  // That an upload is part of. It is reused once all let go of it.
};

// Copies arrays to tensors that it reuses.
class Uploader {
 public:
  explicit Uploader(Device device);

  const Device& device() const { return device_; }
  Result<std::vector<Resident>> Upload(std::span<const ArrayView> arrays) const;

 private:
  Device device_;
  std::shared_ptr<SpareTensors> spares_;
};

// These take a node's inputs and outputs. Most are in the provider's memory, but ONNX Runtime may also give
// a node the host's.

// The tensor as a run takes it. `held` keeps its memory from being reused meanwhile.
Result<Input> ToInput(const OrtValue* value, const Uploader& uploader,
                      std::vector<std::shared_ptr<const Resident>>& held);
void StoreOutput(const OrtValue* value, std::shared_ptr<const Resident> result);
void StoreOnHost(const OrtValue* value, Bytes values);
// Afterwards, the tensor's values are at its address.
void MoveToHost(const OrtValue* value);

// With no uploader, a tensor stays on the host until a run reads it.
OrtAllocator* NewAllocator(const OrtMemoryInfo* info, std::shared_ptr<const Uploader> uploader);
void DeleteAllocator(OrtAllocator* allocator);
OrtDataTransferImpl* DataTransfer();

}  // namespace tosavk::ort
