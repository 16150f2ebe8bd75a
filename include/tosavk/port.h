// The inputs and outputs of a model as its callers see them, and the way from their arrays to a device's
// bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tosavk/dtype.h"
#include "tosavk/error.h"

namespace tosavk {

// An int8 code q stands for scale * (q - zero_point).
struct Quantization {
  double scale = 1;
  int zero_point = 0;
};

inline constexpr int64_t kOpenSize = -1;

struct TensorType {
  DType dtype = DType::kUnknown;
  std::vector<int64_t> shape;
  bool operator==(const TensorType&) const = default;
};

struct Port {
  std::string name;  // The model's own bytes: escape them before showing them.
  // May be one that TOSA lacks. kUnknown for an output that is not declared, until shapes are fixed.
  DType dtype = DType::kUnknown;
  std::vector<int64_t> shape;     // kOpenSize where each run may choose.
  std::vector<std::string> axes;  // The names of dynamic sizes, if the model has them.
  bool has_rank = true;           // If not, any shape fits.
  std::optional<Quantization> quantization;
  // What an fp32 port of a converted model is computed in. An input may also be given in it.
  DType narrow = DType::kUnknown;
  // Whether the device holds all 64 bits of its type. If not, integers are known to fit int32.
  bool is_wide = false;

  bool IsFixed() const;
  // The tensor that a device holds. Its shape needs a fixed port.
  TensorType OnDevice() const;
  // "int64[batch,?,128]".
  std::string Describe() const;
};

// A caller's dense row-major array.
struct ArrayView {
  DType dtype = DType::kUnknown;
  std::span<const int64_t> shape;
  std::span<const std::byte> data;
};

// The TOSA type that stands for `dtype`: int32 for int64, and a signed type for an unsigned one's bits.
DType DeviceType(DType dtype);

// Which types an array may have beside that of its port. A value that does not fit is always an error.
enum class Conversion : uint8_t {
  kUsual,  // fp64 for fp32, int64 and int32 for each other, int8 for int4, and floats where there is a scale.
  kLossless,  // Any.
};

// Whether `ToDevice` would try the array's type, and whether the port's shape allows the array's.
bool Accepts(const Port& port, const ArrayView& array, Conversion conversion = Conversion::kUsual);

// The bytes that a device takes for a fixed port: those of the array, or else those put into `scratch`.
// `what` starts a message, as in `input "x"`.
Result<std::span<const std::byte>> ToDevice(const Port& port, const ArrayView& array, const std::string& what,
                                            std::vector<std::byte>& scratch,
                                            Conversion conversion = Conversion::kUsual);

// The type that the caller gets: fp32 for the codes of a port with a scale, if `dequantize`.
DType ResultType(const Port& port, bool dequantize);

// Floats for floats, and codes for codes: whether every input that has a scale was given as floats.
bool Dequantizes(std::span<const Port> inputs, std::span<const DType> given);

}  // namespace tosavk
