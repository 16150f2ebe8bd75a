#include <algorithm>
#include <random>

#include "tests/tosa/raw_file.h"
#include "tosa/elements.h"

namespace tosavk::tosa {
namespace {

std::vector<std::byte> Text(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

TEST(Reader, ReadsWhatTheWriterWrote) {
  const Graph original = Sampler(), graph = ReadBytes(Write(original)).value();
  EXPECT_EQ(Lines(Verify(graph, {})), "");
  ASSERT_EQ(graph.blocks.size(), original.blocks.size());
  for (size_t i = 0; i < graph.blocks.size(); ++i) {
    EXPECT_TRUE(std::ranges::equal(graph.blocks[i].operators, original.blocks[i].operators, {}, &Operator::op,
                                   &Operator::op));
  }
  for (const Value& value : graph.values) {
    const auto twin = std::ranges::find(original.values, value.name, &Value::name);
    if (twin == original.values.end()) FAIL() << value.name;
    EXPECT_TRUE(value.type == twin->type && value.shape == twin->shape &&
                std::ranges::equal(value.data, twin->data));
  }
  const std::vector<Operator>& operators = graph.blocks[0].operators;
  EXPECT_TRUE(operators[0].attributes.local_bound);
  EXPECT_TRUE(operators[1].attributes.per_channel);
  EXPECT_EQ(operators[2].attributes.min_bits, 0x9c);
  EXPECT_EQ(graph.blocks[3].operators[0].attributes.nan_mode, NanMode::kIgnore);
  ASSERT_EQ(graph.variables.size(), 1);
  EXPECT_EQ(graph.variables[0].name, "state");
  EXPECT_EQ(Unpack(kFp16, graph.variables[0].initial, 3), (std::vector<double>{1, 2, 3}));
}

TEST(Reader, ConstantsPointIntoTheFile) {
  File f;
  const auto inline_data = f.Tensor("a", kInt16, {1, 2, 0, 0, 0, 0, 0, 0});
  const auto outside = wire::CreateTensorDirect(f.out, "b", nullptr, 5, nullptr, false, false, nullptr, 4, 4);
  const auto bytes = Share(
      f.Main({f.Operator(Op::kConst, {}, {"a"}), f.Operator(Op::kConst, {}, {"b"})}, {inline_data, outside}));
  const Graph graph = Read(bytes).value();
  EXPECT_EQ(Unpack(kInt16, graph.values[0].data, 1)[0], 0x201);
  EXPECT_EQ(graph.values[0].data.size(), 2);
  EXPECT_LT(static_cast<size_t>(graph.values[0].data.data() - bytes->data()), bytes->size());
  EXPECT_EQ(graph.values[1].data.data(), bytes->data() + 4);
}

TEST(Reader, SortsByWhatOperatorsAndTheirBlocksUse) {
  Graph shuffled = Sampler();
  std::vector<Operator>& operators = shuffled.blocks[0].operators;
  std::swap(operators[4], operators[6]);  // Puts the write first, which the read must then follow.
  EXPECT_TRUE(Has(Refusals(Write(shuffled)), "cycle"));
  std::ranges::reverse(operators);
  EXPECT_EQ(Refusals(Write(shuffled)), "");

  Builder b;
  const ValueId flag = b.Input(kBool, {}), other = b(Op::kLogicalNot, {flag});
  const auto capture = [&](const Values&) { return Values{other}; };
  Graph graph = b.Finish(b.If(flag, {}, capture, capture));
  std::ranges::reverse(graph.blocks[0].operators);
  EXPECT_EQ(ReadBytes(Write(graph)).value().blocks[0].operators[0].op, Op::kLogicalNot);
}

TEST(Reader, FindsSubgraphsByRegionOrByBlock) {
  File f;
  const auto main = f.Block("entry", {f.If("a"), f.If("b"), f.If("c")}, {f.Tensor("c")}, {"c"});
  const auto bytes = f.Finish({f.Region("b", {f.Block("b_bb0")}), f.Region("main", {main, f.Block("a")}),
                               f.Region("c", {f.Block("c")})});
  EXPECT_EQ(Refusals(bytes), "");
  const Graph graph = ReadBytes(bytes).value();
  Names names;
  for (const Block& block : graph.blocks) names.push_back(block.name);
  EXPECT_EQ(names, (Names{"entry", "a", "a", "b_bb0", "b_bb0", "c", "c"}));
}

TEST(Reader, NamesForeignFilesAndTheDraft) {
  EXPECT_TRUE(Has(Refusals({}), "empty"));
  EXPECT_TRUE(Has(Refusals(Text("....TFL3....")), "TFLite"));
  EXPECT_TRUE(Has(Refusals(Text("\x08\x07\x12")), "ONNX"));
  EXPECT_TRUE(Has(Refusals(Text("hello")), "not a TOSA file"));
  EXPECT_REFUSED("TOSA 0.80.0", f.Finish({}, 0, 80));
  EXPECT_REFUSED("Unsupported: operator \"y\": DIM", f.Main({f.Operator(Op{79}, {}, {"y"})}, {}));
  EXPECT_REFUSED("Unsupported: tensor \"x\": INT64", f.Main({}, {f.Tensor("x", DType{17})}, {"x"}));
  EXPECT_REFUSED("InvalidArgument: operator", f.Main({f.Operator(Op{200}, {}, {})}, {}));
  Builder b;
  const ValueId cast = b(Op::kCast, {b.Input(kInt8, {1})}, {.input_unsigned = true}, kInt32);
  EXPECT_TRUE(Has(Refusals(Write(b.Finish({cast}))), "Unsupported: CAST \"t1\": input_unsigned"));
}

TEST(Reader, RefusesInconsistentFiles) {
  const auto constant = [](File& f, Offset<wire::Tensor> tensor) {
    return f.Main({f.Operator(Op::kConst, {}, {"a"})}, {tensor});
  };
  EXPECT_REFUSED("no graph", f.Finish({}));
  EXPECT_REFUSED("needs 4 bytes of data, but has 3", constant(f, f.Tensor("a", kFp32, {1, 2, 3})));
  EXPECT_REFUSED("needs 24 bytes", constant(f, f.Tensor("a", kInt48, std::vector<uint8_t>(32), {4})));
  EXPECT_REFUSED("this shape", constant(f, f.Tensor("a", kInt8, {1}, {1 << 30, 1 << 30, 16})));
  EXPECT_REFUSED("past the end", constant(f, wire::CreateTensorDirect(f.out, "a", nullptr, 3, nullptr, false,
                                                                      false, nullptr, 8, UINT64_MAX)));
  EXPECT_REFUSED("twice", f.Main({}, {f.Tensor("a"), f.Tensor("a")}));
  EXPECT_REFUSED("no such tensor", f.Main({}, {}, {"a"}));
  EXPECT_REFUSED("more than once", f.Main({f.Operator(Op::kIdentity, {"a"}, {"a"})}, {f.Tensor("a")}, {"a"}));
  EXPECT_REFUSED("nothing defines",
                 f.Main({f.Operator(Op::kIdentity, {"b"}, {"a"})}, {f.Tensor("a"), f.Tensor("b")}));
  EXPECT_REFUSED("cycle", f.Main({f.Operator(Op::kIdentity, {"a"}, {"a"})}, {f.Tensor("a")}));
  EXPECT_REFUSED("attributes are missing",
                 f.Main({f.Operator(Op::kReduceAll, {"a"}, {"b"})}, {f.Tensor("a"), f.Tensor("b")}, {"a"}));
  EXPECT_REFUSED("no subgraph", f.Main({f.If("lost")}, {f.Tensor("c")}, {"c"}));
  EXPECT_REFUSED("runs itself", f.Main({f.If("main")}, {f.Tensor("c")}, {"c"}));
}

TEST(Reader, DamageGivesOneLineReasons) {
  const std::vector<std::byte> whole = Write(Sampler());
  for (size_t size = 0; size + 8 < whole.size(); size += 3) {
    EXPECT_TRUE(
        Has(Refusals({whole.begin(), whole.begin() + static_cast<ptrdiff_t>(size)}), "InvalidArgument"))
        << size;
  }
  std::mt19937 random(1);
  for (int trial = 0; trial < 20'000; ++trial) {
    std::vector<std::byte> bytes = whole;
    for (int i = 0; i <= trial % 3; ++i)
      bytes[random() % bytes.size()] = static_cast<std::byte>(random() >> random() % 32);
    const Result<Graph> graph = ReadBytes(std::move(bytes));
    for (const Error& error : graph ? Verify(*graph, InferTarget(*graph)) : std::vector{graph.error()}) {
      ASSERT_FALSE(error.message.empty() || error.message.contains('\n')) << trial;
    }
  }
}

}  // namespace
}  // namespace tosavk::tosa
