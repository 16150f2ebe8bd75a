#include "backend/tuning/store.h"

#include <charconv>
#include <ranges>

#include "base/result.h"

namespace tosavk::backend {
namespace {

// The text has a line for each choice, with its digest in hexadecimal.
constexpr int kVersion = 3;
constexpr size_t kDigits = 16;

std::string HeadingOf(const DeviceDescription& device, bool fusion) {
  std::string heading =
      Format("tosavk tuning {}: {:x} {:x} {:?} {:?}{}", kVersion, device.identity.vendor_id,
             device.identity.device_id, device.name, device.driver, fusion ? "" : " unfused");
  for (const std::string& feature : device.features) heading += " " + feature;
  return heading;
}

compiler::Choices Parse(std::string_view text) {
  compiler::Choices choices;
  for (const auto line : std::views::split(text, '\n')) {
    uint64_t digest = 0;
    if (line.size() > kDigits && std::from_chars(line.data(), &line[kDigits], digest, 16).ec == std::errc())
      choices[digest] = std::string_view(line).substr(kDigits + 1);
  }
  return choices;
}

}  // namespace

TuningStore::TuningStore(const std::string& folder, const DeviceDescription& device, bool fusion)
    : file_(folder, HeadingOf(device, fusion), kTuningSuffix, "the tuning store") {}

compiler::Choices TuningStore::Read() const { return Parse(file_.Read()); }

Result<> TuningStore::Prepare() const {
  if (path().empty())
    return Fail(ErrorCode::kInvalidArgument,
                "tuning keeps its choices in the cache folder, and there is none");
  return file_.Prepare();
}

Result<> TuningStore::Add(const compiler::Choices& choices) const {
  TRY(Prepare());
  return file_.Update([&](const std::string& stored) {
    compiler::Choices all = choices;
    all.merge(Parse(stored));
    std::string text;
    for (const auto& [digest, config] : all) text += Format("{:016x} {}\n", digest, config);
    return text;
  });
}

}  // namespace tosavk::backend
