#include "cli/shapes.h"

#include <charconv>
#include <map>
#include <ranges>

namespace tosavk::cli {
namespace {

// "128", "4:256" or "736:1408:32".
std::optional<SizeRange> ParseRange(std::string_view text) {
  std::vector<int64_t> numbers;
  for (const auto digits : std::views::split(text, ':')) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), numbers.emplace_back());
    if (error != std::errc() || end != digits.end()) return std::nullopt;
  }
  if (numbers.size() == 1) return SizeRange{numbers[0], numbers[0]};
  if (numbers.size() == 2) numbers.push_back(1);
  if (numbers.size() != 3 || numbers[0] < 0 || numbers[1] < numbers[0] || numbers[2] < 1) return std::nullopt;
  return SizeRange{numbers[0], numbers[1], numbers[2]};
}

NamedShape Largest(const NamedRanges& named) {
  NamedShape shape{named.name};
  for (const SizeRange& range : named.sizes) shape.shape.push_back(range.most);
  return shape;
}

// Empty if it has none.
std::string AxisName(std::span<const Port> inputs, const std::string& name, size_t axis) {
  const auto input = std::ranges::find(inputs, name, &Port::name);
  if (input == inputs.end()) return name;
  return axis < input->axes.size() ? input->axes[axis] : "";
}

}  // namespace

// A name may hold '=' too. No sizes are a scalar's.
Outcome<ShapeArguments> ParseShapes(std::span<const std::string> arguments) {
  ShapeArguments parsed;
  for (const std::string& argument : arguments) {
    const auto malformed = [&] {
      return WrongCall("--shape takes NAME=1x128, or in bench ranges such as NAME=1:8x4:256, not {}",
                       Quote(argument));
    };
    const size_t split = argument.rfind('=');
    if (split == std::string::npos) return malformed();
    const std::string_view sizes = std::string_view(argument).substr(split + 1);
    NamedRanges named{argument.substr(0, split)};
    for (const auto size : std::views::split(sizes, 'x')) {
      const std::optional<SizeRange> range = ParseRange(std::string_view(size));
      if (!range) return malformed();
      named.sizes.push_back(*range);
    }
    sizes.contains(':') ? parsed.ranged.push_back(named) : parsed.fixed.push_back(Largest(named));
  }
  return parsed;
}

std::vector<NamedShape> LargestShapes(std::span<const NamedRanges> ranged) {
  return ranged | std::views::transform(Largest) | std::ranges::to<std::vector>();
}

std::vector<NamedShape> DrawShapes(std::span<const NamedRanges> ranged, std::span<const Port> inputs,
                                   std::mt19937_64& engine) {
  std::map<std::pair<std::string, SizeRange>, int64_t> drawn;
  std::vector<NamedShape> shapes;
  for (const auto& [name, ranges] : ranged) {
    std::vector<int64_t>& sizes = shapes.emplace_back(name).shape;
    for (const SizeRange& range : ranges) {
      // Unlike a distribution of the standard library, a remainder is the same everywhere.
      const uint64_t count = static_cast<uint64_t>((range.most - range.least) / range.step) + 1;
      const int64_t size = range.least + static_cast<int64_t>(engine() % count) * range.step;
      const std::string axis = AxisName(inputs, name, sizes.size());
      sizes.push_back(axis.empty() ? size : drawn.try_emplace({axis, range}, size).first->second);
    }
  }
  return shapes;
}

}  // namespace tosavk::cli
