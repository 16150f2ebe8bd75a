#include "session/scales.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "session/parse_json.h"

namespace tosavk {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;

Result<> CheckCount(size_t entries, std::span<const Port> ports) {
  if (entries == ports.size()) return {};
  return Fail(ErrorCode::kInvalidArgument, "it has {} entries for {} tensors", entries, ports.size());
}

Result<> SetScale(double scale, double zero_point, Port& port) {
  if (port.dtype != DType::kInt8 || scale != std::clamp<double>(scale, FLT_MIN, FLT_MAX) ||
      zero_point != std::clamp(std::trunc(zero_point), -128.0, 127.0)) {
    return Fail(ErrorCode::kInvalidArgument, "a tensor of {} cannot have scale {} and zero point {}",
                Name(port.dtype), scale, zero_point);
  }
  port.quantization = Quantization{scale, static_cast<int>(zero_point)};
  return {};
}

Result<> Parse(const Json& entries, std::span<Port> ports) {
  TRY(CheckCount(entries.size(), ports));
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!entries.at(i).is_null())
      TRY(SetScale(entries[i].at("scale"), entries[i].at("zero_point"), ports[i]));
  }
  return {};
}

Json Entries(std::span<const Port> ports) {
  Json entries = Json::array();
  for (const Port& port : ports) {
    const std::optional<Quantization>& given = port.quantization;
    entries.push_back(given ? Json{{"scale", given->scale}, {"zero_point", given->zero_point}} : Json());
  }
  return entries;
}

}  // namespace

Result<> SetScales(std::span<const std::optional<Quantization>> scales, std::span<Port> ports) {
  TRY(CheckCount(scales.size(), ports));
  for (size_t i = 0; i < ports.size(); ++i) {
    ports[i].quantization.reset();
    if (scales[i]) TRY(SetScale(scales[i]->scale, scales[i]->zero_point, ports[i]));
  }
  return {};
}

std::string FormatScales(uint32_t model_crc32, std::span<const Port> inputs, std::span<const Port> outputs) {
  return Json{{"version", kVersion},
              {"model_crc32", model_crc32},
              {"inputs", Entries(inputs)},
              {"outputs", Entries(outputs)}}
      .dump(1);
}

Result<> ReadScales(std::string text, uint32_t model_crc32, std::span<Port> inputs, std::span<Port> outputs) {
  // PowerShell saves text as UTF-16, and all that counts here is ASCII.
  if (text.contains('\0')) std::erase_if(text, [](unsigned char byte) { return byte == 0 || byte > 0x7f; });
  return ParseJson(text, [&](const Json& file) -> Result<> {
    if (const double version = file.at("version"); version != kVersion) {
      return Fail(ErrorCode::kInvalidArgument, "it has version {}, and this release reads {}", version,
                  kVersion);
    }
    if (file.at("model_crc32") != model_crc32) {
      return Fail(ErrorCode::kInvalidArgument, "it was written for another model");
    }
    TRY(Parse(file.at("inputs"), inputs));
    return Parse(file.at("outputs"), outputs);
  });
}

}  // namespace tosavk
