// The body of matvec.comp.
#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/emit/dot_product.h"
#include "compiler/emit/writer.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {
namespace {

class MatVecEmitter {
 public:
  MatVecEmitter(KernelWriter& writer, Hook& hook, const Group& group, const Index& line)
      : writer_(writer),
        hook_(hook),
        program_(writer.program()),
        group_(group),
        patch_(group.patch),
        config_(std::get<MatVecConfig>(group.config)),
        first_patch_(line * config_.patches) {
    for (int64_t row = 0; row < patch_.rows; ++row) {
      for (int64_t i = 0; i < config_.patches; ++i) rows_.push_back({RowOf(first_patch_ + i, row)});
    }
  }

  // The product's rows come first in `sums`, and the norm's sums after them. Gives the size of that.
  int64_t Reduce() {
    int64_t used = std::ssize(rows_);
    for (const std::vector<NodeId>& round : ReductionRounds(program_, group_)) {
      std::map<NodeId, int64_t> places;
      const int64_t start = used;
      for (const NodeId id : round) places[id] = id == group_.first ? 0 : used++;
      Accumulate(places);
      AddUp(start, used - start, places.contains(group_.first));
      for (const auto& [id, place] : places) {
        const DType type = program_[id].type;
        if (id == group_.first) continue;
        hook_.Bind(id, {{type, hook_.code.Declare("float", Sum(place))}});
      }
    }
    hook_.Bind(group_.first, [this](const Index& row) {
      return Scalar{program_[group_.first].type, Format("sums[{}]", hook_.code.Print(PlaceOf(row)))};
    });
    return used;
  }

  // The loads that follow the product would each wait for memory once more.
  void Prefetch() { hook_.Prefetch(group_.first, rows_, group_.domain.outer); }

  void StoreAll() {
    hook_.code.Line("if (!finishes) return;");
    for (size_t i = 0; i < group_.outputs.size(); ++i) {
      const auto [first, patches, per_patch] = patch_.outputs[i];
      Elements elements;
      for (int64_t j = 0; j < config_.patches * per_patch; ++j) {
        // In the order of memory, so that neighbours share a store.
        const int64_t row = patch_.stride == 1 ? j % per_patch : j / config_.patches;
        const int64_t own = patch_.stride == 1 ? j / per_patch : j % config_.patches;
        const Element place = hook_.code.Within({first_patch_ + own}, first, patches);
        elements.push_back({per_patch == 1 ? place.index : RowOf(place.index, row), place.guard});
      }
      hook_.Store(group_.outputs[i], elements, writer_.StatusTest(program_[group_.outputs[i]].when));
    }
  }

 private:
  static std::string Sum(int64_t place) { return Format("sums[{}]", place); }

  Index RowOf(const Index& patch, int64_t row) {
    IndexPool& pool = hook_.code.indices;
    return (pool.Div(patch, patch_.stride) * patch_.rows + row) * patch_.stride +
           pool.Mod(patch, patch_.stride);
  }

  // Of one of the line's own rows.
  Index PlaceOf(const Index& row) {
    IndexPool& pool = hook_.code.indices;
    const Index band = pool.Div(row, patch_.stride);
    const Index patch = pool.Div(band, patch_.rows) * patch_.stride + pool.Mod(row, patch_.stride);
    return pool.Mod(band, patch_.rows) * config_.patches + pool.Mod(patch, config_.patches);
  }

  void Accumulate(const std::map<NodeId, int64_t>& places) {
    Code& code = hook_.code;
    const int64_t length = group_.domain.length.Pin(), vectors = length / config_.width;
    const int64_t iterations = CeilDiv(vectors, config_.threads_per_row);
    const Index position =
        (iterations > 1 ? hook_.BeginLoop(iterations) : Index{}) * config_.threads_per_row +
        hook_.Parameter("thread_in_row", config_.threads_per_row);
    // An invocation past the end repeats the last run and drops the result, so that no load has a guard.
    const std::string exists = code.Within({position}, 0, vectors).guard;
    const Index first =
        (exists.empty() ? position : Clamped(code, {DType::kInt32, code.Print(position)}, vectors)) *
        config_.width;
    const auto add = [&](int64_t place, const std::string& term) {
      const std::string kept = exists.empty() ? term : Format("{} ? {} : 0.0", exists, term);
      code.Line(Format("{0} = op_add({0}, {1});", Sum(place), kept));
    };
    for (const auto& [id, place] : places) {
      if (id != group_.first) {
        add(place, SumOf(code, hook_.Evaluate(program_[id].operands[0], Run({first}, config_.width))));
        continue;
      }
      for (int64_t i = 0; i < std::ssize(rows_); ++i)
        add(i, DotProduct(hook_, program_, id, Run({rows_[i].index * length + first}, config_.width)));
    }
    if (iterations > 1) hook_.EndLoop();
    if (places.contains(group_.first) && FactorsScales(hook_, program_, group_.first))
      RepeatIfNan(iterations);
  }

