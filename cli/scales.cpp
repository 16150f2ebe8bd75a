#include "cli/scales.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "cli/files.h"
#include "cli/parse_json.h"
#include "tosa/elements.h"

namespace tosavk::cli {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;

Result<uint64_t> Crc32(const ByteSource& file) {
  uint64_t crc = 0;
  std::vector<Bytef> piece;
  for (uint64_t at = 0; at < file.Size(); at += piece.size()) {
    piece.resize(std::min<uint64_t>(file.Size() - at, 1 << 20));
    TRY(file.ReadAt(at, std::as_writable_bytes(std::span(piece))));
    crc = crc32_z(crc, piece.data(), piece.size());
  }
  return crc;
}

Result<std::vector<std::optional<Quantization>>> Parse(const Json& entries,
                                                       std::span<const TensorInfo> tensors) {
  if (entries.size() != tensors.size()) {
    return Fail(ErrorCode::kInvalidArgument, "it has {} entries for {} tensors", entries.size(),
                tensors.size());
  }
  std::vector<std::optional<Quantization>> scales(tensors.size());
  for (size_t i = 0; i < scales.size(); ++i) {
    if (entries.at(i).is_null()) continue;
    const double scale = entries[i].at("scale"), zero_point = entries[i].at("zero_point");
    if (tensors[i].dtype != DType::kInt8 || scale != std::clamp<double>(scale, FLT_MIN, FLT_MAX) ||
        zero_point != std::clamp(std::trunc(zero_point), -128.0, 127.0)) {
      return Fail(ErrorCode::kInvalidArgument, "a tensor of {} cannot have scale {} and zero point {}",
                  Name(tensors[i].dtype), scale, zero_point);
    }
    scales[i] = Quantization{scale, static_cast<int>(zero_point)};
  }
  return scales;
}

}  // namespace

Outcome<Scales> ReadScales(const std::string& model_path, const ByteSource& model, const ModelInfo& info) {
  const std::string path = model_path + ".scales.json";
  Scales scales;
  scales.inputs.resize(info.inputs.size());
  scales.outputs.resize(info.outputs.size());
  if (access(path.c_str(), F_OK) != 0) return scales;

  const std::string text = TRY(ReadFile(path));
  const uint64_t crc = TRY(Crc32(model));
  const Result<> read = ParseJson(text, [&](const Json& file) -> Result<> {
    if (const double version = file.at("version"); version != kVersion) {
      return Fail(ErrorCode::kInvalidArgument, "it has version {}, and this release reads {}", version,
                  kVersion);
    }
    if (file.at("model_crc32") != crc) {
      return Fail(ErrorCode::kInvalidArgument, "it was written for another model");
    }
    scales.inputs = TRY(Parse(file.at("inputs"), info.inputs));
    scales.outputs = TRY(Parse(file.at("outputs"), info.outputs));
    return {};
  });
  if (read) return scales;
  return std::unexpected(
      Failure(Exit::kInvalidModel, Format("cannot use the scales in {:?}: {}", path, read.error().message)));
}

Outcome<HostTensor> Quantize(std::span<const double> values, const TensorInfo& input,
                             const Quantization& quantization) {
  // In PyTorch's arithmetic, so that ties round as they did in calibration.
  const auto inverse = static_cast<float>(1 / quantization.scale);
  std::vector<double> codes;
  for (const double value : values) {
    if (std::isnan(value)) {
      return WrongCall("input {} holds a NaN, which INT8 cannot stand for", Quote(input.name));
    }
    const double steps = std::nearbyint(static_cast<float>(value) * inverse);
    codes.push_back(std::clamp(steps + quantization.zero_point, -128.0, 127.0));
  }
  return HostTensor{input.name, input.dtype, input.shape, tosa::Pack(input.dtype, codes)};
}

HostTensor Dequantize(const HostTensor& codes, const Quantization& quantization) {
  std::vector<double> values = tosa::Unpack(codes.dtype, codes.data, codes.data.size());
  for (double& value : values)
    value = (value - quantization.zero_point) * static_cast<float>(quantization.scale);
  return {codes.name, DType::kFp32, codes.shape, tosa::Pack(DType::kFp32, values)};
}

}  // namespace tosavk::cli
