#include "base/arithmetic.h"
#include "base/guard.h"
#include "base/result.h"
#include "session/device_state.h"
#include "tosa/host_types.h"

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
  ~State() { StateOf(device).Release(buffer); }

  Device device;
  Buffer buffer;
  Port port;
  TensorType type;
  uint64_t bytes;
};

Result<Tensor> Tensor::Allocate(const Device& device, const Port& port, TensorType type) {
  const uint64_t bytes = TRY(DenseBytes(type.dtype, type.shape));
  const std::shared_ptr<State> state(new State{device, {}, port, std::move(type), bytes});
  const BufferDesc desc{.bytes = bytes, .alignment = kBindingAlignment, .domain = StateOf(device).domain};
  const auto allocate = [&] { return device.backend().AllocateBuffer(device.context(), desc); };
  state->buffer = TRY(StateOf(device).WithRoom(allocate)).buffer;
  return Tensor(state);
}

Result<Tensor> Tensor::Allocate(const Device& device, DType dtype, std::vector<int64_t> shape) {
  return Guard([&] {
    const Port port{.dtype = dtype, .shape = shape, .is_wide = tosa::Is64Bit(dtype)};
    return Allocate(device, port, {dtype, std::move(shape)});
  });
}

Result<Tensor> Tensor::Allocate(const Device& device, const Port& port) {
  return Guard([&]() -> Result<Tensor> {
    if (!port.IsFixed()) return Fail(ErrorCode::kInvalidArgument, "a tensor cannot be {}", port.Describe());
    return Allocate(device, port, port.OnDevice());
  });
}

const Device& Tensor::device() const { return state_->device; }
const Port& Tensor::port() const { return state_->port; }
DType Tensor::dtype() const { return state_->type.dtype; }
const std::vector<int64_t>& Tensor::shape() const { return state_->type.shape; }
uint64_t Tensor::bytes() const { return state_->bytes; }
Buffer Tensor::buffer() const { return state_->buffer; }

Result<> Tensor::Write(std::span<const std::byte> data) const {
  TRY(CheckSize(*this, data.size()));
  StateOf(device()).Collect();
  return device().backend().WriteBuffer(buffer(), 0, SpanSource(data));
}

Result<> Tensor::Read(std::span<std::byte> data) const {
  TRY(CheckSize(*this, data.size()));
  StateOf(device()).Collect();
  SpanSink sink(data);
  return device().backend().ReadBuffer(buffer(), 0, sink);
}

Result<> WriteTensor(const Tensor& tensor, const ArrayView& array, const std::string& what,
                     Conversion conversion) {
  std::vector<std::byte> scratch;
  const std::span<const std::byte> bytes = TRY(ToDevice(tensor.port(), array, what, scratch, conversion));
  return tensor.Write(bytes);
}

}  // namespace tosavk
