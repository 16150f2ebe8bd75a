// Text whose case does not matter. Only ASCII has a case here, whatever the locale.
#pragma once

#include <string>
#include <string_view>

namespace tosavk {

inline std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace tosavk
