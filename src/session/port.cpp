#include "tosavk/port.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/element_count.h"
#include "base/guard.h"
#include "base/result.h"
#include "session/device_state.h"
#include "session/results.h"
#include "tosa/elements.h"
#include "tosa/graph.h"
#include "tosa/host_types.h"
#include "tosavk/session.h"

namespace tosavk {
namespace {

using enum DType;

// Arrays are converted through doubles, a stretch at a time. Even, so that int4 stays on whole bytes.
constexpr size_t kStretch = 1024;

template <typename T>
void ReadAs(const std::byte* data, std::span<double> numbers) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    T element;
    std::memcpy(&element, data + i * sizeof element, sizeof element);
    numbers[i] = static_cast<double>(element);
  }
}

template <typename T>
void WriteAs(std::span<const double> numbers, std::byte* data) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    const auto element = static_cast<T>(numbers[i]);
    std::memcpy(data + i * sizeof element, &element, sizeof element);
  }
}

// Token ids and images pass through here on every run, so their types have loops of their own.
void Read(DType type, std::span<const std::byte> data, size_t first, std::span<double> numbers) {
  data = data.subspan(StorageBytes(type, first));
  switch (type) {
    case kInt8: return ReadAs<int8_t>(data.data(), numbers);
    case kInt32: return ReadAs<int32_t>(data.data(), numbers);
    case kInt64: return ReadAs<int64_t>(data.data(), numbers);
    case kFp32: return ReadAs<float>(data.data(), numbers);
    case kFp64: return ReadAs<double>(data.data(), numbers);
    default: std::ranges::copy(tosa::Unpack(type, data, numbers.size()), numbers.begin());
  }
}

void Write(DType type, std::span<const double> numbers, std::span<std::byte> data, size_t first) {
  std::byte* start = data.data() + StorageBytes(type, first);
  switch (type) {
    case kInt8: return WriteAs<int8_t>(numbers, start);
    case kInt32: return WriteAs<int32_t>(numbers, start);
    case kInt64: return WriteAs<int64_t>(numbers, start);
    case kFp32: return WriteAs<float>(numbers, start);
    default: std::ranges::copy(tosa::Pack(type, numbers), start);
  }
}

// The type whose values the device's bytes are.
DType BitsType(const Port& port) {
  return StorageBits(port.dtype) == 64 && !port.is_wide ? DeviceType(port.dtype) : port.dtype;
}

// The least whole number that an integer port takes, and the least above that which it does not.
std::pair<double, double> RangeOf(const Port& port) {
  const DType type = port.dtype, held = BitsType(port);
  if (type == kBool) return {0, 2};
  const double end =
      std::ldexp(1, (type == kInt48 ? 48 : static_cast<int>(StorageBits(held))) - !IsUnsigned(held));
  return {IsUnsigned(type) ? 0 : -end, end};
}

// The first of the numbers that the port's type does not hold.
const double* FirstMisfit(const Port& port, DType given, std::span<const double> numbers) {
  const DType type = port.dtype;
  const auto [low, end] = RangeOf(port);
  const bool may_round = given == kFp64 && BitsType(port) == kFp32;
  const bool is_float = IsFloat(type);
  const auto misfit = std::ranges::find_if_not(numbers, [&](double number) {
    if (tosa::Is64Bit(given) && std::abs(number) >= 0x1p53) return false;  // The double may have lost bits.
    if (!is_float) return number >= low && number < end && number == std::trunc(number);
    const double held =
        type == kFp32 ? static_cast<float>(number) : tosa::Decode(type, tosa::Encode(type, number));
    return held == number || std::isnan(number) || (may_round && std::isfinite(held));
  });
  return misfit == numbers.end() ? nullptr : &*misfit;
}

// In PyTorch's arithmetic, so that ties round as they did in calibration.
void Quantize(const Quantization& quantization, std::span<double> numbers) {
  const auto inverse = static_cast<float>(1 / quantization.scale);
  for (double& number : numbers)
    number = std::clamp<double>(
        std::rint(static_cast<float>(number) * inverse) + static_cast<float>(quantization.zero_point), -128,
        127);
}

bool Quantizes(const Port& port, DType given) { return port.quantization && IsFloat(given); }

bool Allows(const Port& port, std::span<const int64_t> shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) return false;
  // As in ONNX Runtime, a list of one stands for a scalar.
  if (port.shape.empty() && shape.size() == 1 && shape[0] == 1) return true;
  return !port.has_rank || std::ranges::equal(port.shape, shape, [](int64_t wanted, int64_t size) {
    return wanted == size || wanted == kOpenSize;
  });
}

void FromDevice(const Port& port, std::span<const std::byte> stored, DType type, std::span<std::byte> out) {
  const size_t count = ElementCount(port.shape);
  std::array<double, kStretch> room{};
  for (size_t first = 0; first < count; first += kStretch) {
    const std::span numbers = std::span(room).first(std::min(kStretch, count - first));
    Read(BitsType(port), stored, first, numbers);
    if (Quantizes(port, type)) {
      for (double& number : numbers)
        number = (number - port.quantization->zero_point) * static_cast<float>(port.quantization->scale);
    }
    Write(type, numbers, out, first);
  }
}

}  // namespace

bool Port::IsFixed() const { return has_rank && !std::ranges::contains(shape, kOpenSize); }

// TOSA has no empty tensor, so one element stands in.
TensorType Port::OnDevice() const {
  return {is_wide ? dtype : DeviceType(dtype),
          std::ranges::contains(shape, 0) ? std::vector<int64_t>{1} : shape};
}

