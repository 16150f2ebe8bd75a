// Loading and running models without the contract's bookkeeping.
//
// Device, Tensor and Session are shared handles: a copy is the same object, each keeps alive what it
// needs, and any thread may use them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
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

struct DeviceState;

// An open backend with one context and one queue.
//
// Past the context's limit on runs in flight, callers wait their turn. When programs, buffers or memory run
// out, its sessions give up the tensors and the compiled shapes that no run is using.
class Device {
 public:
  static Result<Device> Open(const BackendOptions& options = {});

  Backend& backend() const;
  Context context() const;
  Queue queue() const;

  bool operator==(const Device&) const = default;

 private:
  friend DeviceState& StateOf(const Device& device) { return *device.state_; }
  explicit Device(std::shared_ptr<DeviceState> state) : state_(std::move(state)) {}

  std::shared_ptr<DeviceState> state_;
};

// A dense row-major tensor in device memory.
class Tensor {
 public:
  // Filled with zeros.
  static Result<Tensor> Allocate(const Device& device, DType dtype, std::vector<int64_t> shape);
  // Likewise, for the values of a fixed port.
  static Result<Tensor> Allocate(const Device& device, const Port& port);

  const Device& device() const;
  // Its values as a caller sees them. `dtype` and `shape` are how the device holds them.
  const Port& port() const;
  DType dtype() const;
  const std::vector<int64_t>& shape() const;
  uint64_t bytes() const;
  Buffer buffer() const;

  // Each copies exactly `bytes()`, and gives kBusy while a pending run holds the tensor.
  Result<> Write(std::span<const std::byte> data) const;
  Result<> Read(std::span<std::byte> data) const;

 private:
  friend class SpareTensors;
  struct State;
  explicit Tensor(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  static Result<Tensor> Allocate(const Device& device, const Port& port, TensorType type);

  std::shared_ptr<const State> state_;
};

struct HostTensor {
  std::string name;  // May be empty for an input, which is then placed by its order.
  DType dtype = DType::kUnknown;
  std::vector<int64_t> shape;
  std::vector<std::byte> data;

  ArrayView View() const { return {dtype, shape, data}; }
};

// Converts an array for the tensor's port, as `ToDevice` does, and writes it.
Result<> WriteTensor(const Tensor& tensor, const ArrayView& array, const std::string& what,
                     Conversion conversion = Conversion::kUsual);

// The values of a tensor that is bound to a fixed port, as `type`: its `ResultType`, or another that holds
// them.
Result<> ReadTensor(const Tensor& tensor, const Port& port, DType type, std::span<std::byte> out);
Result<HostTensor> ReadTensor(const Tensor& tensor, const Port& port, bool dequantize);

// An array need last only for the call that takes it. A tensor is used where it lies, unless its port holds
// another type: then its values are converted on the host, as an array's are.
struct Input {
  std::string name;  // If empty, it is placed by its order.
  std::variant<ArrayView, Tensor> value;
  Conversion conversion = Conversion::kUsual;  // For an array.
};

// A call that waits asks this on its own thread, about every 50 ms. False ends it with kDeadlineExpired.
using KeepWaiting = std::function<bool()>;

// One run that was submitted. Dropping it neither waits for the run nor stops it.
class Submission {
 public:
  // True if the run is complete, and false if `timeout` passed first. Gives the error of a failed run.
  Result<bool> Wait(Timeout timeout) const;
  // The same, but a timeout is the error kDeadlineExpired. The run goes on if the wait ends early.
  Result<> Finish(Timeout timeout = {}, const KeepWaiting& keep_waiting = {}) const;
  // As Backend::StopRun.
  Result<> Stop() const;

  // The rest give the error of a failed run, and kBusy until a wait has seen it complete. Outputs are in
  // graph order.

  // What the caller gets. Outputs with INT8 scales are floats if the inputs with scales were.
  Result<std::vector<TensorType>> ResultTypes() const;
  // As `ReadTensor`.
  Result<> Read(size_t output, DType type, std::span<std::byte> out) const;
  // The same for each output, which is faster than one at a time.
  Result<> ReadAll(std::span<const DType> types, std::span<const std::span<std::byte>> out) const;
  // Reads them all.
  Result<std::vector<HostTensor>> Results() const;
  // They stay on the device, and no later run writes to them.
  Result<std::vector<Tensor>> Outputs() const;

