// A message is its fields in order. A number is eight bytes, little-endian, and a list or a string starts
// with its length. One list of each type's fields serves for both writing and reading.
#include "artifact/format.h"

#include <algorithm>
#include <cstring>

#include "base/result.h"

namespace tosavk::artifact {
namespace {

template <typename T, typename Wanted>
concept Is = std::same_as<std::remove_const_t<T>, Wanted>;

template <typename T>
concept Number = std::integral<T> || std::is_enum_v<T>;

struct Term {
  int64_t coefficient = 0;
  Polynomial::Monomial atoms;
};

void Fields(auto& io, Is<Request> auto& x) {
  io(x.kind, x.serial, x.program, x.event, x.reply, x.buffers);
  io(x.file_bytes, x.has_target, x.arena_id, x.checks, x.detail, x.dimensions);
}
void Fields(auto& io, Is<Term> auto& x) { io(x.coefficient, x.atoms); }
void Fields(auto& io, Is<ShapeEnv::Listing::Atom> auto& x) { io(x.dividend, x.divisor, x.name, x.value); }
void Fields(auto& io, Is<ShapeEnv::Guard> auto& x) { io(x.polynomial, x.relation, x.cause); }
void Fields(auto& io, Is<ShapeEnv::Listing> auto& x) { io(x.atoms, x.guards); }
void Fields(auto& io, Is<Symbols::Value> auto& x) { io(x.name, x.shape, x.elements, x.is_iota); }
void Fields(auto& io, Is<Symbols> auto& x) { io(x.shapes, x.sizes, x.values); }

void Fields(auto& io, Is<ReplyHeader> auto& x) { io(x.serial, x.bytes); }
void Fields(auto& io, Is<Error> auto& x) { io(x.code, x.message, x.external_domain, x.external_code); }
void Fields(auto& io, Is<TensorInfo> auto& x) { io(x.name, x.dtype, x.shape, x.bytes); }
void Fields(auto& io, Is<OperatorCount> auto& x) { io(x.name, x.count); }
void Fields(auto& io, Is<ModelInfo> auto& x) {
  io(x.inputs, x.outputs, x.variables, x.operators, x.constant_bytes);
  for (auto& word : x.target) io(word);
}
void Fields(auto& io, Is<KernelSummary> auto& x) { io(x.family, x.matrix_units, x.source); }
void Fields(auto& io, Is<DispatchSummary> auto& x) {
  io(x.kernel, x.label, x.workgroups, x.work, x.barrier, x.reads_from, x.slots);
}
void Fields(auto& io, Is<StageDump> auto& x) { io(x.name, x.ir); }
void Fields(auto& io, Is<DimensionSummary> auto& x) {
  io(x.symbol, x.name, x.least, x.most, x.equals, x.cause);
}
void Fields(auto& io, Is<GuardSummary> auto& x) { io(x.condition, x.cause); }
void Fields(auto& io, Is<PlanSummary> auto& x) {
  io(x.dispatches, x.kernels, x.arena_bytes, x.peak_live_bytes, x.constant_bytes, x.ir, x.stages);
  io(x.recorded_dispatches, x.dimensions, x.guards);
}
void Fields(auto& io, Is<ProgramInfo> auto& x) {
  io(x.model, x.plan, x.resident_bytes, x.kernels_compiled, x.kernels_from_cache, x.fallbacks);
  io(x.shared_bytes, x.uploaded_bytes);
}
void Fields(auto& io, Is<ProgramReply> auto& x) { io(x.info, x.shapes); }
// The protocol has the identity and the capabilities.
void Fields(auto& io, Is<DeviceDescription> auto& x) {
  io(x.name, x.driver, x.vulkan_version, x.type, x.features, x.memory_bytes);
}
void Fields(auto& io, Is<Usage> auto& x) {
  io(x.memory_bytes, x.peak_memory_bytes, x.run_nanoseconds, x.pending_runs);
}
void Fields(auto& io, Is<DeviceReply> auto& x) { io(x.description, x.usage); }

class Writer {
 public:
  void operator()(const auto&... fields) { (Put(fields), ...); }

  std::vector<std::byte> bytes;

 private:
  void Append(std::span<const std::byte> more) { bytes.insert(bytes.end(), more.begin(), more.end()); }

