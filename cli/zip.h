// The members of an .npz file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tosavk/error.h"

namespace tosavk::cli {

struct ZipEntry {
  std::string name, contents;
};

// Refuses an archive that would unpack to more than `max_bytes`.
Result<std::vector<ZipEntry>> ReadZip(std::string_view archive, uint64_t max_bytes);

}  // namespace tosavk::cli
