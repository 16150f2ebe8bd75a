// Any sequence of calls, with any arguments, does what the shadow's model of the contract allows. It runs on
// the software driver, and keeps compiled kernels in the current folder.
#include <algorithm>
#include <ranges>

#include "tests/fuzz/harness.h"
#include "tests/fuzz/shadow.h"
#include "tosa/target.h"

namespace tosavk::fuzz {
namespace {

constexpr uint64_t kMaxBuffer = 512;

Offer Intact(const Recipe& recipe) {
  return {.recipe = &recipe, .file = recipe.file, .target = tosa::ToWords({})};
}

// Loading takes far longer than any other call, so two contexts keep their programs between inputs.
struct Host {
  explicit Host(const char* without)
      : shadow({.device = "software",
                .without = without,
                .cache_folder = "kernels",
                .program_limits = {.max_work = 1 << 20,
                                   .max_memory_bytes = 1 << 20,
                                   .max_loop_iterations = kMaxTurns},
                .object_limits = {.max_contexts = 4,
                                  .max_buffers_per_context = 12,
                                  .max_programs_per_context = static_cast<uint32_t>(Recipes().size() + 1),
                                  .max_queues_per_context = 2,
                                  .max_events_per_context = 4,
                                  .max_bindings_per_submission = 4,
                                  .max_buffer_bytes = kMaxBuffer},
                .poison = true}) {
    for (int i = 0; i < 2; ++i) {
      const Context context = shadow.CreateContext(0);
      for (const Recipe& recipe : Recipes())
        lasting.insert(std::to_underlying(shadow.Load(context, Intact(recipe))));
      lasting.insert(std::to_underlying(context));
    }
  }

  Shadow shadow;
  std::set<uint64_t> lasting;
};

// Most arguments are right, so that the calls get far. Every one can be wrong.
class Guest {
 public:
  Guest(Choices& choices, Host& host, const Host& other)
      : choices_(choices), host_(host), shadow_(host.shadow), live_(shadow_.live()) {
    handles_ = {0,
                UINT64_MAX,
                *other.lasting.begin(),
                *other.lasting.rbegin(),
                *host.lasting.begin(),
                *host.lasting.rbegin()};
  }

  void Call() {
    switch (Below(20)) {
      case 0: Keep(shadow_.CreateContext(Or<uint32_t>(0))); break;
      case 1: NewQueue(Pick(live_.contexts)); break;
      case 2: NewBuffer(Pick(live_.contexts), 1 + Below(256)); break;
      case 3: Load(); break;
      case 4:
      case 5: Transfer(/*writes=*/true); break;
      case 6:
      case 7: Transfer(/*writes=*/false); break;
      case 8: shadow_.Poll(Pick(live_.events)); break;
      case 9:
      case 10: Wait(); break;
      case 11: shadow_.ResetVariables(Pick(live_.programs)); break;
      case 12: Release(Pick(live_.contexts)); break;
      case 13: Release(Pick(live_.buffers)); break;
      case 14: Release(Pick(live_.programs)); break;
      case 15: Release(Pick(live_.queues)); break;
      case 16: Release(Pick(live_.events)); break;
      default: Run();
    }
    shadow_.CheckCounts();
  }

  // Looks at every byte that can be read, and leaves the backend as it was found.
  void Leave() {
    for (const Event event : Handles(live_.events)) shadow_.Wait(event, {});
    for (const auto& [buffer, state] : live_.buffers) shadow_.Read(buffer, 0, state.desc.bytes);
    for (const auto& [program, state] : live_.programs) {
      if (state.recipe && state.variable != state.recipe->variable) shadow_.ResetVariables(program);
    }
    const auto release = [&](const auto& objects) {
      for (const auto handle : Handles(objects)) Release(handle);
    };
    release(live_.events);
    release(live_.buffers);
    release(live_.programs);
    release(live_.queues);
    release(live_.contexts);
    shadow_.CheckCounts();
  }

 private:
  int Below(int64_t count) { return choices_.Below(count); }
  bool Seldom() { return Below(256) >= 250; }

  // Seldom, a number near `usual`, near zero or near a power of two.
  template <typename T>
  T Or(T usual) {
    if (!Seldom()) return usual;
    const int choice = Below(128);
    const uint64_t base = choice < 64   ? uint64_t{1} << choice
                          : choice < 96 ? 0
                                        : static_cast<uint64_t>(usual);
    return static_cast<T>(base + Below(33) - 16);
  }

  template <typename Handle>
  Handle Keep(Handle handle) {
    handles_.push_back(std::to_underlying(handle));
    return handle;
  }

  template <typename Handle, typename State>
  static std::vector<Handle> Handles(const std::map<Handle, State>& objects) {
    const auto keys = std::views::keys(objects);
    return {keys.begin(), keys.end()};
  }

  // A live handle, the latest first. Seldom one that is stale, foreign, wild or of another kind.
  template <typename Handle, typename State>
  Handle Pick(const std::map<Handle, State>& objects) {
    if (objects.empty() || Below(8) == 7) return Handle{Or(handles_[Below(std::ssize(handles_))])};
    return std::next(objects.rbegin(), Below(std::ssize(objects)))->first;
  }

  // One of `context` that suits, or else zero.
  template <typename Handle, typename State>
  Handle PickIn(const std::map<Handle, State>& objects, Context context, auto suits) {
    if (Seldom()) return Pick(objects);
    std::vector<Handle> found = {Handle{}};
    for (const auto& [handle, state] : objects) {
      if (state.context == context && suits(handle, state)) found.push_back(handle);
    }
    return found[Below(std::ssize(found))];
  }

