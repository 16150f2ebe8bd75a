#include "session/seeded.h"

#include <cstring>
#include <random>

#include "base/element_count.h"
#include "tosa/elements.h"

namespace tosavk {

HostTensor SeededArray(const Port& input, uint32_t seed) {
  // A large tensor repeats one stretch, since making numbers is slower than running most models. Its
  // length is twice a prime: whole bytes, and out of step with any row.
  constexpr size_t kStretch = size_t{2} * 131071;
  // Wide integers are mostly indices, and the smallest table in common use has two rows.
  const int most = input.dtype == DType::kInt4 ? 7 : 127;
  const bool small = input.dtype == DType::kBool || StorageBits(input.dtype) >= 32;
  std::uniform_int_distribution<int> integer(small ? 0 : -most, small ? 1 : most);
  std::normal_distribution<double> real;
  std::mt19937 engine(seed);
  const size_t count = ElementCount(input.shape);
  std::vector<double> numbers(std::min(count, kStretch));
  for (double& number : numbers) number = IsFloat(input.dtype) ? real(engine) : integer(engine);

  const std::vector<std::byte> stretch = tosa::Pack(input.dtype, numbers);
  std::vector<std::byte> data(StorageBytes(input.dtype, count));
  for (size_t at = 0; at < data.size(); at += stretch.size()) {
    std::memcpy(&data[at], stretch.data(), std::min(stretch.size(), data.size() - at));
  }
  return {input.name, input.dtype, input.shape, std::move(data)};
}

}  // namespace tosavk
