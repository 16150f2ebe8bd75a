// Runs a model with one input and one output, on raw files: run_model MODEL.tosa INPUT OUTPUT
#include <tosavk/session.h>

#include <cstdlib>
#include <fstream>
#include <iostream>

template <typename T>
T Check(tosavk::Result<T> result) {
  if (result) return *std::move(result);
  std::cerr << "run_model: " << result.error().message << "\n";
  std::exit(1);
}

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: run_model MODEL.tosa INPUT OUTPUT\n";
    return 1;
  }
  const auto device = Check(tosavk::Device::Open({.allow_software = true}));
  const auto session = Check(tosavk::Session::Load(device, argv[1]));

  const tosavk::TensorInfo& wanted = session.info().model.inputs.at(0);
  const auto file = Check(tosavk::FileSource::Open(argv[2]));
  tosavk::HostTensor input{wanted.name, wanted.dtype, wanted.shape, std::vector<std::byte>(file.Size())};
  Check(file.ReadAt(0, input.data));

  const std::vector<std::byte> result = Check(session.Run({&input, 1})).at(0).data;
  std::ofstream output(argv[3], std::ios::binary);
  output.write(reinterpret_cast<const char*>(result.data()), std::ssize(result)).flush();
  return output ? 0 : 1;
}
