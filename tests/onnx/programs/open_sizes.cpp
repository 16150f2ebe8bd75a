// Runs the model of front_end_checks.py at two shapes from one load.
#include <tosavk/session.h>

#include <cstdio>
#include <cstring>

template <typename T>
tosavk::HostTensor Row(tosavk::DType dtype, int64_t count, T value) {
  const std::vector<T> row(count, value);
  const auto bytes = std::as_bytes(std::span(row));
  return {"", dtype, {1, count}, {bytes.begin(), bytes.end()}};
}

int main(int /*argc*/, char** argv) {
  const auto device = tosavk::Device::Open({.allow_software = true}).value();
  const auto session = tosavk::Session::Load(device, argv[1]).value();
  for (const int64_t count : {2, 3}) {
    const std::vector inputs = {Row<int64_t>(tosavk::DType::kInt64, count, -7),
                                Row<uint8_t>(tosavk::DType::kUint8, count, 200)};
    const tosavk::HostTensor kept = session.Run(inputs).value()[0];
    long long last = 0;
    std::memcpy(&last, &kept.data.at(kept.data.size() - sizeof last), sizeof last);
    std::printf("%s %s %lld\n", kept.name.c_str(), tosavk::FormatType(kept.dtype, kept.shape).c_str(), last);
  }
}
