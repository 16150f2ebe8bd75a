#include "base/arithmetic.h"
#include "base/guard.h"
#include "base/result.h"
#include "session/tensor_state.h"
#include "tosa/host_types.h"

namespace tosavk {
namespace {

Result<> CheckSize(const Tensor& tensor, size_t bytes) {
  return Guard([&]() -> Result<> {
    if (bytes == tensor.bytes()) return {};
    return Fail(ErrorCode::kInvalidArgument, "{} takes {} bytes, not {}",
                FormatType(tensor.dtype(), tensor.shape()), tensor.bytes(), bytes);
  });
}

}  // namespace

Result<uint64_t> DenseBytes(const TensorType& type) {
  const auto& [dtype, shape] = type;
  uint64_t count = StorageBits(dtype) != 0 ? 1 : 0;
  for (const int64_t size : shape) count = SaturatingMul(count, size > 0 ? static_cast<uint64_t>(size) : 0);
  if (count == 0) {
    return Fail(ErrorCode::kInvalidArgument, "a tensor cannot be {}", FormatType(dtype, shape));
  }
  if (count >> 57 != 0) return Fail(ErrorCode::kResourceLimit, "{} is too large", FormatType(dtype, shape));
  return StorageBytes(dtype, count);
}

Result<std::shared_ptr<const OwnedBuffer>> AllocateOwned(const Device& device, uint64_t bytes, bool evicts,
                                                         bool is_shared) {
  const std::shared_ptr<OwnedBuffer> owned(new OwnedBuffer{device, {}, bytes});
  is_shared &= (device.backend().Description().capabilities & kSharedMemory) != 0;
  const BufferDesc desc{.bytes = bytes,
                        .alignment = kBindingAlignment,
                        .domain = is_shared ? MemoryDomain::kShared : StateOf(device).domain};
  const auto allocate = [&] { return device.backend().AllocateBuffer(device.context(), desc); };
  owned->buffer = TRY(evicts ? StateOf(device).WithRoom(allocate) : allocate()).buffer;
  return owned;
}

Result<Tensor> Tensor::Allocate(const Device& device, const Port& port, TensorType type) {
  const uint64_t bytes = TRY(DenseBytes(type));
  auto memory = TRY(AllocateOwned(device, bytes, /*evicts=*/true));
  return Tensor(std::make_shared<const State>(std::move(memory), port, std::move(type), bytes));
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

const Device& Tensor::device() const { return state_->memory->device; }
const Port& Tensor::port() const { return state_->port; }
DType Tensor::dtype() const { return state_->type.dtype; }
const std::vector<int64_t>& Tensor::shape() const { return state_->type.shape; }
uint64_t Tensor::bytes() const { return state_->bytes; }
Buffer Tensor::buffer() const { return state_->memory->buffer; }

// Given a span in place of a ByteSource or a ByteSink, a guest's backend makes one copy less.
Result<> Tensor::Write(std::span<const std::byte> data) const {
  TRY(CheckSize(*this, data.size()));
  StateOf(device()).Collect();
  return device().backend().WriteBuffers({{{buffer(), data}}});
}

Result<> Tensor::Read(std::span<std::byte> data) const {
  TRY(CheckSize(*this, data.size()));
  StateOf(device()).Collect();
  return device().backend().ReadBuffers({{{buffer(), data}}});
}

Result<> WriteTensor(const Tensor& tensor, const ArrayView& array, const std::string& what,
                     Conversion conversion) {
  std::vector<std::byte> scratch;
  const std::span<const std::byte> bytes = TRY(ToDevice(tensor.port(), array, what, scratch, conversion));
  return tensor.Write(bytes);
}

}  // namespace tosavk