std::string Port::Describe() const {
  std::string sizes = has_rank ? "" : "...";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string label = axis < axes.size() ? Quote(axes[axis]) : "";
    sizes += axis == 0 ? "" : ",";
    sizes += shape[axis] != kOpenSize ? Format("{}", shape[axis])
             : label.size() > 2       ? label.substr(1, label.size() - 2)
                                      : "?";
  }
  return Format("{}[{}]", Name(dtype), sizes);
}

DType DeviceType(DType dtype) { return tosa::StoredType(dtype); }

bool Accepts(const Port& port, const ArrayView& array, Conversion conversion) {
  constexpr std::pair<DType, DType> kUsual[] = {
      {kFp64, kFp32}, {kInt64, kInt32}, {kInt32, kInt64}, {kInt8, kInt4}, {kInt64, kInt48}};
  const DType given = array.dtype;
  return given != kUnknown && Allows(port, array.shape) &&
         (given == port.dtype || given == port.narrow || Quantizes(port, given) ||
          conversion == Conversion::kLossless || std::ranges::contains(kUsual, std::pair(given, port.dtype)));
}

Result<std::span<const std::byte>> ToDevice(const Port& port, const ArrayView& array, const std::string& what,
                                            std::vector<std::byte>& scratch, Conversion conversion) {
  return Guard([&]() -> Result<std::span<const std::byte>> {
    const DType held = BitsType(port);
    if (!Accepts(port, array, conversion)) {
      return Fail(ErrorCode::kInvalidArgument, "{} must be {}, not {}", what, port.Describe(),
                  FormatType(array.dtype, array.shape));
    }
    const size_t count = ElementCount(array.shape);
    if (count >> 57 != 0 || array.data.size() != StorageBytes(array.dtype, count)) {
      return Fail(ErrorCode::kInvalidArgument, "{}: {} takes {} bytes, not {}", what,
                  FormatType(array.dtype, array.shape), StorageBytes(array.dtype, count), array.data.size());
    }
    if (array.dtype == held && count > 0) return array.data;

    // TOSA has no empty tensor, so the graph takes one element that it ignores.
    scratch.assign(StorageBytes(held, std::max<size_t>(count, 1)), std::byte{});
    const bool quantizes = Quantizes(port, array.dtype);
    std::array<double, kStretch> room{};
    for (size_t first = 0; first < count; first += kStretch) {
      const std::span numbers = std::span(room).first(std::min(kStretch, count - first));
      Read(array.dtype, array.data, first, numbers);
      if (quantizes) {
        if (std::ranges::any_of(numbers, [](double number) { return std::isnan(number); }))
          return Fail(ErrorCode::kInvalidArgument, "{} holds a NaN, which INT8 cannot stand for", what);
        Quantize(*port.quantization, numbers);
      } else if (const double* misfit = FirstMisfit(port, array.dtype, numbers)) {
        return Fail(ErrorCode::kInvalidArgument,
                    "{} is {} on the device, but element {} is {}, which does not fit", what, Name(held),
                    first + (misfit - numbers.data()), *misfit);
      }
      Write(held, numbers, scratch, first);
    }
    return scratch;
  });
}

DType ResultType(const Port& port, bool dequantize) {
  return dequantize && port.quantization ? kFp32 : port.dtype;
}

Result<> ReadTensors(const Device& device, std::span<const TensorRead> reads) {
  std::vector<BufferRead> copies;
  std::vector<std::vector<std::byte>> stored(reads.size());  // Of those that need converting.
  for (size_t i = 0; i < reads.size(); ++i) {
    const auto& [tensor, port, type, out] = reads[i];
    const DType held = BitsType(port);
    const size_t count = ElementCount(port.shape);
    if (tensor.bytes() != StorageBytes(held, std::max<size_t>(count, 1)) ||
        out.size() != StorageBytes(type, count))
      return Fail(ErrorCode::kInvalidArgument, "the tensor or the room for it does not fit {}",
                  port.Describe());
    if (count == 0) continue;
    if (type != held) stored[i].resize(tensor.bytes());
    copies.push_back({tensor.buffer(), type == held ? out : stored[i]});
  }
  StateOf(device).Collect();
  TRY(device.backend().ReadBuffers(copies));
  for (size_t i = 0; i < reads.size(); ++i) {
    if (!stored[i].empty()) FromDevice(reads[i].port, stored[i], reads[i].type, reads[i].out);
  }
  return {};
}

Result<> ReadTensor(const Tensor& tensor, const Port& port, DType type, std::span<std::byte> out) {
  return Guard([&] { return ReadTensors(tensor.device(), {{{tensor, port, type, out}}}); });
}

HostTensor ResultFor(const Port& port, bool dequantize) {
  const DType type = ResultType(port, dequantize);
  return {port.name, type, port.shape, std::vector<std::byte>(StorageBytes(type, ElementCount(port.shape)))};
}

Result<HostTensor> ReadTensor(const Tensor& tensor, const Port& port, bool dequantize) {
  return Guard([&]() -> Result<HostTensor> {
    HostTensor result = ResultFor(port, dequantize);
    TRY(ReadTensor(tensor, port, result.dtype, result.data));
    return result;
  });
}

bool Dequantizes(std::span<const Port> inputs, std::span<const DType> given) {
  return std::ranges::equal(inputs, given,
                            [](const Port& port, DType type) { return !port.quantization || IsFloat(type); });
}

}  // namespace tosavk
