#include "cli/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "base/result.h"

namespace tosavk::cli {
namespace {

constexpr uint64_t kInZip64 = 0xffffffff;  // Stands for a number that an extra field holds.
// DEFLATE packs no better than this, so a false size allocates nothing.
constexpr uint64_t kBestPacking = 1032;

std::unexpected<Error> Damaged() {
  return Fail(ErrorCode::kInvalidArgument, "the archive is damaged or cut off");
}

Result<std::string_view> Slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) return Damaged();
  return bytes.substr(offset, size);
}

uint64_t Field(std::string_view record, size_t offset, size_t size) {
  uint64_t value = 0;
  std::memcpy(&value, record.data() + offset, size);
  return value;
}

const Bytef* BytesOf(std::string_view text) { return reinterpret_cast<const Bytef*>(text.data()); }

Result<std::string> Inflate(std::string_view packed, size_t size) {
  if (size / kBestPacking > packed.size()) return Damaged();
  std::string contents(size, 0);
  z_stream stream{.next_in = BytesOf(packed), .next_out = reinterpret_cast<Bytef*>(contents.data())};
  const Bytef* const in_end = stream.next_in + packed.size();
  const Bytef* const out_end = stream.next_out + size;
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {  // zlib counts in 32 bits.
    stream.avail_in = static_cast<uInt>(std::min<ptrdiff_t>(in_end - stream.next_in, UINT_MAX));
    stream.avail_out = static_cast<uInt>(std::min<ptrdiff_t>(out_end - stream.next_out, UINT_MAX));
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END || stream.next_out != out_end) return Damaged();
  return contents;
}

Result<std::string_view> FindDirectory(std::string_view archive) {
  const size_t at = archive.rfind("PK\5\6");
  const std::string_view end = TRY(Slice(archive, at, 22));
  if (at < 20 || !archive.substr(at - 20).starts_with("PK\6\7")) {
    return Slice(archive, Field(end, 16, 4), Field(end, 12, 4));
  }
  const std::string_view end64 = TRY(Slice(archive, Field(archive, at - 12, 8), 56));
  return Slice(archive, Field(end64, 48, 8), Field(end64, 40, 8));
}

// Empty if there is none.
std::string_view Zip64Field(std::string_view extra) {
  while (extra.size() >= 4) {
    const std::string_view data = extra.substr(4, Field(extra, 2, 2));
    if (Field(extra, 0, 2) == 1) return data;
    extra.remove_prefix(4 + data.size());
  }
  return {};
}

struct Member {
  std::string_view name;
  uint64_t flags, method, crc, size, packed_size, offset;
};

// Takes one record from the front of the directory.
Result<Member> NextMember(std::string_view& directory) {
  const std::string_view record = TRY(Slice(directory, 0, 46));
  if (!record.starts_with("PK\1\2")) return Damaged();
  Member member{.name = TRY(Slice(directory, 46, Field(record, 28, 2))),
                .flags = Field(record, 8, 2),
                .method = Field(record, 10, 2),
                .crc = Field(record, 16, 4),
                .size = Field(record, 24, 4),
                .packed_size = Field(record, 20, 4),
                .offset = Field(record, 42, 4)};
  const std::string_view extra = TRY(Slice(directory, 46 + member.name.size(), Field(record, 30, 2)));
  size_t next = 0;
  for (uint64_t* number : {&member.size, &member.packed_size, &member.offset}) {
    if (*number != kInZip64) continue;
    *number = Field(TRY(Slice(Zip64Field(extra), next, 8)), 0, 8);
    next += 8;
  }
  directory.remove_prefix(
      TRY(Slice(directory, 0, 46 + member.name.size() + extra.size() + Field(record, 32, 2))).size());
  return member;
}

Result<std::string> Unpack(std::string_view archive, const Member& member) {
  constexpr uint64_t kStored = 0, kDeflated = 8, kEncrypted = 1;
  if ((member.flags & kEncrypted) != 0 || (member.method != kStored && member.method != kDeflated)) {
    return Fail(ErrorCode::kInvalidArgument,
                "{} is encrypted, or compressed in a way that NumPy does not use", Quote(member.name));
  }
  const std::string_view local = TRY(Slice(archive, member.offset, 30));
  const std::string_view packed =
      TRY(Slice(archive, member.offset + 30 + Field(local, 26, 2) + Field(local, 28, 2), member.packed_size));
  std::string contents = member.method == kStored ? std::string(packed) : TRY(Inflate(packed, member.size));
  if (contents.size() != member.size || crc32_z(0, BytesOf(contents), contents.size()) != member.crc)
    return Damaged();
  return contents;
}

}  // namespace

Result<std::vector<ZipEntry>> ReadZip(std::string_view archive, uint64_t max_bytes) {
  std::vector<ZipEntry> entries;
  for (std::string_view directory = TRY(FindDirectory(archive)); !directory.empty();) {
    const Member member = TRY(NextMember(directory));
    if (member.size > max_bytes) {
      return Fail(ErrorCode::kInvalidArgument, "{} holds {} bytes, far more than the model takes",
                  Quote(member.name), member.size);
    }
    max_bytes -= member.size;
    std::string contents = TRY(Unpack(archive, member));
    entries.push_back({std::string(member.name), std::move(contents)});
  }
  return entries;
}

}  // namespace tosavk::cli
