// A backend, and beside it a model of what docs/contract.md says that it holds. Each method makes one call,
// and aborts unless the outcome is one that the model allows.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <variant>

#include "tests/fuzz/recipes.h"
#include "tosavk/backend.h"

namespace tosavk::fuzz {

// Bytes, or kUnknown where the contract leaves them open.
using Contents = std::vector<int16_t>;
inline constexpr int16_t kUnknown = -1;

struct Objects {
  struct BufferState {
    Context context;
    BufferDesc desc;
    Contents contents;
  };
  struct ProgramState {
    Context context;
    const Recipe* recipe;         // Null for a damaged file, whose results are unknown.
    std::vector<uint64_t> slots;  // Their sizes.
    size_t inputs;
    Number variable;
  };
  struct QueueState {
    Context context;
  };
  struct RunState {
    Context context;
    Queue queue;
    Program program;
    std::vector<BindingRef> bindings;
    std::set<ErrorCode> may_fail;
    bool may_complete = true;
    std::optional<EventState> end;  // Until this is seen, the event holds all that it uses.
  };

  std::map<Context, std::monostate> contexts;
  std::map<Buffer, BufferState> buffers;
  std::map<Program, ProgramState> programs;
  std::map<Queue, QueueState> queues;
  std::map<Event, RunState> events;
};

// What a guest asks to have loaded.
struct Offer {
  const Recipe* recipe;
  test::File file;
  uint32_t format = kTosaFormat;
  TargetWords target;
  uint64_t resident_bytes = UINT64_MAX;
};

class Faults;

class Shadow {
 public:
  explicit Shadow(const BackendOptions& options);

  const Objects& live() const { return live_; }

  // Each gives zero if it was refused.
  Context CreateContext(uint32_t flags);
  Buffer Allocate(Context context, const BufferDesc& desc);
  Program Load(Context context, const Offer& offer);
  Queue CreateQueue(Context context, uint32_t flags);
  Event Submit(Queue queue, Program program, const std::vector<BindingRef>& bindings, Timeout timeout);

  // The source claims `size` bytes, and fails after it has given `data` if that is fewer.
  void Write(Buffer buffer, uint64_t offset, uint64_t size, std::span<const std::byte> data);
  void Read(Buffer buffer, uint64_t offset, uint64_t size);
  void Profile(Queue queue, Program program, const std::vector<BindingRef>& bindings);
  void ResetVariables(Program program);
  void Poll(Event event);
  void Wait(Event event, Timeout timeout);

  void Release(Context context);
  void Release(Buffer buffer);
  void Release(Program program);
  void Release(Queue queue);
  void Release(Event event);

  void CheckCounts() const;

 private:
  bool AnyPending(const std::function<bool(const Objects::RunState&)>& test) const;
  bool Held(Buffer buffer, bool by_writer = false) const;
  bool Held(Program program) const;

  Faults TransferFaults(Buffer buffer, BufferUsage usage, uint64_t offset, uint64_t size);
  Faults RunFaults(Queue queue, Program program, const std::vector<BindingRef>& bindings);
  // Runs take effect in order, and nobody may look meanwhile, so the results are written at once.
  Objects::RunState Start(Queue queue, Program program, std::vector<BindingRef> bindings, Timeout timeout);
  void End(Objects::RunState& run, const EventState& state);
  void Observe(Event event, const Result<EventState>& state, bool may_be_pending);
  std::span<int16_t> Range(const BindingRef& binding);

  std::unique_ptr<Backend> backend_;
  DeviceLimits limits_;
  Objects live_;
};

}  // namespace tosavk::fuzz
