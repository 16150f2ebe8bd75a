#include "compiler/emit/library.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>
#include <vector>

namespace tosavk::compiler {
namespace {

struct File {
  std::string_view name, text;
};

constexpr File kFiles[] = {
#include "kernel_files.inc"
};

// The names that stand before an opening parenthesis, outside comments, in order.
std::vector<std::string_view> Calls(std::string_view text) {
  std::vector<std::string_view> names;
  for (size_t end = 0, start = 0; end < text.size(); ++end) {
    const char c = text[end];
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_') continue;
    if (c == '(' && start < end) names.push_back(text.substr(start, end - start));
    if (c == '/' && text.substr(end).starts_with("//")) end = std::min(text.find('\n', end), text.size());
    start = end + 1;
  }
  return names;
}

// The text between two empty lines, which defines the first name that it calls, in all overloads.
struct Paragraph {
  std::string_view text;
  std::vector<std::string_view> calls;
};

std::vector<Paragraph> ReadLibrary() {
  std::vector<Paragraph> paragraphs;
  for (const std::string_view name : {"types.glsl", "integer.glsl", "float.glsl"}) {
    for (std::string_view rest = KernelFile(name); !rest.empty();) {
      const std::string_view text = rest.substr(0, rest.find("\n\n"));
      if (auto calls = Calls(text); !calls.empty()) paragraphs.push_back({text, std::move(calls)});
      rest.remove_prefix(std::min(text.size() + 2, rest.size()));
    }
  }
  return paragraphs;
}

}  // namespace

std::string_view KernelFile(std::string_view name) {
  return std::ranges::find(kFiles, name, &File::name)->text;
}

std::string LibraryFor(std::string_view source) {
  // Never destroyed, since a thread may still be loading a program when the process exits.
  static const auto& paragraphs = *new std::vector<Paragraph>(ReadLibrary());
  const std::vector<std::string_view> calls = Calls(source);
  std::unordered_set<std::string_view> wanted(calls.begin(), calls.end());
  std::string library;
  for (const Paragraph& paragraph : std::views::reverse(paragraphs)) {
    if (!wanted.contains(paragraph.calls[0])) continue;
    wanted.insert(paragraph.calls.begin(), paragraph.calls.end());
    library.insert(0, std::string(paragraph.text) + "\n");
  }
  return library;
}

}  // namespace tosavk::compiler
