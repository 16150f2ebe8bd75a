// The FlatBuffer of a .tosa file, checked so that its accessors are safe. Private to this layer.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "schema_generated.h"
#include "tosa/budget.h"
#include "tosa/operators.h"

namespace tosavk::tosa {

struct FileBlock {
  const wire::Block* table;
  Cost cost;  // Of reading it once, without its constants' data or the blocks that it runs.
  std::vector<std::string_view> runs;  // The subgraphs that its operators name.
};

struct FileGraph {
  std::vector<FileBlock> blocks;  // Of every region, in order.
  // A subgraph's name is a region's, or else a block's.
  std::map<std::string_view, size_t> subgraphs;
  size_t entry = 0;
};

Result<FileGraph> OpenFile(std::span<const std::byte> bytes, const ProgramLimits& limits);

// The table that holds the fields of `Info(opcode)`, or null.
const flatbuffers::Table* FieldsOf(const wire::Operator& op);

inline flatbuffers::voffset_t SlotOffset(size_t slot) {
  return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(slot));
}

inline std::string_view Text(const flatbuffers::String* text) { return flatbuffers::GetStringView(text); }

// An absent vector reads as an empty one.
template <typename T>
const flatbuffers::Vector<T>& Items(const flatbuffers::Vector<T>* items) {
  static constexpr flatbuffers::uoffset_t kEmpty[2] = {};
  return items != nullptr ? *items : *reinterpret_cast<const flatbuffers::Vector<T>*>(kEmpty);
}

// How an attribute of type T lies in its table.
template <typename T>
struct WireType {
  using Type = std::conditional_t<std::is_enum_v<T>, uint32_t,
                                  std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>;
};
template <>
struct WireType<std::vector<int32_t>> {
  using Type = const flatbuffers::Vector<int32_t>*;
};
template <>
struct WireType<uint64_t> {  // One of CLAMP's bounds.
  using Type = const flatbuffers::Vector<uint8_t>*;
};
template <>
struct WireType<std::string> {
  using Type = const flatbuffers::String*;
};
template <>
struct WireType<BlockId> : WireType<std::string> {};

}  // namespace tosavk::tosa
