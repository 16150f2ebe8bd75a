#include "compiler/emit/access.h"

#include <algorithm>

#include "base/result.h"

namespace tosavk::compiler {
namespace {

constexpr uint32_t kWidest = 128;

template <typename T>
size_t FindOrAdd(std::vector<T>& items, T item) {
  const auto position = static_cast<size_t>(std::ranges::find(items, item) - items.begin());
  if (position == items.size()) items.push_back(item);
  return position;
}

std::string_view AccessType(uint32_t bits) {
  return bits == 8 ? "uint8_t" : bits == 16 ? "uint16_t" : WordsType(bits / 32);
}

// The elements in the smallest aligned access that serves `element` and all others that could share it.
// Tensors are padded to the widest access, so no access strays.
int64_t LoadWidth(const Elements& elements, const Element& element, uint32_t bits) {
  int64_t widest = kWidest / bits, width = std::max(32 / bits, 1U);
  while (element.index.Alignment() % widest != 0) widest /= 2;
  for (const Element& other : elements) {
    const int64_t apart = other.index.constant ^ element.index.constant;
    if (apart >= widest || other.index.terms != element.index.terms || other.guard != element.guard) continue;
    while (width <= apart) width *= 2;
  }
  return width;
}

// The length of the widest aligned access that the first elements fill.
int64_t StoreWidth(std::span<const Element> elements, uint32_t bits) {
  const Element& first = elements[0];
  int64_t run = 1, width = kWidest / bits;
  while (run < std::ssize(elements) && elements[run] == Element{first.index + run, first.guard}) ++run;
  while (width > run || first.index.Alignment() % width != 0 || first.index.constant % width != 0) width /= 2;
  return width;
}

std::string Guarded(const Element& element, const std::string& statement) {
  return element.guard.empty() ? statement : Format("if ({}) {}", element.guard, statement);
}

}  // namespace

std::string Access::Lvalue(TensorId tensor, bool writes, uint32_t bits, const std::string& index) {
  const size_t argument = FindOrAdd(tensors_, tensor);
  if (argument == arguments_.size()) {
    const Range& range = context_.ranges[tensor];
    const size_t binding = context_.caps.addresses ? 0 : FindOrAdd(bound_, range.buffer);
    arguments_.push_back({.range = range, .binding = static_cast<uint32_t>(binding)});
  }
  arguments_[argument].writes |= writes;
  accesses_.emplace(argument, bits);
  return Format("TENSOR{}_{}({})", argument, bits, index);
}

// A load takes the aligned access around its element, and a store only its own elements.
void Access::Prove(const Code& code, TensorId tensor, const Elements& elements) {
  if (!context_.verify) return;
  const Program& program = context_.program;
  const size_t nodes = program.nodes.size();
  const Size& count = tensor < nodes ? program[tensor].count : program.mutable_buffers[tensor - nodes].count;
  may_stray_ |=
      !std::ranges::all_of(elements, [&](const Element& element) { return code.Proves(element, count); });
}

Scalars Access::Load(Code& code, TensorId tensor, DType type, const Elements& elements,
                     const std::string& fill) {
  Prove(code, tensor, elements);
  const uint32_t bits = StorageBits(type);
  Scalars scalars;
  for (const Element& element : elements) {
    const int64_t width = LoadWidth(elements, element, bits);
    const auto words = static_cast<uint32_t>(width * bits / 32);
    std::string load = Lvalue(tensor, false, 32 * words, code.Print(code.indices.Div(element.index, width)));
    if (!element.guard.empty())
      load = Format("{} ? {} : {}({})", element.guard, load, WordsType(words), fill);
    std::string word = code.Load(words, load);

    const Index within = code.indices.Mod(element.index, width) * bits;
    if (type == DType::kInt48) {
      scalars.push_back({type, word + (within.constant == 0 ? ".xy" : ".zw")});
      continue;
    }
    auto shift = static_cast<uint32_t>(within.constant % 32);
    if (!within.terms.empty()) {
      word = code.Let("uint", Format("{} >> {}", word, code.Print(within)));
      shift = 0;
    } else if (words > 1) {
      word += Format(".{}", "xyzw"[within.constant / 32]);
    }
    scalars.push_back(FromWord(code, type, std::move(word), shift));
    if (scalars.back().IsBits()) scalars.back().masked = fill;
  }
  return scalars;
}

void Access::StoreNarrow(Code& code, TensorId tensor, const Element& element, const Scalar& value,
                         bool contended) {
  const uint32_t bits = StorageBits(value.type);
  const std::string encoded = BitsOf(code, value);
  if ((bits == 8 && context_.caps.storage8) || (bits == 16 && context_.caps.storage16)) {
    return code.Line(
        Guarded(element, Format("{} = {}({});", Lvalue(tensor, true, bits, code.Print(element.index)),
                                AccessType(bits), encoded)));
  }
  // Other invocations may own the rest of the word.
  const std::string word = Lvalue(tensor, true, 32, code.Print(code.indices.Div(element.index, 32 / bits)));
  const std::string shift = code.Print(code.indices.Mod(element.index, 32 / bits) * bits);
  const std::string others = Format("~({}u << {})", (1U << bits) - 1, shift),
                    own = Format("{} << {}", encoded, shift);
  code.Line(Guarded(
      element,
      contended ? Format("{{ uint old, seen = 0u; do seen = atomicCompSwap({}, old = seen, seen & {} | {}); "
                         "while (seen != old); }}",
                         word, others, own)
                : Format("{{ atomicAnd({0}, {1}); atomicOr({0}, {2}); }}", word, others, own)));
}

void Access::Store(Code& code, TensorId tensor, const Elements& elements, const Scalars& values,
                   bool contended) {
  Prove(code, tensor, elements);
  const uint32_t bits = StorageBits(values[0].type);
  for (size_t i = 0; i < elements.size();) {
    const Element& element = elements[i];
    const int64_t width = StoreWidth(std::span(elements).subspan(i), bits);
    if (width * bits < 32) {
      StoreNarrow(code, tensor, element, values[i++], contended);
      continue;
    }
    const std::string target =
        Lvalue(tensor, true, width * bits, code.Print(code.indices.Div(element.index, width)));
    code.Line(Guarded(element, Format("{} = {};", target, Pack(code, std::span(values).subspan(i, width)))));
    i += width;
  }
}

std::string Access::Status(bool writes) {
  return Lvalue(TensorOfBuffer(context_.program, context_.program.status), writes, 32, "0u");
}

bool Access::Uses(uint32_t bits) const {
  return std::ranges::any_of(accesses_, [&](const auto& access) { return access.second == bits; });
}

std::string Access::Declarations() const {
  std::string text;
  std::set<std::string> blocks;
  for (const auto& [argument, bits] : accesses_) {
    const Argument& use = arguments_[argument];
    if (context_.caps.addresses) {
      const std::string name = Format("{}{}", use.writes ? "Sink" : "Source", bits);
      if (blocks.insert(name).second) {
        text += Format(
            "layout(buffer_reference, buffer_reference_align = {}) restrict {}buffer {} {{ {} at[]; }};\n",
            bits / 8, use.writes ? "" : "readonly ", name, AccessType(bits));
      }
      text += Format("#define TENSOR{0}_{1}(i) {2}(address{0}).at[i]\n", argument, bits, name);
    } else {
      const std::string name = Format("binding{}_{}", use.binding, bits);
      if (blocks.insert(name).second) {
        text += Format("layout(binding = {0}, std430) buffer Block_{1} {{ {2} at[]; }} {1};\n", use.binding,
                       name, AccessType(bits));
      }
      text += Format("#define TENSOR{0}_{1}(i) {2}.at[launch.arguments[{0}].x / {3}u + (i)]\n", argument,
                     bits, name, bits / 8);
    }
  }
  if (!context_.caps.addresses) return text;
  text +=
      "layout(buffer_reference, buffer_reference_align = 8) restrict readonly buffer Slot { uvec2 address; "
      "};\n";
  for (size_t i = 0; i < arguments_.size(); ++i) text += Format("uvec2 address{};\n", i);
  return text;
}

std::string Access::Setup() const {
  std::string text;
  for (size_t i = 0; context_.caps.addresses && i < arguments_.size(); ++i) {
    const std::string argument = Format("launch.arguments[{}]", i);
    const bool is_slot = context_.IsSlot(tensors_[i]);
    text += Format("  address{} = {};\n", i, is_slot ? Format("Slot({}).address", argument) : argument);
  }
  return text;
}

}  // namespace tosavk::compiler
