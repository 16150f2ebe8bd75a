// With few rows, each choice is a product of a vector and its gathered matrix. With more, that would read a
// matrix many times, so the choices are sorted by group into tiles of equal height, and each tile is one
// product. The compiler gathers a constant matrix inside its product, and skips a tile that Select discards.
#include "onnx/operators/grouped.h"

#include <bit>

#include "onnx/precision.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;

// From so many choices for each group on, sorting them pays.
constexpr int64_t kChoicesToSort = 4;
constexpr int64_t kLowestTile = 16, kUsualTile = 64, kHighestTile = 128;
// Choices are counted in runs of this length, within which all pairs are compared.
constexpr int64_t kRun = 128;

// Zero if the choices are too few to sort. Each tile dequantizes a whole matrix, which up to the usual height
// costs more than its rows do. So a low tile has room for twice the mean.
int64_t TileHeight(const Grouped& grouped) {
  const int64_t groups = std::max<int64_t>(grouped.matrices.dim(0).Typical(), 1);
  const int64_t mean = grouped.choices.count().Typical() / groups;
  if (mean < kChoicesToSort) return 0;
  if (mean >= kHighestTile) return kHighestTile;
  return std::clamp(static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * mean)), kLowestTile, kUsualTile);
}

struct Tiles {
  Value groups;   // Of each tile. Those that are not needed have the number of groups.
  Value places;   // Of each choice, among the rows of all tiles.
  Value sources;  // The choice in each of those rows, or the number of choices if there is none.
};

Value Tally(Value holds) { return Sum(Cast(holds, kInt32), {-1}); }

// A stable counting sort. A choice's place is the first row of its group's tiles, plus the choices of that
// group in earlier runs, plus those before it in its own run. The last clamps spare the run a check.
Tiles SortIntoTiles(Value choices, const Size& groups, int64_t height) {
  Builder& b = choices.builder();
  const Size count = choices.count(), runs = CeilDiv(count, kRun);
  const Size tiles = FloorDiv(count + groups * (height - 1), height);
  const auto in_runs = [&](int fill) {
    return Reshape(Pad(Reshape(choices, {count}), 0, 0, runs * kRun - count, fill), {runs, kRun});
  };
  const Value keys = Unsqueeze(in_runs(-1), 1), all = Iota(b, kRun);
  const Value earlier = Tally(Select(Equal(keys, MoveAxis(keys, 2, 1)), all, kRun) < Unsqueeze(all, 1));
  const Value in_run = Tally(Equal(keys, Unsqueeze(Iota(b, groups), 1)));  // [runs, groups, 1]

  const Value needed = (Sum(in_run, {0}) + (height - 1)) / height, ends = CumulativeSum(needed, 1);
  const Value starts = (ends - needed) * height + CumulativeSum(in_run, 0) - in_run;
  const Value padded = Reshape(Gather(starts, in_runs(0)) + earlier, {1, runs * kRun});
  const Value places = Min(Max(Slice(padded, 1, 0, count), 0), tiles * height - 1);
  const Value none = Expand(b.Scalar(kInt32, count), {1, tiles * height, 1});
  return {Reshape(Tally(Reshape(ends, {groups}) <= Unsqueeze(Iota(b, tiles), 1)), {tiles}),
          Reshape(places, choices.shape()),
          Reshape(ScatterDistinct(none, places, Along(Iota(b, count), 1, 3)), {tiles, height})};
}

// Gathered matrices are never stored, but they too must be fewer than 2^31 elements. `product` gets slices
// of the first axis of each of `operands`, one position of which gathers `each` elements.
Value InParts(const Values& operands, const Size& each, const std::function<Value(const Values&)>& product) {
  const Size count = operands[0].dim(0);
  const int64_t most = std::max<int64_t>(INT32_MAX / std::clamp<int64_t>(each.Most(), 1, INT32_MAX), 1);
  if (count <= most) return product(operands);
  Values results;
  for (int64_t first = 0; first < count; first += most) {
    Values part;
    for (const Value operand : operands)
      part.push_back(Slice(operand, 0, first, AtMost(count - first, most)));
    results.push_back(product(part));
  }
  return Concat(results, 0);
}

// x [B, rows, K], with one matrix for each of `groups` [B].
Value TimesChosen(Value x, Value groups, const Grouped& grouped) {
  const Value sum = MatMul(x, MoveAxis(Take(grouped.matrices, 0, groups), 2, 1));
  return Cast(grouped.bias ? sum + Unsqueeze(Take(grouped.bias, 0, groups), 1) : sum, x.type());
}