  void Release(auto handle) {
    if (!host_.lasting.contains(std::to_underlying(handle))) shadow_.Release(handle);
  }

  Queue NewQueue(Context context) { return Keep(shadow_.CreateQueue(context, Or<uint32_t>(0))); }

  Buffer NewBuffer(Context context, uint64_t bytes) {
    return Keep(
        shadow_.Allocate(context, {.bytes = Or(bytes),
                                   .alignment = Or(uint64_t{1} << Below(9)),
                                   .domain = Or(static_cast<MemoryDomain>(1 + Below(3))),
                                   .usage = Below(16) == 15 ? Or<BufferUsage>(Below(32)) : kAnyUsage}));
  }

  void Load() {
    const Context context = Pick(live_.contexts);
    Offer offer = Intact(Recipes()[Below(std::ssize(Recipes()))]);
    offer.format = Or(offer.format);
    for (size_t i = Below(4) == 3 ? Below(12) : 12; i < 12; i += 1 + Below(12))
      offer.target[i] ^= 1u << Below(12);
    offer.resident_bytes = Or(offer.resident_bytes);
    for (int left = Below(8); left > 0; --left) {
      const size_t page = Below(256), at = page * 256 + Below(256);
      offer.file[at % offer.file.size()] = static_cast<std::byte>(Below(256));
    }
    offer.file.resize(std::min(Or(offer.file.size()), 2 * offer.file.size()));
    Keep(shadow_.Load(context, offer));
  }

  // Mostly small 32-bit numbers, since the results for others are seldom defined.
  void Write(Buffer buffer, uint64_t offset, uint64_t size) {
    std::vector<uint32_t> words(std::min(size, kMaxBuffer) / 4 + 1);
    const auto first = Or<uint32_t>(Below(16)), step = Or<uint32_t>(Below(3));
    for (uint32_t i = 0; i < words.size(); ++i) words[i] = first + i * step;
    const auto data = std::as_bytes(std::span(words));
    shadow_.Write(buffer, offset, size, data.first(std::min<uint64_t>(Or(size), data.size())));
  }

  void Transfer(bool writes) {
    const Buffer buffer = Pick(live_.buffers);
    const int64_t bytes = live_.buffers.contains(buffer) ? std::ssize(live_.buffers.at(buffer).contents) : 1;
    const int64_t start = Below(bytes);
    const auto offset = Or<uint64_t>(start), size = Or<uint64_t>(bytes - start - Below(bytes - start));
    writes ? Write(buffer, offset, size) : shadow_.Read(buffer, offset, size);
  }

  Timeout AnyTimeout() { return {Below(4) == 3 ? Or<uint64_t>(uint64_t{1} << Below(32)) : 0}; }

  void Wait() {
    const Event event = Pick(live_.events);
    shadow_.Wait(event, AnyTimeout());
  }

  BindingRef Bind(const Objects::ProgramState& program, uint32_t slot, std::span<const BindingRef> others) {
    const bool input = slot < program.inputs;
    const BufferRange range{kBindingAlignment * Below(4), program.slots[slot]};
    Buffer buffer = PickIn(live_.buffers, program.context, [&](Buffer handle, const auto& state) {
      return state.desc.bytes >= range.offset + range.bytes &&
             (input || !std::ranges::count(others, handle, &BindingRef::buffer));
    });
    if (buffer == Buffer{}) {
      buffer = NewBuffer(program.context, range.offset + range.bytes + Below(24));
      if (Below(4) != 3) Write(buffer, range.offset, range.bytes);
    }
    return {Or(slot),
            buffer,
            {Or(range.offset), Or(range.bytes)},
            Or(input ? AccessMode::kRead : AccessMode::kWrite)};
  }

  void Run() {
    const Program program = Pick(live_.programs);
    const Objects::ProgramState& model =
        live_.programs.contains(program) ? live_.programs.at(program) : live_.programs.begin()->second;
    Queue queue = PickIn(live_.queues, model.context, [](auto, auto) { return true; });
    if (queue == Queue{}) queue = NewQueue(model.context);
    if (queue == Queue{}) queue = Pick(live_.queues);
    std::vector<BindingRef> bindings;
    for (uint32_t slot = 0; slot < model.slots.size(); ++slot)
      bindings.push_back(Bind(model, slot, bindings));
    if (!bindings.empty()) std::swap(bindings[0], bindings[Below(std::ssize(bindings))]);
    if (Seldom()) bindings.resize(Below(7), bindings.empty() ? BindingRef{} : bindings[0]);
    if (Below(16) == 15) return shadow_.Profile(queue, program, bindings);
    Keep(shadow_.Submit(queue, program, bindings, AnyTimeout()));
  }

  Choices& choices_;
  Host& host_;
  Shadow& shadow_;
  const Objects& live_;
  std::vector<uint64_t> handles_;  // Of every kind, whether or not they still live.
};

}  // namespace
}  // namespace tosavk::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tosavk::fuzz;
  // With device addresses, and with descriptors on the least device.
  static Host hosts[] = {Host(""), Host("all")};
  Choices choices({data, size});
  const int chosen = choices.Below(2);
  Guest guest(choices, hosts[chosen], hosts[1 - chosen]);
  while (!choices.empty()) guest.Call();
  guest.Leave();
  return 0;
}
