#include "cli/zip.h"

#include <miniz.h>

#include <memory>

#include "base/result.h"

namespace tosavk::cli {
namespace {

// DEFLATE packs no better than this, so a false size allocates nothing.
constexpr uint64_t kBestPacking = 1032;

std::unexpected<Error> Damaged() {
  return Fail(ErrorCode::kInvalidArgument, "the archive is damaged or cut off");
}

}  // namespace

Result<std::vector<ZipEntry>> ReadZip(std::string_view archive, uint64_t max_bytes) {
  mz_zip_archive zip{};
  if (!mz_zip_reader_init_mem(&zip, archive.data(), archive.size(), 0)) return Damaged();
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_reader_end)> closer(&zip, mz_zip_reader_end);
  std::vector<ZipEntry> entries;
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&zip); ++i) {
    mz_zip_archive_file_stat member{};
    if (!mz_zip_reader_file_stat(&zip, i, &member)) return Damaged();
    // The name in `member` is cut short.
    std::string name(mz_zip_reader_get_filename(&zip, i, nullptr, 0) - 1, '\0');
    mz_zip_reader_get_filename(&zip, i, name.data(), static_cast<mz_uint>(name.size() + 1));
    if (!member.m_is_supported) {
      return Fail(ErrorCode::kInvalidArgument,
                  "{} is encrypted, or compressed in a way that NumPy does not use", Quote(name));
    }
    if (member.m_uncomp_size > max_bytes) {
      return Fail(ErrorCode::kInvalidArgument, "{} holds {} bytes, far more than the model takes",
                  Quote(name), member.m_uncomp_size);
    }
    max_bytes -= member.m_uncomp_size;
    if (member.m_uncomp_size / kBestPacking > archive.size()) return Damaged();
    std::string contents(member.m_uncomp_size, '\0');
    if (!mz_zip_reader_extract_to_mem(&zip, i, contents.data(), contents.size(), 0)) return Damaged();
    entries.push_back({std::move(name), std::move(contents)});
  }
  return entries;
}

}  // namespace tosavk::cli
