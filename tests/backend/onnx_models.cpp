#include "tests/backend/onnx_models.h"

#include <span>
#include <string>

namespace tosavk::test {
namespace {

constexpr int kFloat = 1, kInt32 = 6;

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string Number(int field, uint64_t value) { return Varint(field << 3) + Varint(value); }

std::string Text(int field, const std::string& value) {
  return Varint(field << 3 | 2) + Varint(value.size()) + value;
}

std::string Input(const std::string& name, int element, const std::string& further_axes = "",
                  bool has_rank = true) {
  const std::string shape = has_rank ? Text(2, Text(1, Text(2, "N")) + further_axes) : "";
  return Text(11, Text(1, name) + Text(2, Text(1, Number(1, element) + shape)));
}

// To the output y.
File ModelOf(const std::string& body) {
  const std::string graph = body + Text(12, Text(1, "y"));
  const std::string file = Number(1, 10) + Text(7, graph) + Text(8, Number(2, 21));
  const auto bytes = std::as_bytes(std::span(file));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

File NegateOnnx() {
  return ModelOf(Text(1, Text(1, "x") + Text(2, "y") + Text(4, "Neg")) + Input("x", kInt32));
}

File SubtractOnnx(bool has_rank) {
  return ModelOf(Text(1, Text(1, "x") + Text(1, "z") + Text(2, "y") + Text(4, "Sub")) +
                 Input("x", kInt32, "", has_rank) + Input("z", kInt32, "", has_rank));
}

File RotateTwiceOnnx(int64_t width) {
  std::vector<float> w(width * width);
  for (int64_t row = 0; row < width; ++row) w[row * width + (row + 1) % width] = 1;
  const std::string raw(reinterpret_cast<const char*>(w.data()), w.size() * sizeof(float));
  const std::string weight =
      Number(1, width) + Number(1, width) + Number(2, kFloat) + Text(8, "w") + Text(9, raw);
  const auto product = [](const std::string& from, const std::string& to) {
    return Text(1, Text(1, from) + Text(1, "w") + Text(2, to) + Text(4, "MatMul"));
  };
  return ModelOf(product("x", "h") + product("h", "y") + Text(5, weight) +
                 Input("x", kFloat, Text(1, Number(1, width))));
}

}  // namespace tosavk::test
