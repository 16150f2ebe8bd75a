// The GLSL in emit/kernels/, embedded at build time.
#pragma once

#include <string>
#include <string_view>

namespace tosavk::compiler {

// The text of a file there.
std::string_view KernelFile(std::string_view name);

// The functions of the *.glsl libraries that `source` calls, with those that they call.
std::string LibraryFor(std::string_view source);

}  // namespace tosavk::compiler