 private:
  friend class Session;
  friend class Stages;
  struct State;
  explicit Submission(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

struct RunProfile {
  std::shared_ptr<const ProgramInfo> info;  // Its plan has the dispatches.
  std::vector<DispatchTiming> timings;
};

// What a session has done since it was loaded, to serve the shapes that it was given.
struct CompileCounts {
  uint64_t classes = 0;       // Compilations for a class of shapes.
  uint64_t fixed_shapes = 0;  // Compilations for one shape: a fixed model's, or one that no class took.
  uint64_t evaluations = 0;   // Shapes that were served by a class that was compiled already.
  uint64_t kernels_compiled = 0, kernels_from_cache = 0;
};

// A model that is loaded on a device. One with dynamic sizes is compiled for a whole class of shapes, when
// the first of them is used.
//
// If its shapes depend on data, it runs in stages, and a call that starts a run waits for all but the last.
// The shapes of its outputs are then known only from the `Submission`.
//
// A timeout covers the wait for a turn and the run, but no compilation.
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
  // The same; but if sizes are open, for the shapes and the last stage of the last run, and null before the
  // first.
  std::shared_ptr<const ProgramInfo> LastInfo() const;
  CompileCounts GetCompileCounts() const;

  // The session for these shapes of the inputs, in graph order: this one, if its sizes are fixed. Gives
  // kUnsupported if the model needs stages at these shapes.
  Result<Session> ForShapes(std::span<const std::vector<int64_t>> shapes) const;

  // Copies the arrays to the device, and starts a run. One that is still going after `timeout` may fail with
  // kDeadlineExpired. Once the submission is dropped, the session uses its tensors for later runs.
  Result<Submission> Start(std::span<const Input> inputs, Timeout timeout = {},
                           const KeepWaiting& keep_waiting = {}) const;
  // Starts a run and waits until it is complete. A wait that ends early stops the run, and if
  // `keep_waiting` ended it, lasts until the run has stopped.
  Result<Submission> Execute(std::span<const Input> inputs, Timeout timeout = {},
                             const KeepWaiting& keep_waiting = {}) const;
  // `Execute`, and then its `Results`.
  Result<std::vector<HostTensor>> Run(std::span<const HostTensor> inputs, Timeout timeout = {}) const;
  // Makes one run, and times each dispatch.
  Result<RunProfile> ProfileRun(std::span<const Input> inputs, const KeepWaiting& keep_waiting = {}) const;

  Result<> ResetVariables() const;

  // The rest are for callers who manage the tensors themselves, and need fixed sizes.

  // Tensors that fit the model, in graph order, for use in any number of runs.
  Result<std::vector<Tensor>> AllocateInputs() const;
  Result<std::vector<Tensor>> AllocateOutputs() const;

  // As `Start`, on tensors in graph order. It copies nothing.
  Result<Submission> Submit(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                            Timeout timeout = {}) const;
  // As `ProfileRun`.
  Result<std::vector<DispatchTiming>> Profile(std::span<const Tensor> inputs,
                                              std::span<const Tensor> outputs) const;

 private:
  struct State;
  explicit Session(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// The plan that a session of `model` would run at these shapes, as Backend::PlanProgram gives it. Of the
// rest, only `fallbacks` is filled in, if the shapes get no class.
Result<ProgramInfo> PlanShapes(const Device& device, const Model& model, std::span<const NamedShape> shapes,
                               PlanDetail detail = PlanDetail::kSummary);

// Makes later loads of `model` faster on this device and driver, as Backend::TuneProgram does. `inputs` are
// as `Start` takes them. If sizes are open, it tunes the class of their shapes. With none, it runs on seeded
// values. It has variables of its own, and changes those of no session.
Result<TuneReport> TuneOn(const Device& device, const Model& model, std::span<const Input> inputs,
                          const TuneOptions& options = {});
// The same, on tensors in graph order.
Result<TuneReport> Tune(const Device& device, const Model& model, std::span<const Tensor> inputs = {},
                        const TuneOptions& options = {});

}  // namespace tosavk
