#include "artifact/graph.h"

#include <algorithm>
#include <map>
#include <set>

#include "artifact/shapes.h"
#include "tosa/reader.h"
#include "tosa/writer.h"

namespace tosavk::artifact {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;

// Several values may have one name, and several weights one buffer, so the bytes alone bound neither.
constexpr size_t kMaxSymbolicSizes = 1 << 20;
// Estimates take a class's typical sizes, at which its guards need not hold, for those of real tensors.
constexpr int64_t kMaxSizeInClass = int64_t{1} << 48;
constexpr uint64_t kMaxUsesOfBytes = 16, kFreeBytes = 64 << 20;

// Leaves the graph with the sizes at hand, and with zeros for each symbolic constant.
Symbols TakeSymbols(tosa::Graph& graph) {
  Symbols symbols;
  std::map<Polynomial, uint32_t> indices;
  const auto take = [&](Sizes& sizes) {
    std::vector<uint32_t> listed;
    for (Size& size : sizes) {
      const auto [entry, is_new] = indices.try_emplace(graph.env->PolynomialOf(size), indices.size());
      if (is_new) symbols.sizes.push_back(entry->first);
      listed.push_back(entry->second);
      size = size.Unguarded();
    }
    return listed;
  };
  for (tosa::Value& value : graph.values) {
    if (!value.is_iota && (value.IsConstant() || AreFixed(value.shape)))
      value.shape = SizesOf(Pin(value.shape));
    if (AreFixed(value.shape) && value.symbolic.empty() && !value.is_iota) continue;
    symbols.values.push_back({value.name, take(value.shape), take(value.symbolic), value.is_iota});
    if (!value.IsConstant()) continue;
    if (value.is_iota) value.shape = {1};
    const Blob zeros =
        Blob::Own(std::vector<std::byte>(StorageBytes(value.type, Product(value.shape).Pin())));
    value.data = zeros.bytes;
    graph.storage.push_back(zeros.owner);
  }
  for (tosa::Variable& variable : graph.variables) variable.shape = SizesOf(Pin(variable.shape));
  symbols.shapes = std::exchange(graph.env, nullptr)->List();
  return symbols;
}

// The verifier checks the rest.
Result<> Restore(tosa::Value& value, const Symbols::Value& symbol, std::span<const Size> sizes) {
  const auto refuse = [&](std::string_view cause) {
    return Fail(kInvalid, "the symbols of {} {}", Quote(value.name), cause);
  };
  value.shape.clear();
  for (const auto& [indices, to] :
       {std::pair(&symbol.shape, &value.shape), {&symbol.elements, &value.symbolic}}) {
    for (const uint32_t index : *indices) {
      if (index >= sizes.size()) return refuse("name a size that does not exist");
      to->push_back(sizes[index]);
    }
  }
  value.is_iota = symbol.is_iota;
  const bool was_constant = !std::exchange(value.data, {}).empty();
  if (was_constant != value.IsConstant()) return refuse("and its file differ on whether it is a constant");
  const bool needs_fixed_shape = !value.symbolic.empty() || value.type == DType::kShape;
  if (needs_fixed_shape && !AreFixed(value.shape)) return refuse("give a list of sizes a symbolic length");
  const auto is_sane = [](const Size& size) {
    return size.IsFixed() || (size.Least() >= -kMaxSizeInClass && size.Most() <= kMaxSizeInClass);
  };
  if (std::ranges::all_of(value.shape, is_sane) && std::ranges::all_of(value.symbolic, is_sane) &&
      is_sane(Product(value.shape)))
    return {};
  return Fail(ErrorCode::kUnsupported, "the sizes of {} may pass 2^48 in their class", Quote(value.name));
}

Result<> RestoreSymbols(tosa::Graph& graph, std::span<const std::byte> bytes) {
  if (bytes.size() > kMaxSymbolsBytes) {
    return Fail(ErrorCode::kUnsupported, "the graph's symbols have {} bytes, and the limit is {}",
                bytes.size(), kMaxSymbolsBytes);
  }
  const Symbols symbols = TRY(Decode<Symbols>(bytes));
  if (symbols.shapes.atoms.size() > kMaxAtoms) return std::unexpected(ErrorOf(ShapeEnv::OverLimit::kAtoms));
  const Sizes atoms = TRY(Replay(symbols.shapes, *graph.env));
  graph.env->Unify();
  Sizes sizes;
  for (const Polynomial& size : symbols.sizes) sizes.push_back(TRY(SizeOf(size, atoms)));

  std::map<std::string_view, const Symbols::Value*> by_name;
  for (const Symbols::Value& symbol : symbols.values) by_name[symbol.name] = &symbol;
  size_t restored = 0;
  for (tosa::Value& value : graph.values) {
    const auto found = by_name.find(value.name);
    if (found == by_name.end()) continue;
    restored += found->second->shape.size() + found->second->elements.size();
    if (restored > kMaxSymbolicSizes)
      return Fail(ErrorCode::kUnsupported, "the graph has over {} symbolic sizes, the limit",
                  kMaxSymbolicSizes);
    TRY(Restore(value, *found->second, sizes));
  }
  return {};
}

// The compiler looks through each weight.
Result<> CheckRepeats(const tosa::Weights& weights) {
  uint64_t all = 0, distinct = 0;
  for (std::set<const std::byte*> seen; const std::span<const std::byte> weight : weights) {
    all += weight.size();
    if (seen.insert(weight.data()).second) distinct += weight.size();
  }
  if (all <= kFreeBytes + kMaxUsesOfBytes * distinct) return {};
  return Fail(ErrorCode::kResourceLimit, "the weights come to over {} times the size of their buffers",
              kMaxUsesOfBytes);
}

}  // namespace

Packed Pack(tosa::Graph graph, const ConstantCache* cache) {
  Packed packed;
  if (graph.env) packed.symbols = Encode(TakeSymbols(graph));
  if (cache) packed.weights = tosa::UnbindWeights(graph, *cache);
  packed.file = tosa::Write(graph);
  return packed;
}

Result<tosa::Graph> Unpack(std::span<const std::byte> file, std::span<const std::byte> symbols,
                           const tosa::Weights& weights, const ProgramLimits& limits, uint64_t nanoseconds) {
  TRY(CheckRepeats(weights));
  tosa::Graph graph = TRY(tosa::Read(tosa::Share(file, nullptr), limits));
  TRY(tosa::BindWeights(graph, weights));
  if (symbols.empty()) return graph;
  std::chrono::nanoseconds time = kMaxExpressionTime;
  if (nanoseconds != 0) time = std::chrono::nanoseconds(std::min<uint64_t>(nanoseconds, time.count()));
  graph.env = std::make_shared<ShapeEnv>();
  graph.env->SetLimits({kMaxAtoms, kMaxTerms, std::chrono::steady_clock::now() + time});
  TRY(RestoreSymbols(graph, symbols));
  return graph;
}

// As for any limit of a class, a graph of fixed sizes may do in its place.
Error ErrorOf(ShapeEnv::OverLimit limit) {
  if (limit == ShapeEnv::OverLimit::kDeadline)
    return {ErrorCode::kDeadlineExpired, "the load took longer than the host allows for symbolic sizes"};
  const bool is_atoms = limit == ShapeEnv::OverLimit::kAtoms;
  return {ErrorCode::kUnsupported,
          Format("the graph's sizes come to over {} {}, the limit", is_atoms ? kMaxAtoms : kMaxTerms,
                 is_atoms ? "dimensions and quotients" : "terms")};
}

}  // namespace tosavk::artifact
