#include "tests/fuzz/shadow.h"

#include <algorithm>
#include <bit>

#include "base/result.h"
#include "tests/fuzz/harness.h"
#include "tosa/target.h"

namespace tosavk::fuzz {

using enum ErrorCode;

// All that is wrong with a call. Any one of them may be the error.
class Faults {
 public:
  bool If(bool wrong, ErrorCode code) {
    certain_ |= wrong;
    MayIf(wrong, code);
    return wrong;
  }
  void MayIf(bool possible, ErrorCode code) {
    if (possible) codes_.insert(code);
  }

  bool certain() const { return certain_; }

  template <typename Handle, typename State>
  State* Find(std::map<Handle, State>& objects, Handle handle) {
    return If(!objects.contains(handle), kInvalidArgument) ? nullptr : &objects.at(handle);
  }

  // Gives whether the call succeeded.
  template <typename T, typename Failure>
  bool Check(std::string_view call, const std::expected<T, Failure>& result) const {
    if (result) {
      if (certain_) Found(Format("{} succeeded, but {} was due", call, Name(*codes_.begin())));
    } else if constexpr (std::is_same_v<Failure, Error>) {
      CheckError(call, result.error());
    } else {
      if (result.error().kind != FailureKind::kRejected) Found(Format("{} was indeterminate", call));
      CheckError(call, result.error().error);
    }
    return result.has_value();
  }

 private:
  void CheckError(std::string_view call, const Error& error) const {
    if (codes_.contains(error.code) && !error.message.empty() && !error.message.contains('\n')) return;
    Found(Format("{} gave {}: {}", call, Name(error.code), error.message));
  }

