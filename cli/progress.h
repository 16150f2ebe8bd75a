// A progress bar on standard error. Neither call does anything unless that is a terminal.
#pragma once

#include <cstdint>
#include <string_view>

namespace tosavk::cli {

void DrawProgress(std::string_view doing, uint32_t done, uint32_t total, std::string_view unit = "");
void ClearProgress();

}  // namespace tosavk::cli
