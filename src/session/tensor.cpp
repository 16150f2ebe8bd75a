#include "base/arithmetic.h"
#include "base/guard.h"
#include "base/result.h"
#include "session/device_state.h"

namespace tosavk {
namespace {

Result<uint64_t> DenseBytes(DType dtype, std::span<const int64_t> shape) {
  uint64_t count = StorageBits(dtype) != 0 ? 1 : 0;
  for (const int64_t size : shape) count = SaturatingMul(count, size > 0 ? static_cast<uint64_t>(size) : 0);
  if (count == 0) {
    return Fail(ErrorCode::kInvalidArgument, "a tensor cannot be {}", FormatType(dtype, shape));
  }
  if (count >> 57 != 0) return Fail(ErrorCode::kResourceLimit, "{} is too large", FormatType(dtype, shape));
  return StorageBytes(dtype, count);
}

Result<> CheckSize(const Tensor& tensor, size_t bytes) {
  return Guard([&]() -> Result<> {
    if (bytes == tensor.bytes()) return {};
    return Fail(ErrorCode::kInvalidArgument, "{} takes {} bytes, not {}",
                FormatType(tensor.dtype(), tensor.shape()), tensor.bytes(), bytes);
  });
}

}  // namespace

struct Tensor::State {
  ~State() { device.state_->Release(buffer); }

  Device device;
  Buffer buffer;
  DType dtype;
  std::vector<int64_t> shape;
  uint64_t bytes;
};

Result<Tensor> Tensor::Allocate(const Device& device, DType dtype, std::vector<int64_t> shape) {
  return Guard([&]() -> Result<Tensor> {
    const uint64_t bytes = TRY(DenseBytes(dtype, shape));
    device.state_->Collect();
    const std::shared_ptr<State> state(new State{device, {}, dtype, std::move(shape), bytes});
    const BufferDesc desc{.bytes = bytes, .alignment = kBindingAlignment, .domain = device.state_->domain};
    state->buffer = TRY(device.backend().AllocateBuffer(device.context(), desc)).buffer;
    return Tensor(state);
  });
}

const Device& Tensor::device() const { return state_->device; }
DType Tensor::dtype() const { return state_->dtype; }
const std::vector<int64_t>& Tensor::shape() const { return state_->shape; }
uint64_t Tensor::bytes() const { return state_->bytes; }
Buffer Tensor::buffer() const { return state_->buffer; }

Result<> Tensor::Write(std::span<const std::byte> data) const {
  TRY(CheckSize(*this, data.size()));
  device().state_->Collect();
  return device().backend().WriteBuffer(buffer(), 0, SpanSource(data));
}

Result<> Tensor::Read(std::span<std::byte> data) const {
  TRY(CheckSize(*this, data.size()));
  device().state_->Collect();
  SpanSink sink(data);
  return device().backend().ReadBuffer(buffer(), 0, sink);
}

}  // namespace tosavk