  // An infinity in the vector makes factored sums NaN. The invocation then takes its terms again, one by one.
  void RepeatIfNan(int64_t iterations) {
    Code& code = hook_.code;
    const int64_t length = group_.domain.length.Pin(), width = config_.width;
    std::string total = Sum(0), zeros;
    for (int64_t i = 1; i < std::ssize(rows_); ++i) total += " + " + Sum(i);
    for (int64_t i = 0; i < std::ssize(rows_); ++i) zeros += Sum(i) + " = ";
    code.Line(Format("if (is_nan({})) {{ {}0.0; [[dont_unroll]]", total, zeros));
    const Index step = hook_.BeginLoop(iterations * width);
    const Index run = code.indices.Div(step, width) * config_.threads_per_row +
                      hook_.Parameter("thread_in_row", config_.threads_per_row);
    const Element term = code.Within({run * width + code.indices.Mod(step, width)}, 0, length);
    for (int64_t i = 0; i < std::ssize(rows_); ++i) {
      const std::string statement =
          hook_.Accumulate(program_[group_.first], {{rows_[i].index * length + term.index, term.guard}},
                           {{DType::kFp32, Sum(i)}})[0];
      code.Line(term.guard.empty() ? statement : Format("if ({}) {}", term.guard, statement));
    }
    hook_.EndLoop();
    code.Line("}");
  }

  void AddUp(int64_t first, int64_t count, bool with_rows) {
    if (with_rows && first == std::ssize(rows_))
      return hook_.code.Line(Format("add_up(0u, {}u);", first + count));
    if (with_rows) hook_.code.Line(Format("add_up(0u, {}u);", rows_.size()));
    if (count > 0) hook_.code.Line(Format("add_up({}u, {}u);", first, count));
  }

  KernelWriter& writer_;
  Hook& hook_;
  const Program& program_;
  const Group& group_;
  const Patch& patch_;
  const MatVecConfig config_;
  const Index first_patch_;
  Elements rows_;  // Of the line, in the order of `sums`.
};

}  // namespace

Result<Launch> EmitMatVec(const EmitContext& context, const Group& group) {
  const auto& config = std::get<MatVecConfig>(group.config);
  const Size lines = group.domain.outer / (group.patch.rows * config.patches);
  const int64_t shuffled = std::clamp<int64_t>(context.caps.subgroup_size, 1, config.threads_per_row);

  KernelWriter writer(context, group);
  Hook hook = writer.NewHook();
  MatVecEmitter emitter(writer, hook, group, hook.Parameter("line", lines));
  emitter.Prefetch();
  const int64_t sums = emitter.Reduce();
  emitter.StoreAll();

  if (shuffled > 1) writer.UseSubgroups();
  writer.Define({{"LINES", lines}, {"SUMS", sums}});
  writer.DefineTested("THREADS_PER_ROW", config.threads_per_row);
  writer.DefineTested("SHUFFLED_THREADS", shuffled);
  std::string zeros = "0.0";
  for (int64_t i = 1; i < sums; ++i) zeros += ", 0.0";
  writer.Append(Format("float sums[] = {{{}}};\nvoid add_up(uint first, uint count);\n", zeros));
  if (config.threads_per_row > shuffled) {
    writer.Append("shared float partial_sums[SUMS][INVOCATIONS / SHUFFLED_THREADS];\n");
    writer.launch.kernel.shared_bytes = 4 * sums * config.invocations / shuffled;
  }
  writer.Append("void body(uint line, uint thread_in_row, bool finishes)", hook);

  writer.launch.kernel.family = "matvec";
  writer.launch.kernel.invocations = config.invocations;
  writer.launch.groups = CeilDiv(lines, config.invocations / config.threads_per_row);
  writer.launch.detail =
      Format(" {}x{} {}", Print(group.domain.outer), Print(group.domain.length), Print(group.config));
  return std::move(writer).Finish("matvec.comp");
}

}  // namespace tosavk::compiler
