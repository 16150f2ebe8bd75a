// The C++ side of `./dev bench interfaces`. It has the verbs of worker.py, and uses only the public headers.
#include "tosavk/session.h"

#include <unistd.h>

#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "../files.h"
#include "../must.h"

namespace tosavk::bench {
namespace {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;

class Worker {
 public:
  Json Answer(const Json& request) {
    const std::string verb = request.at("verb");
    if (verb == "start") return {{"pid", getpid()}};
    if (verb == "load") return Load(request.at("model"));
    if (verb == "run") return Run(request.at("shapes"), request.at("source"), request.at("result"));
    return Convert(request.at("model"), request.at("result"), request.at("to"));
  }

 private:
  Json Load(const std::string& model) {
    session_ = Must(Session::Load(Must(Device::Open(OptionsFromEnvironment())), model));
    return Json::object();
  }

  Json Run(const std::vector<std::vector<int64_t>>& shapes, const std::string& source,
           const std::string& result) const {
    const std::vector<std::byte> values = ReadFile(source);
    std::vector<double> seconds;
    std::vector<HostTensor> outputs;
    for (const std::vector<int64_t>& shape : shapes) {
      size_t bytes = sizeof(float);
      for (const int64_t size : shape) bytes *= static_cast<size_t>(size);
      const Input input{"", ArrayView{DType::kFp32, shape, std::span(values).first(bytes)}};
      const auto start = Clock::now();
      outputs = Must(Must(session_.value().Execute({&input, 1})).Results());
      seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    WriteFile(result, outputs.at(0).data);
    return {{"seconds", seconds}};
  }

  static Json Convert(const std::string& model, const std::string& result, const std::string& to) {
    ModelOptions options{.keep_types = false};
    if (to == "float16") options.dtype = DType::kFp16;
    if (to == "int8") options.weights = DType::kInt8;
    if (const Result<> saved = Must(Model::Open(model, options)).Save(result); !saved)
      throw std::runtime_error(saved.error().message);
    return Json::object();
  }

  std::optional<Session> session_;
};

}  // namespace
}  // namespace tosavk::bench

int main() try {
  using tosavk::bench::Json;
  tosavk::bench::Worker worker;
  for (std::string line; std::getline(std::cin, line);) std::cout << worker.Answer(Json::parse(line)) << '\n';
} catch (const std::exception& error) {
  std::cerr << "bench_session: " << error.what() << '\n';
  return 1;
}
