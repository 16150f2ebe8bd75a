// An artifact of the second format is refused, or gives plans that pass the plan check at any shape of their
// class. An input chooses a graph with symbolic sizes, and then spoils its expressions or its bytes.
#include "artifact/graph.h"
#include "artifact/shapes.h"
#include "compiler/compile.h"
#include "tests/compiler/devices.h"
#include "tests/fuzz/harness.h"
#include "tests/kernels/symbolic_cases.h"
#include "tosa/verifier.h"

namespace tosavk::fuzz {
namespace {

using artifact::Symbols;

// Shows how far the inputs get.
struct Tally {
  size_t invalid = 0, refused = 0, planned = 0, evaluated = 0;
  ~Tally() {
    std::fprintf(stderr, "invalid %zu, refused %zu, planned %zu, evaluated %zu\n", invalid, refused, planned,
                 evaluated);
  }
} tally;

const artifact::Packed& Intact(size_t index) {
  static std::map<size_t, artifact::Packed> known;
  if (!known.contains(index)) {
    const zoo::SymbolicCase& c = zoo::SymbolicCases()[index];
    known[index] = artifact::Pack(c.Graph(c.types[0], c.Shapes(3)[2], /*is_symbolic=*/true), nullptr);
  }
  return known[index];
}

// Most changes keep each size's value at hand, so that the graph stays valid there and only its class
// changes.
class Spoiler {
 public:
  Spoiler(Choices& choices, Symbols& symbols) : choices_(choices), symbols_(symbols) {}

  void Spoil() {
    auto& [atoms, guards] = symbols_.shapes;
    switch (choices_.Below(12)) {
      case 0: atoms.push_back({0, 0, "d", Number()}); break;
      case 1: atoms.push_back({Expression(), Number()}); break;
      case 2: atoms.push_back({Expression(), Expression()}); break;
      case 3: guards.push_back({ZeroAtHand(), ShapeEnv::Relation::kZero}); break;
      case 4:
        guards.push_back({ZeroAtHand() + Number(), static_cast<ShapeEnv::Relation>(choices_.Below(4))});
        break;
      case 5: guards.clear(); break;
      case 6:
      case 7: Pick(symbols_.sizes) = Pick(symbols_.sizes) + ZeroAtHand(); break;
      case 8: Pick(atoms).value = Number(); break;
      case 9: Pick(symbols_.values).is_iota ^= true; break;
      default: {
        Symbols::Value& value = Pick(symbols_.values);
        uint32_t& index = Pick(choices_.Below(2) ? value.shape : value.elements);
        symbols_.sizes.push_back((index < symbols_.sizes.size() ? symbols_.sizes[index] : 1) + ZeroAtHand());
        index = static_cast<uint32_t>(symbols_.sizes.size() - 1);
      }
    }
  }

 private:
  template <typename T>
  T& Pick(std::vector<T>& items) {
    return items.empty() ? items.emplace_back() : items[choices_.Below(std::ssize(items))];
  }

  int64_t Number() {
    const int64_t small = choices_.Below(16);
    switch (choices_.Below(8)) {
      case 5: return -small;
      case 6: return (int64_t{1} << choices_.Below(63)) + small - 1;
      case 7: return small % 2 ? INT64_MAX - small : INT64_MIN + small;
      default: return small + 1;
    }
  }

  Polynomial Expression() {
    Polynomial product = 1;
    for (int factors = choices_.Below(3) == 2 ? choices_.Below(8) : 0; factors >= 0; --factors) {
      Polynomial sum = choices_.Below(2) ? Number() : 0;
      for (int terms = choices_.Below(3); terms >= 0; --terms)
        sum = sum + Polynomial::Of(choices_.Below(std::ssize(symbols_.shapes.atoms) + 1)) * Number();
      product = product * sum;
    }
    return product;
  }

  Polynomial ZeroAtHand() {
    const Polynomial expression = Expression();
    ShapeEnv env;
    const Result<Size> size =
        artifact::Replay({symbols_.shapes.atoms}, env).and_then([&](const Sizes& atoms) {
          return artifact::SizeOf(expression, atoms);
        });
    return size ? expression - size->Unguarded() : 0;
  }

  Choices& choices_;
  Symbols& symbols_;
};

void SpoilBytes(Choices& choices, std::vector<std::byte>& bytes) {
  const size_t place = 256 * choices.Below(256) + choices.Below(256);
  bytes[place % bytes.size()] = static_cast<std::byte>(choices.Below(256));
}

void RequireRefusal(const Error& error) {
  ++tally.refused;
  if (error.code != ErrorCode::kResourceLimit && error.code != ErrorCode::kUnsupported) Found(error.message);
}

// As the host's backend does.
Result<> Load(const artifact::Packed& packed, uint32_t seed) {
  static const std::vector<zoo::DeviceRecord> devices = zoo::Devices();
  constexpr uint64_t kNanoseconds = 10'000'000'000;
  const tosa::Graph graph = TRY(artifact::Unpack(packed.file, packed.symbols, {}, {}, kNanoseconds));
  for (const Error& error : tosa::Verify(graph, {})) return std::unexpected(error);
  const compiler::DeviceCaps& caps = devices[seed % devices.size()].caps;
  const Result<compiler::Plan> first = compiler::Compile(graph, caps, {.limits = {.max_dispatches = 2000}});
  if (!first) {
    RequireRefusal(first.error());
    return {};
  }
  ++tally.planned;
  if (const Result<> checked = CheckPlan(*first, caps); !checked) Found(checked.error().message);

  const ShapeEnv::Description shapes = graph.env->Describe();
  const std::vector<int64_t> at_hand = Unguarded(graph.env->Dimensions());
  for (size_t turn = 0; turn < 4 * at_hand.size(); ++turn) {
    const size_t changed = turn / 4;
    const int64_t least = shapes.dimensions[changed].least, most = shapes.dimensions[changed].most;
    std::vector<int64_t> dimensions = at_hand;
    dimensions[changed] = turn % 4 == 0 ? least : most - (turn % 4 - 1) * seed % (most - least + 1);
    const std::optional<SizeValues> values = graph.env->Bind(dimensions);
    if (!values) continue;
    const Result<compiler::Plan> plan = Evaluate(*first->symbolic, *values);
    if (!plan) RequireRefusal(plan.error());
    if (const Result<> checked = plan ? CheckPlan(*plan, caps) : Result<>(); !checked)
      Found(checked.error().message);
    ++tally.evaluated;
  }
  return {};
}

}  // namespace
}  // namespace tosavk::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tosavk;
  const auto raw = std::as_bytes(std::span(data, size));
  (void)artifact::Decode<artifact::Request>(raw);
  (void)artifact::Decode<artifact::Symbols>(raw);

  fuzz::Choices choices({data, size});
  artifact::Packed packed = fuzz::Intact(choices.Below(std::ssize(zoo::SymbolicCases())));
  const int seed = choices.Below(256), bytes_to_spoil = choices.Below(16) - 12;
  artifact::Symbols symbols = *artifact::Decode<artifact::Symbols>(packed.symbols);
  for (int i = 0; i < bytes_to_spoil; ++i)
    fuzz::SpoilBytes(choices, choices.Below(2) ? packed.file : packed.symbols);
  if (bytes_to_spoil <= 0) {
    for (fuzz::Spoiler spoiler(choices, symbols); !choices.empty();) spoiler.Spoil();
    packed.symbols = Encode(symbols);
  }
  if (!artifact::WithinLimits([&] { return fuzz::Load(packed, seed); })) ++fuzz::tally.invalid;
  return 0;
}