  template <typename T>
  void Put(const T& x) {
    if constexpr (Number<T>) {
      const auto word = static_cast<uint64_t>(x);
      Append(std::as_bytes(std::span(&word, 1)));
    } else {
      Fields(*this, x);
    }
  }
  void Put(const std::string& text) {
    Put(text.size());
    Append(std::as_bytes(std::span(text)));
  }
  template <typename T>
  void Put(const std::vector<T>& items) {
    Put(items.size());
    for (const T& item : items) Put(item);
  }
  template <typename T>
  void Put(const std::optional<T>& item) {
    Put(item.has_value());
    if (item) Put(*item);
  }
  void Put(const Polynomial& polynomial) {
    std::vector<Term> terms;
    for (const auto& [atoms, coefficient] : polynomial.terms()) terms.push_back({coefficient, atoms});
    Put(terms);
  }
};

// After a fault it gives zeros and empty lists.
class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

  void operator()(auto&... fields) { (Get(fields), ...); }

  Result<> Finish() {
    if (!rest_.empty()) Refuse("it has bytes past its end");
    if (!fault_) return {};
    return Fail(ErrorCode::kInvalidArgument, "a message between guest and host is malformed: {}", fault_);
  }

 private:
  void Refuse(const char* fault) {
    if (!fault_) fault_ = fault;
    rest_ = {};
  }

  std::span<const std::byte> Take(uint64_t count) {
    if (count <= rest_.size()) return std::exchange(rest_, rest_.subspan(count)).first(count);
    Refuse("it is cut short");
    return {};
  }

  uint64_t Word() {
    uint64_t word = 0;
    if (const auto bytes = Take(sizeof word); !bytes.empty()) std::memcpy(&word, bytes.data(), sizeof word);
    return word;
  }

  template <typename T>
  void Get(T& x) {
    if constexpr (Number<T>) {
      const uint64_t word = Word();
      x = static_cast<T>(word);
      if (static_cast<uint64_t>(x) != word) Refuse("a number is too large for its field");
    } else {
      Fields(*this, x);
    }
  }
  void Get(std::string& text) {
    const std::span<const std::byte> bytes = Take(Word());
    text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  template <typename T>
  void Get(std::vector<T>& items) {
    for (uint64_t left = Word(); left != 0 && !fault_; --left) Get(items.emplace_back());
  }
  template <typename T>
  void Get(std::optional<T>& item) {
    if (Word()) Get(item.emplace());
  }
  void Get(Polynomial& polynomial) {
    std::vector<Term> terms;
    Get(terms);
    for (auto& [coefficient, atoms] : terms) {
      std::ranges::sort(atoms, std::greater());
      polynomial = std::move(polynomial) + Polynomial(atoms, coefficient);
    }
    if (polynomial.overflowed()) Refuse("an expression has too many terms or factors, or overflows");
  }

  std::span<const std::byte> rest_;
  const char* fault_ = nullptr;
};

}  // namespace

template <typename T>
std::vector<std::byte> Encode(const T& message) {
  Writer writer;
  if constexpr (Is<T, Request>) writer(kVersion);
  writer(message);
  return std::move(writer.bytes);
}

template <typename T>
Result<T> Decode(std::span<const std::byte> bytes) {
  Reader reader(bytes);
  if constexpr (Is<T, Request>) {
    uint64_t version = 0;
    reader(version);
    if (version != kVersion) {
      return Fail(ErrorCode::kUnsupported,
                  "the artifact has version {} of tosavk's format, and only {} is known", version, kVersion);
    }
  }
  T message;
  reader(message);
  TRY(reader.Finish());
  return message;
}

#define TOSAVK_MESSAGE(T)                           \
  template std::vector<std::byte> Encode(const T&); \
  template Result<T> Decode(std::span<const std::byte>)

TOSAVK_MESSAGE(Request);
TOSAVK_MESSAGE(Symbols);
TOSAVK_MESSAGE(ReplyHeader);
TOSAVK_MESSAGE(Error);
TOSAVK_MESSAGE(std::optional<Error>);
TOSAVK_MESSAGE(PlanSummary);
TOSAVK_MESSAGE(ProgramReply);
TOSAVK_MESSAGE(DeviceReply);

}  // namespace tosavk::artifact
