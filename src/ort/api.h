// ONNX Runtime's C++ API, and the way between its errors and types and ours.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include "base/result.h"
#include "onnx/file/file.h"

namespace tosavk::ort {

inline constexpr const char* kProviderName = "TosavkExecutionProvider";

using Bytes = std::span<const std::byte>;

// Every call from ONNX Runtime that can fail goes through this.
template <typename Work>
OrtStatus* ToStatus(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

template <typename T>
T ValueOrThrow(Result<T> result) {
  if (!result) throw Ort::Exception("tosavk: " + result.error().message, ORT_EP_FAIL);
  return *std::move(result);
}

inline void ThrowIfFailed(const Ort::Status& status) {
  if (!status.IsOK()) throw Ort::Exception(status.GetErrorMessage(), status.GetErrorCode());
}

// ONNX Runtime numbers the types that we have as ONNX does.
inline DType TypeOf(ONNXTensorElementDataType element) { return onnx::TypeOf(onnx::Element(element)); }

// Valid while the tensor is.
inline ArrayView ViewOf(const OrtValue* tensor) {
  const Ort::ConstValue value(tensor);
  ONNXTensorElementDataType element{};
  const int64_t* sizes = nullptr;
  size_t rank = 0;
  Ort::ThrowOnError(Ort::GetApi().GetTensorElementTypeAndShapeDataReference(tensor, &element, &sizes, &rank));
  return {TypeOf(element),
          {sizes, rank},
          {static_cast<const std::byte*>(value.GetTensorRawData()), value.GetTensorSizeInBytes()}};
}

// The bytes of a view of a tensor that ONNX Runtime gave for writing.
inline std::span<std::byte> Writable(Bytes bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

}  // namespace tosavk::ort
