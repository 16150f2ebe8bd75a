#include "session/weights_file.h"

#include <zlib.h>

#include <cstring>

#include "base/arithmetic.h"
#include "session/parse_json.h"
#include "tosavk/file.h"

namespace tosavk {
namespace {

using Json = nlohmann::json;

constexpr const char *kVersionKey = "tosavk_version", *kVersion = "1";
constexpr uint64_t kLengthBytes = 8, kMaxHeaderBytes = 16 << 20;

// The format has no INT4, so that is a row of bytes.
Json Describe(const TensorInfo& tensor) {
  using enum DType;
  constexpr std::pair<DType, const char*> kNames[] = {
      {kBool, "BOOL"}, {kInt8, "I8"},  {kInt16, "I16"}, {kInt32, "I32"},       {kInt48, "I64"},
      {kFp32, "F32"},  {kFp16, "F16"}, {kBf16, "BF16"}, {kFp8E4M3, "F8_E4M3"}, {kFp8E5M2, "F8_E5M2"}};
  for (const auto& [type, name] : kNames) {
    if (type == tensor.dtype) return {{"dtype", name}, {"shape", tensor.shape}};
  }
  return {{"dtype", "U8"}, {"shape", Json::array({tensor.bytes})}};
}

Result<std::span<const std::byte>> Find(const Json& header, std::span<const std::byte> data,
                                        const TensorInfo& tensor) {
  if (!header.contains(tensor.name))
    return Fail(ErrorCode::kInvalidArgument, "it lacks {}", Quote(tensor.name));
  const Json &entry = header[tensor.name], wanted = Describe(tensor);
  if (entry.at("dtype") != wanted["dtype"] || entry.at("shape") != wanted["shape"]) {
    return Fail(ErrorCode::kInvalidArgument, "its {} is not {}{}, so it was written for another model",
                Quote(tensor.name), Name(tensor.dtype), tosa::ShapeText(tensor.shape));
  }
  const Json& offsets = entry.at("data_offsets");
  const uint64_t begin = offsets.at(0).is_number_unsigned() ? offsets[0].get<uint64_t>() : UINT64_MAX;
  if (SaturatingAdd(begin, tensor.bytes) > data.size() || offsets.at(1) != begin + tensor.bytes)
    return Fail(ErrorCode::kInvalidArgument, "it is cut short or damaged at {}", Quote(tensor.name));
  return data.subspan(begin, tensor.bytes);
}

Result<tosa::Weights> Read(std::span<const std::byte> file, std::span<const TensorInfo> tensors,
                           std::span<const uint32_t> checksums) {
  uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  if (length > std::min(file.size() - kLengthBytes, kMaxHeaderBytes))
    return Fail(ErrorCode::kInvalidArgument, "it is not a safetensors file");
  const std::string_view text(reinterpret_cast<const char*>(&file[0] + kLengthBytes), length);
  tosa::Weights weights;
  const auto find_all = [&](const Json& header) -> Result<> {
    const std::string version = header.value(Json::json_pointer("/__metadata__") / kVersionKey, kVersion);
    if (version != kVersion)
      return Fail(ErrorCode::kInvalidArgument, "it has version {}, and this release reads {}", Quote(version),
                  kVersion);
    for (const TensorInfo& tensor : tensors)
      weights.push_back(TRY(Find(header, file.subspan(kLengthBytes + length), tensor)));
    return {};
  };
  TRY(ParseJson(text, find_all));
  for (size_t i = 0; i < weights.size(); ++i) {
    if (Crc32(weights[i]) == checksums[i]) continue;
    return Fail(ErrorCode::kInvalidArgument, "its {} has other values, so it is damaged or of another model",
                Quote(tensors[i].name));
  }
  return weights;
}

}  // namespace

uint32_t Crc32(std::span<const std::byte> bytes) {
  return static_cast<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

std::string WeightsHeader(std::span<const TensorInfo> tensors) {
  Json header;
  header["__metadata__"][kVersionKey] = kVersion;
  for (uint64_t offset = 0; const TensorInfo& tensor : tensors) {
    Json& entry = header[tensor.name] = Describe(tensor);
    entry["data_offsets"] = {offset, offset + tensor.bytes};
    offset += tensor.bytes;
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  const uint64_t length = RoundUp(text.size(), kLengthBytes);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + text;
}

Result<MappedWeights> MapWeights(const std::string& path, std::span<const TensorInfo> tensors,
                                 std::span<const uint32_t> checksums) {
  const auto refuse = [&](const Error& cause) {
    return Fail(ErrorCode::kInvalidArgument, "cannot use the weights in {:?}: {}", path, cause.message);
  };
  const Result<FileSource> file = FileSource::Open(path);
  if (!file)
    return Fail(ErrorCode::kInvalidArgument, "the model's weights are missing: {}", file.error().message);
  if (file->Size() < kLengthBytes) return refuse({.message = "it is not a safetensors file"});
  MappedWeights mapped{.mapping = TRY(file->Map())};
  Result<tosa::Weights> weights =
      Read({static_cast<const std::byte*>(mapped.mapping.get()), file->Size()}, tensors, checksums);
  if (!weights) return refuse(weights.error());
  mapped.weights = std::move(*weights);
  return mapped;
}

}  // namespace tosavk
