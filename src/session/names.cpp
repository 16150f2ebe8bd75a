// Speaking of a model's tensors, and finding them by name.
#include <algorithm>

#include "base/guard.h"
#include "base/result.h"
#include "tosavk/session.h"

namespace tosavk {
namespace {

template <typename Named>
std::string ListNames(std::span<const Named> tensors) {
  constexpr size_t kMost = 8;
  std::string list;
  for (const Named& tensor : tensors.first(std::min(tensors.size(), kMost))) {
    list += (list.empty() ? "" : ", ") + Quote(tensor.name);
  }
  return list.empty() ? "none" : list + (tensors.size() > kMost ? ", ..." : "");
}

template <typename Named>
Result<std::vector<size_t>> Match(std::span<const Named> tensors, std::span<const std::string> names,
                                  std::string_view role) {
  std::vector<size_t> indices(names.size());
  std::vector<bool> taken(tensors.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) continue;
    indices[i] = std::ranges::find(tensors, names[i], &Named::name) - tensors.begin();
    if (indices[i] == tensors.size()) {
      return Fail(ErrorCode::kInvalidArgument, "the model has no {} {}; it has {}", role, Quote(names[i]),
                  ListNames(tensors));
    }
    if (taken[indices[i]]) {
      return Fail(ErrorCode::kInvalidArgument, "{} {} is given twice", role, Quote(names[i]));
    }
    taken[indices[i]] = true;
  }
  if (names.size() > tensors.size()) {
    return Fail(ErrorCode::kInvalidArgument, "too many {}s: {} given, but the model has {} ({})", role,
                names.size(), tensors.size(), ListNames(tensors));
  }
  size_t next = 0;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) continue;
    while (taken[next]) ++next;
    indices[i] = next++;
  }
  return indices;
}

}  // namespace

std::string FormatType(DType dtype, std::span<const int64_t> shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += Format("{}{}", sizes.empty() ? "" : ",", size);
  return Format("{}[{}]", Name(dtype), sizes);
}

Result<std::vector<size_t>> MatchNames(std::span<const TensorInfo> tensors,
                                       std::span<const std::string> names, std::string_view role) {
  return Guard([&] { return Match(tensors, names, role); });
}

Result<std::vector<size_t>> MatchNames(std::span<const Port> ports, std::span<const std::string> names,
                                       std::string_view role) {
  return Guard([&] { return Match(ports, names, role); });
}

}  // namespace tosavk
