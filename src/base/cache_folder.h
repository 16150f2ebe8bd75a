// The folder of compiled kernels and tuned choices. They tell much about a model, so they are private.
#pragma once

#include <filesystem>
#include <string_view>

#include "tosavk/error.h"

namespace tosavk {

inline constexpr std::string_view kKernelSuffix = ".tosavk-kernel", kTuningSuffix = ".tosavk-tuning";

// Makes the folder and any above it that are missing, for their user alone.
Result<> MakeCacheFolder(const std::filesystem::path& folder);

// Removes what killed writers left, and takes the rights of others from tosavk's files. The folder may be one
// of the user's own, so it keeps its mode unless it has tosavk's name and holds nothing else.
void TidyCacheFolder(const std::filesystem::path& folder);

}  // namespace tosavk
