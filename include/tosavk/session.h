// Loading and running models without the contract's bookkeeping.
//
// Device, Tensor and Session are shared handles: a copy is the same object, each keeps alive what it
// needs, and any thread may use them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tosavk/backend.h"
#include "tosavk/file.h"
#include "tosavk/model_file.h"

namespace tosavk {

// What the command line and Python start from: software if there is no hardware, the user's cache
// folder, and TOSAVK_DEVICE, TOSAVK_WITHOUT and TOSAVK_CACHE.
BackendOptions OptionsFromEnvironment();

// "fp32[1,3,224,224]".
std::string FormatType(DType dtype, std::span<const int64_t> shape);

// The index in `tensors` for each of `names`. Empty names take, in order, the tensors that no other names.
// `role` is "input" or "output", for messages.
Result<std::vector<size_t>> MatchNames(std::span<const TensorInfo> tensors,
                                       std::span<const std::string> names, std::string_view role);
Result<std::vector<size_t>> MatchNames(std::span<const Port> ports, std::span<const std::string> names,
                                       std::string_view role);

// An open backend with one context and one queue.
class Device {
 public:
  static Result<Device> Open(const BackendOptions& options = {});

  Backend& backend() const;
  Context context() const;
  Queue queue() const;

  bool operator==(const Device&) const = default;

 private:
  friend class Tensor;
  friend class Submission;
  friend class Session;
  struct State;
  explicit Device(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// A dense row-major tensor in device memory.
class Tensor {
 public:
  // Filled with zeros.
  static Result<Tensor> Allocate(const Device& device, DType dtype, std::vector<int64_t> shape);

  const Device& device() const;
  DType dtype() const;
  const std::vector<int64_t>& shape() const;
  uint64_t bytes() const;
  Buffer buffer() const;

  // Each copies exactly `bytes()`, and gives kBusy while a pending run holds the tensor.
  Result<> Write(std::span<const std::byte> data) const;
  Result<> Read(std::span<std::byte> data) const;

 private:
  struct State;
  explicit Tensor(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// One run that was submitted. Dropping it neither waits for the run nor stops it.
class Submission {
 public:
  // True if the run is complete, and false if `timeout` passed first. Gives the error of a failed run.
  Result<bool> Wait(Timeout timeout) const;
  // The same, but a timeout is the error kDeadlineExpired.
  Result<> Finish(Timeout timeout = {}) const;
  // As Backend::StopRun.
  Result<> Stop() const;

 private:
  friend class Session;
  struct State;
  explicit Submission(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

struct HostTensor {
  std::string name;  // May be empty for an input, which is then placed by its order.
  DType dtype = DType::kUnknown;
  std::vector<int64_t> shape;
  std::vector<std::byte> data;
};

// The values of a tensor that is bound to a fixed port, as `type`: its `ResultType`, or another that holds
// them.
Result<> ReadTensor(const Tensor& tensor, const Port& port, DType type, std::span<std::byte> out);
Result<HostTensor> ReadTensor(const Tensor& tensor, const Port& port, bool dequantize);

// A model that is loaded on a device. One with open sizes is compiled for each shape on its first use.
class Session {
 public:
  static Result<Session> Load(const Device& device, const Model& model);
  // On the device of `partner`, whose variables it shares where their names are the same. Sizes must be
  // fixed.
  static Result<Session> LoadSharing(const Session& partner, const Model& model);
  // A TOSA or ONNX file, with no INT8 scales. With no target, the least one under which the graph is valid.
  static Result<Session> Load(const Device& device, const ByteSource& file,
                              const std::optional<TargetWords>& target = {});
  static Result<Session> Load(const Device& device, const std::string& path,
                              const std::optional<TargetWords>& target = {});

  const Device& device() const;
  // As `Run` takes and gives them.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  // Of the TOSA graph, whose types are those of the tensors that `Submit` takes. Empty if sizes are open.
  const ProgramInfo& info() const;

  // The session for these shapes of the inputs, in graph order: this one, if its sizes are fixed.
  Result<Session> ForShapes(std::span<const std::vector<int64_t>> shapes) const;

  // Copies the inputs to the device, runs, and copies the outputs back, in graph order. The session keeps
  // the device's tensors for later calls.
  Result<std::vector<HostTensor>> Run(std::span<const HostTensor> inputs, Timeout timeout = {}) const;

  // The rest need fixed sizes.

  // Tensors that fit the model, in graph order, for use in any number of runs.
  Result<std::vector<Tensor>> AllocateInputs() const;
  Result<std::vector<Tensor>> AllocateOutputs() const;

  // Starts a run on tensors in graph order, and copies nothing. A run that is still going after
  // `timeout` may fail with kDeadlineExpired.
  Result<Submission> Submit(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                            Timeout timeout = {}) const;

  // Makes one run, and times each dispatch.
  Result<std::vector<DispatchTiming>> Profile(std::span<const Tensor> inputs,
                                              std::span<const Tensor> outputs) const;

  Result<> ResetVariables() const;

 private:
  struct State;
  explicit Session(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  static Result<Session> Compile(const Device& device, const Model& model, Program variables_of);

  std::shared_ptr<const State> state_;
};

// Makes later loads of `model` faster on this device and driver, as Backend::TuneProgram does. `inputs` are
// as `Submit` takes them, and fix any open sizes. With none, it runs on seeded values.
Result<TuneReport> Tune(const Device& device, const Model& model, std::span<const Tensor> inputs = {},
                        const TuneOptions& options = {});

}  // namespace tosavk