Size MatrixSize(const Grouped& grouped) { return Product(grouped.matrices.shape(), 1); }

Value ByChoices(Value x, const Grouped& grouped) {
  const Shape choices = grouped.choices.shape();
  const Size count = grouped.choices.count();
  const Value rows = Expand(x.rank() == 2 ? Unsqueeze(x, 1) : x, Join({choices, {x.dim(-1)}}));
  const Value products =
      InParts({Reshape(rows, {count, 1, x.dim(-1)}), Reshape(grouped.choices, {count})}, MatrixSize(grouped),
              [&](const Values& part) { return TimesChosen(part[0], part[1], grouped); });
  return Reshape(products, Join({choices, {grouped.matrices.dim(1)}}));
}

Value ByTiles(Value x, const Grouped& grouped, int64_t height) {
  const Size groups = grouped.matrices.dim(0), rows = Product(x.shape(), 0, x.rank() - 1);
  const Tiles tiles = SortIntoTiles(grouped.choices, groups, height);
  // Rows with no choice are zero, since another's could overflow with a matrix that it did not choose.
  const Value padded = Pad(Reshape(x, {rows, x.dim(-1)}), 0, 0, 1, 0);
  const Value sources = Min(x.rank() == 2 ? tiles.sources / grouped.choices.dim(1) : tiles.sources, rows);
  const Value products = InParts({sources, tiles.groups}, MatrixSize(grouped), [&](const Values& part) {
    const Value product = TimesChosen(Take(padded, 0, part[0]), Min(part[1], groups - 1), grouped);
    return Select(Along(part[1] < groups, 0, 3), product, 0);
  });
  return Take(Reshape(products, {sources.count(), products.dim(2)}), 0, tiles.places);
}

void RequireFit(Value x, const Grouped& grouped) {
  const auto& [matrices, bias, choices] = grouped;
  Require(matrices.rank() == 3 && choices.rank() == 2 && (x.rank() == 2 || x.rank() == 3) &&
              Part(x.shape(), 0, x.rank() - 1) == Part(choices.shape(), 0, x.rank() - 1) &&
              x.dim(-1) == matrices.dim(2) && (!bias || bias.shape() == Part(matrices.shape(), 0, 2)),
          "its rows, matrices, indices and bias do not fit together");
}

Grouped GroupedOf(const Call& c, Value bias) {
  Require(c[1].rank() == 3, "its weights must be a stack of matrices");
  const Value matrices = Factor(c, c[1]);
  return {c.Flag("transB") ? matrices : MoveAxis(matrices, 2, 1), bias, Positions(c[2], c[1].dim(0))};
}

}  // namespace

Value MultiplyEach(Value x, const Grouped& grouped) {
  RequireFit(x, grouped);
  const int64_t height = TileHeight(grouped);
  return height == 0 ? ByChoices(x, grouped) : ByTiles(x, grouped, height);
}

Value MultiplyAndMix(Value x, const Grouped& grouped, Value shares) {
  RequireFit(x, grouped);
  Require(x.rank() == 3 && shares.shape() == grouped.choices.shape(), "it needs a share for each choice");
  shares = Unsqueeze(Widen(shares), 2);
  const auto mixed = [&](Value each) { return Squeeze(Sum(Widen(each) * shares, {1}), 1); };
  if (TileHeight(grouped) != 0) return Cast(mixed(MultiplyEach(x, grouped)), x.type());

  // With the shares taken first, the choices of a row are one long sum, and so one kernel.
  const Size choices = x.dim(1), terms = choices * x.dim(2), columns = grouped.matrices.dim(1);
  const Value rows = Reshape(Cast(Widen(x) * shares, x.type()), {x.dim(0), 1, terms});
  const Value sum = InParts({rows, grouped.choices}, choices * MatrixSize(grouped), [&](const Values& part) {
    const Value chosen = MoveAxis(Take(grouped.matrices, 0, part[1]), 3, 2);
    return Squeeze(MatMul(part[0], Reshape(chosen, {chosen.dim(0), terms, columns})), 1);
  });
  return Cast(grouped.bias ? sum + mixed(Take(grouped.bias, 0, grouped.choices)) : sum, x.type());
}

Value GroupedMatMul(const Call& c) { return MultiplyEach(Factor(c, c[0]), GroupedOf(c, c.Optional(3))); }

Value GroupedSum(const Call& c) { return MultiplyAndMix(Factor(c, c[0]), GroupedOf(c, c.Optional(4)), c[3]); }

}  // namespace tosavk::onnx::operators