  std::set<ErrorCode> codes_;
  bool certain_ = false;
};

namespace {

struct ShortSource final : ByteSource {
  ShortSource(uint64_t claimed, std::span<const std::byte> given) : size(claimed), data(given) {}
  uint64_t Size() const override { return size; }
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override {
    if (offset + out.size() > size) Found("a source was read past its end");
    if (offset + out.size() <= data.size()) return SpanSource(data).ReadAt(offset, out);
    std::ranges::fill(out, std::byte{0xee});
    return Fail(kExternal, "the source failed");
  }
  uint64_t size;
  std::span<const std::byte> data;
};

// Takes memory only for what is written, so it can claim any size.
struct GrowingSink final : ByteSink {
  explicit GrowingSink(uint64_t claimed) : size(claimed) {}
  uint64_t Size() const override { return size; }
  Result<> WriteAt(uint64_t offset, std::span<const std::byte> piece) override {
    if (offset != data.size() || offset + piece.size() > size) Found("a sink was written out of place");
    for (const std::byte byte : piece) data.push_back(std::to_integer<int16_t>(byte));
    return {};
  }
  uint64_t size;
  Contents data;
};

size_t Children(const auto& objects, Context context) {
  return std::ranges::count(objects, context, [](const auto& entry) { return entry.second.context; });
}

void RangeFaults(Faults& faults, const BufferDesc& desc, uint64_t offset, uint64_t size) {
  faults.If(size == 0, kInvalidArgument);
  faults.If(static_cast<__uint128_t>(offset) + size > desc.bytes, kOutOfBounds);
}

Numbers Decode(std::span<const int16_t> bytes, uint32_t width) {
  Numbers numbers;
  for (; !bytes.empty(); bytes = bytes.subspan(width)) {
    int64_t number = bytes[width - 1] >= 128 ? -1 : 0;
    for (size_t i = width; i-- > 0;) number = number * 256 + bytes[i];
    numbers.push_back(std::ranges::count(bytes.first(width), kUnknown) ? std::nullopt : Number(number));
  }
  return numbers;
}

void Encode(const Numbers& numbers, uint32_t width, std::span<int16_t> bytes) {
  for (size_t i = 0; i < bytes.size(); ++i) {
    const Number number = numbers.at(i / width);
    bytes[i] = number ? static_cast<int16_t>(*number >> (i % width * 8) & 0xff) : kUnknown;
  }
}

template <typename Handle, typename State>
Handle Add(std::map<Handle, State>& objects, Handle handle, State state) {
  static uint64_t latest = 0;
  if (std::to_underlying(handle) <= std::exchange(latest, std::to_underlying(handle))) {
    Found("a handle may have been used before");
  }
  return objects.emplace(handle, std::move(state)).first->first;
}

}  // namespace

Shadow::Shadow(const BackendOptions& options) {
  auto opened = OpenBackend(options);
  if (!opened) Found(opened.error().message);
  backend_ = std::move(*opened);
  limits_ = backend_->GetDeviceInfo().value().limits;
}

void Shadow::CheckCounts() const {
  const ResourceCounts expected{live_.contexts.size(), live_.buffers.size(), live_.programs.size(),
                                live_.queues.size(), live_.events.size()};
  if (backend_->GetResourceCounts() != expected) Found("the counts of live objects are wrong");
}

bool Shadow::AnyPending(const std::function<bool(const Objects::RunState&)>& test) const {
  return std::ranges::any_of(live_.events,
                             [&](const auto& entry) { return !entry.second.end && test(entry.second); });
}

bool Shadow::Held(Buffer buffer, bool by_writer) const {
  return AnyPending([&](const auto& run) {
    return std::ranges::any_of(run.bindings, [&](const BindingRef& binding) {
      return binding.buffer == buffer && (!by_writer || binding.access == AccessMode::kWrite);
    });
  });
}

bool Shadow::Held(Program program) const {
  return AnyPending([&](const auto& run) { return run.program == program; });
}

Context Shadow::CreateContext(uint32_t flags) {
  Faults faults;
  faults.If(flags != 0, kUnsupported);
  faults.If(live_.contexts.size() == limits_.max_contexts, kResourceLimit);
  const auto made = backend_->CreateContext(flags);
  return faults.Check("CreateContext", made) ? Add(live_.contexts, *made, {}) : Context{};
}

Queue Shadow::CreateQueue(Context context, uint32_t flags) {
  Faults faults;
  faults.Find(live_.contexts, context);
  faults.If(flags != 0, kUnsupported);
  faults.If(Children(live_.queues, context) == limits_.max_queues_per_context, kResourceLimit);
  const auto made = backend_->CreateQueue(context, flags);
  return faults.Check("CreateQueue", made) ? Add(live_.queues, *made, {context}) : Queue{};
}

Buffer Shadow::Allocate(Context context, const BufferDesc& desc) {
  Faults faults;
  faults.Find(live_.contexts, context);
  faults.If(desc.bytes == 0 || std::popcount(desc.alignment) != 1, kInvalidArgument);
  faults.If(desc.usage == 0 || desc.usage > kAnyUsage, kInvalidArgument);
  faults.If(desc.domain < MemoryDomain::kHost || desc.domain > MemoryDomain::kShared, kInvalidArgument);
  faults.If(desc.bytes > limits_.max_buffer_bytes || desc.alignment > 64 << 10, kResourceLimit);
  faults.If(Children(live_.buffers, context) == limits_.max_buffers_per_context, kResourceLimit);
  const auto made = backend_->AllocateBuffer(context, desc);
  if (!faults.Check("AllocateBuffer", made)) return {};
  if (made->info.desc != desc || made->info.allocation_bytes < desc.bytes ||
      made->info.alignment < desc.alignment) {
    Found("a buffer is not as it was asked for");
  }
  return Add(live_.buffers, made->buffer, {context, desc, Contents(desc.bytes, 0)});
}

Program Shadow::Load(Context context, const Offer& offer) {
  const bool damaged = offer.file != offer.recipe->file, retargeted = offer.target != tosa::ToWords({});
  Faults faults;
  faults.Find(live_.contexts, context);
  faults.If(Children(live_.programs, context) == limits_.max_programs_per_context, kResourceLimit);
  faults.If(offer.format != kTosaFormat, kUnsupported);
  faults.MayIf(retargeted, kIncompatible);
  faults.MayIf(damaged || retargeted, kInvalidArgument);
  faults.MayIf(damaged, kUnsupported);
  faults.MayIf(damaged || offer.resident_bytes != UINT64_MAX, kResourceLimit);
  const auto made = backend_->LoadProgram(
      context,
      {offer.format, offer.target, ShortSource(offer.file.size(), offer.file), offer.resident_bytes});
  if (!faults.Check("LoadProgram", made)) return {};

  const ProgramInfo info = backend_->DescribeProgram(*made).value();
  if (info.resident_bytes > offer.resident_bytes) Found("a program retains more than it may");
  Objects::ProgramState state{
      context, damaged ? nullptr : offer.recipe, {}, info.model.inputs.size(), offer.recipe->variable};
  for (const auto* tensors : {&info.model.inputs, &info.model.outputs}) {
    for (const TensorInfo& tensor : *tensors) state.slots.push_back(tensor.bytes);
  }
  return Add(live_.programs, *made, state);
}

Faults Shadow::TransferFaults(Buffer buffer, BufferUsage usage, uint64_t offset, uint64_t size) {
  Faults faults;
  if (const auto* state = faults.Find(live_.buffers, buffer)) {
    faults.If(!(state->desc.usage & usage), kPermissionDenied);
    faults.If(Held(buffer), kBusy);
    RangeFaults(faults, state->desc, offset, size);
  }
  return faults;
}

void Shadow::Write(Buffer buffer, uint64_t offset, uint64_t size, std::span<const std::byte> data) {
  const Faults faults = TransferFaults(buffer, kTransferDestination, offset, size);
  const Result<> written = backend_->WriteBuffer(buffer, offset, ShortSource(size, data));
  const bool cut_short = !written && written.error().code == kExternal;
  if (!faults.Check("WriteBuffer", cut_short ? Result<>() : written)) return;
  if (cut_short != (data.size() < size)) Found("WriteBuffer did not fail as its source did");
  Contents& contents = live_.buffers.at(buffer).contents;
  for (size_t i = 0; i < size; ++i)
    contents[offset + i] = cut_short ? kUnknown : std::to_integer<int16_t>(data[i]);
}

void Shadow::Read(Buffer buffer, uint64_t offset, uint64_t size) {
  const Faults faults = TransferFaults(buffer, kTransferSource, offset, size);
  GrowingSink sink(size);
  const bool read = faults.Check("ReadBuffer", backend_->ReadBuffer(buffer, offset, sink));
  if (sink.data.size() != (read ? size : 0)) Found("ReadBuffer gave the wrong number of bytes");
  for (size_t i = 0; i < sink.data.size(); ++i) {
    const int16_t expected = std::exchange(live_.buffers.at(buffer).contents[offset + i], sink.data[i]);
    if (expected != kUnknown && expected != sink.data[i]) {
      Found(Format("byte {} of a buffer is {}, not {}", offset + i, sink.data[i], expected));
    }
  }
}

Faults Shadow::RunFaults(Queue queue, Program program, const std::vector<BindingRef>& bindings) {
  Faults faults;
  faults.If(bindings.empty() || bindings.size() > limits_.max_bindings_per_submission, kResourceLimit);
  const auto* on = faults.Find(live_.queues, queue);
  const auto* loaded = faults.Find(live_.programs, program);
  if (!on || !loaded) return faults;
  faults.If(on->context != loaded->context, kInvalidArgument);
  faults.If(bindings.size() != loaded->slots.size(), kIncompatible);
  for (const auto& [slot, buffer, range, access] : bindings) {
    const auto* state = faults.Find(live_.buffers, buffer);
    if (!state) continue;
    const bool reads = access == AccessMode::kRead, writes = access == AccessMode::kWrite;
    faults.If(state->context != on->context, kInvalidArgument);
    faults.If(!reads && !writes && access != AccessMode::kReadWrite, kInvalidArgument);
    faults.If(
        !(state->desc.usage & (kMutableState | (reads ? kProgramInput : 0) | (writes ? kProgramOutput : 0))),
        kPermissionDenied);
    RangeFaults(faults, state->desc, range.offset, range.bytes);
    faults.If(std::ranges::count(bindings, slot, &BindingRef::slot) > 1, kInvalidArgument);
    faults.If(slot >= loaded->slots.size() || range.bytes != loaded->slots[slot], kIncompatible);
    faults.If(!(slot < loaded->inputs ? reads : writes) || range.offset % 16 != 0, kIncompatible);
    faults.If(writes && std::ranges::count(bindings, buffer, &BindingRef::buffer) > 1, kIncompatible);
    faults.If(Held(buffer, /*by_writer=*/reads), kBusy);
  }
  return faults;
}

std::span<int16_t> Shadow::Range(const BindingRef& binding) {
  return std::span(live_.buffers.at(binding.buffer).contents)
      .subspan(binding.range.offset, binding.range.bytes);
}

Objects::RunState Shadow::Start(Queue queue, Program program, std::vector<BindingRef> bindings,
                                Timeout timeout) {
  std::ranges::sort(bindings, {}, &BindingRef::slot);
  Objects::ProgramState& loaded = live_.programs.at(program);
  Objects::RunState run{loaded.context, queue, program, bindings};
  const Recipe* recipe = loaded.recipe;
  if ((!recipe || recipe->loops) && !timeout.infinite()) run.may_fail.insert(kDeadlineExpired);
  if (!recipe) {
    run.may_fail.insert({kResourceLimit, kInvalidArgument});
    for (const BindingRef& output : std::span(bindings).subspan(loaded.inputs))
      std::ranges::fill(Range(output), kUnknown);
    return run;
  }
  std::vector<Numbers> inputs;
  for (size_t i = 0; i < loaded.inputs; ++i)
    inputs.push_back(Decode(Range(bindings[i]), recipe->element_bytes));
  Encode(recipe->answer(inputs, loaded.variable), recipe->element_bytes, Range(bindings.back()));
  for (const Number index : recipe->gathers ? inputs[1] : Numbers()) {
    if (index >= 0 && index < std::ssize(inputs[0])) continue;
    run.may_fail.insert(kInvalidArgument);
    if (index) run.may_complete = false;
  }
  if (const Number turns = inputs[0][0]; recipe->loops && !(turns >= 0 && turns <= kMaxTurns)) {
    run.may_fail.insert(kResourceLimit);
    // A loop is past the limit only if it goes on after one more turn.
    run.may_complete = !turns || turns == kMaxTurns + 1;
  }
  return run;
}

void Shadow::End(Objects::RunState& run, const EventState& state) {
  run.end = state;
  if (state.status == EventStatus::kComplete && run.may_complete) return;
  if (state.status != EventStatus::kFailed) Found("a run ended without the failure that was due");
  if (!run.may_fail.contains(state.error)) Found(Format("a run failed with {}", Name(state.error)));
  for (const BindingRef& binding : run.bindings) {
    if (binding.access == AccessMode::kWrite) std::ranges::fill(Range(binding), kUnknown);
  }
}

Event Shadow::Submit(Queue queue, Program program, const std::vector<BindingRef>& bindings, Timeout timeout) {
  Faults faults = RunFaults(queue, program, bindings);
  if (const auto* on = faults.Find(live_.queues, queue)) {
    faults.If(Children(live_.events, on->context) == limits_.max_events_per_context, kResourceLimit);
  }
  const SubmitResult event = backend_->Submit(queue, program, bindings, timeout);
  return faults.Check("Submit", event) ? Add(live_.events, *event, Start(queue, program, bindings, timeout))
                                       : Event{};
}

void Shadow::Profile(Queue queue, Program program, const std::vector<BindingRef>& bindings) {
  Faults faults = RunFaults(queue, program, bindings);
  faults.If(Held(program), kBusy);
  const auto timings = backend_->Profile(queue, program, bindings);
  if (faults.certain()) {
    faults.Check("Profile", timings);
    return;
  }
  Objects::RunState run = Start(queue, program, bindings, {});
  End(run,
      timings ? EventState{EventStatus::kComplete} : EventState{EventStatus::kFailed, timings.error().code});
}

void Shadow::ResetVariables(Program program) {
  Faults faults;
  auto* loaded = faults.Find(live_.programs, program);
  faults.If(Held(program), kBusy);
  if (faults.Check("ResetVariables", backend_->ResetVariables(program)) && loaded->recipe) {
    loaded->variable = loaded->recipe->variable;
  }
}

void Shadow::Observe(Event event, const Result<EventState>& state, bool may_be_pending) {
  Faults faults;
  auto* run = faults.Find(live_.events, event);
  if (!faults.Check("looking at an event", state)) return;
  if (run->end) {
    if (*run->end != *state) Found("a terminal event changed");
  } else if (state->status == EventStatus::kPending) {
    if (!may_be_pending) Found("a wait with no timeout ended early");
    return;
  } else {
    End(*run, *state);
  }
  const Result<> cause = backend_->EventError(event);
  if ((cause ? ErrorCode{} : cause.error().code) != state->error)
    Found("an event's error is not its state's");
}

void Shadow::Poll(Event event) { Observe(event, backend_->PollEvent(event), true); }

void Shadow::Wait(Event event, Timeout timeout) {
  Observe(event, backend_->WaitEvent(event, timeout), !timeout.infinite());
}

void Shadow::Release(Context context) {
  Faults faults;
  faults.Find(live_.contexts, context);
  faults.If(Children(live_.buffers, context) || Children(live_.programs, context) ||
                Children(live_.queues, context) || Children(live_.events, context),
            kBusy);
  if (faults.Check("DestroyContext", backend_->DestroyContext(context))) live_.contexts.erase(context);
}

void Shadow::Release(Buffer buffer) {
  Faults faults;
  faults.Find(live_.buffers, buffer);
  faults.If(Held(buffer), kBusy);
  if (faults.Check("FreeBuffer", backend_->FreeBuffer(buffer))) live_.buffers.erase(buffer);
}

void Shadow::Release(Program program) {
  Faults faults;
  faults.Find(live_.programs, program);
  faults.If(Held(program), kBusy);
  if (faults.Check("UnloadProgram", backend_->UnloadProgram(program))) live_.programs.erase(program);
}

void Shadow::Release(Queue queue) {
  Faults faults;
  faults.Find(live_.queues, queue);
  faults.If(AnyPending([&](const auto& run) { return run.queue == queue; }), kBusy);
  if (faults.Check("DestroyQueue", backend_->DestroyQueue(queue))) live_.queues.erase(queue);
}

void Shadow::Release(Event event) {
  Faults faults;
  auto* run = faults.Find(live_.events, event);
  faults.MayIf(run && !run->end, kBusy);
  if (!faults.Check("DestroyEvent", backend_->DestroyEvent(event))) return;
  // Nobody saw how it ended.
  if (!run->end && !run->may_fail.empty()) End(*run, {EventStatus::kFailed, *run->may_fail.begin()});
  live_.events.erase(event);
}

}  // namespace tosavk::fuzz
