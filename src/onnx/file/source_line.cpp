#include "onnx/file/source_line.h"

#include <algorithm>

#include "base/result.h"

namespace tosavk::onnx {
namespace {

std::string_view NextLine(std::string_view& text) {
  const size_t end = std::min(text.find('\n'), text.size());
  std::string_view line = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  return line;
}

bool IsPyTorch(std::string_view path) { return path.contains("-packages/torch/"); }

std::string Place(std::string_view path, std::string_view number) {
  return Format("{}:{}", path.substr(path.find_last_of("/\\") + 1),
                number.substr(0, number.find_first_not_of("0123456789")));
}

}  // namespace

std::string SourceLine(std::string_view trace) {
  constexpr std::string_view kFile = "File \"", kLine = "\", line ";
  std::string found;
  while (!trace.empty()) {
    const std::string_view line = NextLine(trace);
    if (const size_t end = line.find(kLine); line.starts_with(kFile) && end != line.npos) {
      // As Python prints it, outermost first, and each with its code on the next line.
      const std::string_view path = line.substr(kFile.size(), end - kFile.size());
      if (IsPyTorch(path) && !found.empty()) continue;
      found = Place(path, line.substr(end + kLine.size()));
      std::string_view rest = trace;
      const std::string_view code = NextLine(rest);
      if (!code.empty() && !code.starts_with(kFile)) found += Format(": {}", code);
    } else if (const size_t open = line.find(".py("); open != line.npos && line.contains("): ")) {
      // As TorchScript prints it, innermost first: "model.py(12): forward".
      if (found.empty() && !IsPyTorch(line)) return Place(line.substr(0, open + 3), line.substr(open + 4));
    }
  }
  return found;
}

}  // namespace tosavk::onnx
