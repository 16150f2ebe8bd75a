#include "session/weights_file.h"

#include <zlib.h>

#include "base/arithmetic.h"
#include "base/mapping.h"
#include "base/parallel.h"
#include "session/parse_json.h"
#include "tosa/foreign.h"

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
                Quote(tensor.name), Name(tensor.dtype), tosa::ShapeText(SizesOf(tensor.shape)));
  }
  const Json& offsets = entry.at("data_offsets");
  const uint64_t begin = offsets.at(0).is_number_unsigned() ? offsets[0].get<uint64_t>() : UINT64_MAX;
  if (SaturatingAdd(begin, tensor.bytes) > data.size() || offsets.at(1) != begin + tensor.bytes)
    return Fail(ErrorCode::kInvalidArgument, "it is cut short or damaged at {}", Quote(tensor.name));
  return data.subspan(begin, tensor.bytes);
}

Result<std::string> ReadHeader(const FileSource& file) {
  uint64_t length = 0;
  if (file.Size() >= kLengthBytes) TRY(file.ReadAt(0, std::as_writable_bytes(std::span(&length, 1))));
  if (length == 0 || length > std::min(file.Size() - kLengthBytes, kMaxHeaderBytes))
    return Fail(ErrorCode::kInvalidArgument, "it is not a safetensors file");
  std::string text(length, ' ');
  TRY(file.ReadAt(kLengthBytes, std::as_writable_bytes(std::span(text))));
  return text;
}

uint32_t ExtendCrc32(uint32_t crc, std::span<const std::byte> bytes) {
  return static_cast<uint32_t>(crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

Result<> CheckValues(std::span<const std::byte> weight, const TensorInfo& tensor, uint32_t checksum) {
  if (TRY(ReadCrc32(weight)) == checksum) return {};
  return Fail(ErrorCode::kInvalidArgument, "its {} has other values, so it is damaged or of another model",
              Quote(tensor.name));
}

Result<MappedWeights> Read(const FileSource& file, std::span<const TensorInfo> tensors,
                           std::span<const uint32_t> checksums) {
  const std::string text = TRY(ReadHeader(file));
  const std::shared_ptr<const void> mapping = TRY(file.Map());
  const std::span data = std::span(static_cast<const std::byte*>(mapping.get()), file.Size())
                             .subspan(kLengthBytes + text.size());
  tosa::Weights weights;
  const auto find_all = [&](const Json& header) -> Result<> {
    const std::string version = header.value(Json::json_pointer("/__metadata__") / kVersionKey, kVersion);
    if (version != kVersion)
      return Fail(ErrorCode::kInvalidArgument, "it has version {}, and this release reads {}", Quote(version),
                  kVersion);
    for (const TensorInfo& tensor : tensors) weights.push_back(TRY(Find(header, data, tensor)));
    return {};
  };
  TRY(ParseJson(text, find_all));
  std::vector<Result<>> checks(weights.size());
  InParallel(
      checks.size(), [&](size_t i) { checks[i] = CheckValues(weights[i], tensors[i], checksums[i]); },
      1 + data.size() / kBytesPerThread);
  for (Result<>& check : checks) TRY(check);
  return MappedWeights{std::move(weights), mapping, file};
}

}  // namespace

uint32_t Crc32(std::span<const std::byte> bytes) { return ExtendCrc32(0, bytes); }

Result<uint32_t> ReadCrc32(std::span<const std::byte> bytes) {
  uint32_t crc = 0;
  TRY(ConstantSource(bytes).ForEachBlock([&](std::span<const std::byte> block) {
    crc = ExtendCrc32(crc, block);
    return true;
  }));
  return crc;
}

bool IsOwnWeights(const FileSource& file) {
  bool has_mark = false;
  const auto look = [&](const Json& header) -> Result<> {
    has_mark = header.contains(Json::json_pointer("/__metadata__") / kVersionKey);
    return {};
  };
  const Result<std::string> text = ReadHeader(file);
  return text && ParseJson(*text, look) && has_mark;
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
  const Result<FileSource> file = FileSource::Open(path);
  if (!file)
    return Fail(ErrorCode::kInvalidArgument, "the model's weights are missing: {}", file.error().message);
  Result<MappedWeights> mapped =
      tosa::RefuseLfsPointer(*file).and_then([&] { return Read(*file, tensors, checksums); });
  if (mapped) return mapped;
  return Fail(ErrorCode::kInvalidArgument, "cannot use the weights in {:?}: {}", path,
              mapped.error().message);
}

}  // namespace tosavk
