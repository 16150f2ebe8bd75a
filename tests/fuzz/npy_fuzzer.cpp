// Any bytes, as a .npy or an .npz file, are refused or give arrays that survive being written and read again.
#include "cli/npy.h"
#include "cli/zip.h"
#include "tests/fuzz/harness.h"

using namespace tosavk;

namespace {

constexpr uint64_t kMaxUnpacked = 1 << 16;

void CheckArray(std::string_view file) {
  const Result<cli::Array> array = cli::ParseNpy(file);
  if (!array) return;
  const Result<cli::Array> again = cli::ParseNpy(cli::WriteNpy(*array));
  if (!again || again->shape != array->shape || again->data != array->data) {
    fuzz::Found(cli::FormatType(*array) + " changes when it is written");
  }
}

void CheckArchive(std::string_view file) {
  const auto entries = cli::ReadZip(file, kMaxUnpacked);
  if (!entries) return;
  uint64_t unpacked = 0;
  for (const cli::ZipEntry& entry : *entries) {
    unpacked += entry.contents.size();
    CheckArray(entry.contents);
  }
  if (unpacked > kMaxUnpacked) fuzz::Found("an archive unpacks to more than its limit");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  file.starts_with("PK") ? CheckArchive(file) : CheckArray(file);
  return 0;
}
