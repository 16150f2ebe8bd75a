#include "tests/kernels/reference.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <stdexcept>

#include "tosa/elements.h"
#include "tosa/operators.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using Numbers = std::vector<double>;
using Index = std::vector<int64_t>;

struct Tensor {
  DType type;
  Index shape;
  Numbers numbers;

  // An axis of one element is broadcast.
  size_t Offset(std::span<const int64_t> at) const {
    size_t offset = 0;
    for (size_t i = 0; i < shape.size(); ++i) offset = offset * shape[i] + (shape[i] == 1 ? 0 : at[i]);
    return offset;
  }
  bool Has(std::span<const int64_t> at) const {
    return std::ranges::equal(at, shape, [](int64_t i, int64_t size) { return i >= 0 && i < size; });
  }
  double operator()(std::span<const int64_t> at) const { return numbers.at(Offset(at)); }
  double operator()(std::initializer_list<int64_t> at) const { return (*this)(std::span(at)); }
  int64_t Integer(size_t i) const { return static_cast<int64_t>(numbers.at(i)); }
};

void ForEach(const Index& shape, const auto& visit) {
  for (Index at(shape.size());;) {
    visit(at);
    size_t axis = shape.size();
    while (axis > 0 && ++at[axis - 1] == shape[axis - 1]) at[--axis] = 0;
    if (axis == 0) return;
  }
}

// One operator with its operands. Each method gives the element of the output at an index.
class Call {
 public:
  Call(const tosa::Operator& op, const std::vector<Tensor>& values)
      : op_(op), a_(op.attributes), values_(values), x_(In(0)), type_(values[op.outputs[0]].type) {}

  double At(const Index& at, size_t output) const {
    switch (tosa::Info(op_.op).kind) {
      case tosa::Kind::kReduction: return Reduce(at);
      case tosa::Kind::kFourier: return output == 0 ? Fourier(at).real() : Fourier(at).imag();
      case tosa::Kind::kLayout: return Move(at);
      default: break;
    }
    switch (op_.op) {
      case Op::kMatMul: return MatMul(at);
      case Op::kConv2d:
      case Op::kConv3d:
      case Op::kDepthwiseConv2d:
      case Op::kTransposeConv2d: return Convolve(at);
      case Op::kAvgPool2d:
      case Op::kMaxPool2d: return Pool(at);
      case Op::kResize: return Resize(at);
      case Op::kGather: return x_({at[0], Row(at[0], at[1]), at[2]});
      case Op::kScatter: return Scatter(at);
      default: return Pointwise(at);
    }
  }

 private:
  const Tensor& In(size_t i) const { return values_[op_.inputs[i]]; }
  double Scalar(size_t i) const { return In(i).numbers[0]; }
  int64_t Row(int64_t batch, int64_t i) const { return static_cast<int64_t>(In(1)({batch, i})); }

  double Pointwise(const Index& at) const {
    const double x = x_(at);
    const auto y = [&] { return In(1)(at); };
    switch (op_.op) {
      case Op::kIdentity: return x;
      case Op::kAbs: return std::abs(x);
      case Op::kAdd: return x + y();
      case Op::kSub: return x - y();
      case Op::kMul: return x * y();
      case Op::kIntDiv: return std::trunc(x / y());
      case Op::kMaximum: return std::max(x, y());
      case Op::kMinimum: return std::min(x, y());
      case Op::kGreater: return x > y();
      case Op::kGreaterEqual: return x >= y();
      case Op::kEqual: return x == y();
      case Op::kSelect: return x != 0 ? y() : In(2)(at);
      case Op::kExp: return std::exp(x);
      case Op::kErf: return std::erf(x);
      case Op::kTanh: return std::tanh(x);
      case Op::kSigmoid: return 1 / (1 + std::exp(-x));
      case Op::kReciprocal: return 1 / x;
      case Op::kRsqrt: return 1 / std::sqrt(x);
      case Op::kClamp:
        return std::clamp(x, tosa::Decode(type_, a_.min_bits), tosa::Decode(type_, a_.max_bits));
      case Op::kCast: return tosa::Decode(type_, tosa::Encode(type_, x));
      case Op::kTable: return In(1).numbers.at(static_cast<size_t>(x + 128));
      case Op::kRescale: return Rescale(x, a_.per_channel ? at.back() : 0);
      default: throw std::logic_error("there is no reference for " + std::string(tosa::Info(op_.op).name));
    }
  }

  double Rescale(double x, size_t channel) const {
    const int64_t shift = In(2).Integer(channel), most = (int64_t{1} << (StorageBits(type_) - 1)) - 1;
    const int64_t scaled = static_cast<int64_t>(x - Scalar(3)) * In(1).Integer(channel);
    return static_cast<double>(
        std::clamp(((scaled + (int64_t{1} << (shift - 1))) >> shift) + In(4).Integer(0), -most - 1, most));
  }

  double Reduce(Index at) const {
    if (op_.op == Op::kArgMax) at.insert(at.begin() + a_.axis, 0);
    double sum = 0, product = 1, most = -INFINITY, least = INFINITY, first = 0;
    for (int64_t& i = at[a_.axis]; i < x_.shape[a_.axis]; ++i) {
      const double x = x_(at);
      if (x > most) std::tie(most, first) = std::pair(x, static_cast<double>(i));
      least = std::min(least, x);
      sum += x;
      product *= x;
    }
    switch (op_.op) {
      case Op::kArgMax: return first;
      case Op::kReduceSum: return sum;
      case Op::kReduceProduct: return product;
      case Op::kReduceAny:
      case Op::kReduceMax: return most;
      default: return least;
    }
  }

  double Move(const Index& at) const {
    if (op_.op == Op::kReshape) return x_.numbers.at(values_[op_.outputs[0]].Offset(at));
    Index from = at;
    if (op_.op == Op::kConcat) {
      size_t i = 0;
      while (!In(i).Has(from)) from[a_.axis] -= In(i++).shape[a_.axis];
      return In(i)(from);
    }
    if (op_.op == Op::kReverse) from[a_.axis] = x_.shape[a_.axis] - 1 - at[a_.axis];
    for (size_t i = 0; i < at.size(); ++i) {
      if (op_.op == Op::kTranspose) from[a_.perms[i]] = at[i];
      if (op_.op == Op::kSlice) from[i] += In(1).Integer(i);
      if (op_.op == Op::kPad) from[i] -= In(1).Integer(2 * i);
      if (op_.op == Op::kTile) from[i] %= x_.shape[i];
    }
    return x_.Has(from) ? x_(from) : Scalar(2);
  }

  double Scatter(const Index& at) const {
    for (int64_t i = 0; i < In(1).shape[1]; ++i) {
      if (Row(at[0], i) == at[1]) return In(2)({at[0], i, at[2]});
    }
    return x_(at);
  }

  double MatMul(const Index& at) const {
    const double *row = &x_.numbers[x_.Offset(Index{at[0], at[1], 0})],
                 *column = &In(1).numbers[In(1).Offset(Index{at[0], 0, at[2]})];
    const double row_zero = Scalar(2), column_zero = Scalar(3);
    double sum = 0;
    for (int64_t i = 0, step = In(1).shape[2]; i < x_.shape[2]; ++i)
      sum += (row[i] - row_zero) * (column[i * step] - column_zero);
    return sum;
  }

  // Visits each tap of the window of `at` that lies in the input: its number, and the offset of its channels.
  void ForEachTap(const Index& at, const Index& kernel, const auto& visit) const {
    Index from = at;
    from.back() = 0;
    int64_t number = 0;
    ForEach(kernel, [&](const Index& tap) {
      for (size_t i = 0; i < tap.size(); ++i) {
        const int64_t back = at[i + 1] - a_.pad[2 * i] - tap[i];
        from[i + 1] = op_.op != Op::kTransposeConv2d
                          ? at[i + 1] * a_.stride[i] - a_.pad[2 * i] + tap[i] * a_.dilation[i]
                      : back % a_.stride[i] == 0 ? back / a_.stride[i]
                                                 : -1;
      }
      if (x_.Has(from)) visit(number, x_.Offset(from));
      ++number;
    });
  }

  double Convolve(const Index& at) const {
    const Tensor& weight = In(1);
    const bool is_depthwise = op_.op == Op::kDepthwiseConv2d;
    const auto first = weight.shape.begin() + (is_depthwise ? 0 : 1);
    const int64_t channel = at.back(), channels = x_.shape.back();
    const double x_zero = Scalar(3), weight_zero = Scalar(4);
    double sum = In(2)({channel});
    ForEachTap(at, {first, first + std::ssize(at) - 2}, [&](int64_t tap, size_t pixel) {
      const auto add = [&](int64_t i, int64_t w) {
        sum += (x_.numbers[pixel + i] - x_zero) * (weight.numbers[w] - weight_zero);
      };
      if (is_depthwise) return add(channel / weight.shape[3], tap * channels * weight.shape[3] + channel);
      const int64_t start = channel * std::ssize(weight.numbers) / weight.shape[0] + tap * channels;
      for (int64_t i = 0; i < channels; ++i) add(i, start + i);
    });
    return sum;
  }

  // An average is of floats.
  double Pool(const Index& at) const {
    double sum = 0, count = 0, most = -INFINITY;
    ForEachTap(at, {a_.kernel.begin(), a_.kernel.end()}, [&](int64_t, size_t pixel) {
      sum += x_.numbers[pixel + at.back()];
      most = std::max(most, x_.numbers[pixel + at.back()]);
      ++count;
    });
    return op_.op == Op::kMaxPool2d ? most : sum / count;
  }

  // Bilinear is of floats.
  double Resize(const Index& at) const {
    double sum = 0;
    ForEach({2, 2}, [&](const Index& corner) {
      Index from = at;
      double weight = 1;
      for (size_t i = 0; i < 2; ++i) {
        const double position = static_cast<double>(at[i + 1] * In(1).Integer(2 * i + 1) + In(2).Integer(i)) /
                                In(1).numbers[2 * i];
        double fraction = position - std::floor(position);
        if (a_.resize_mode == tosa::ResizeMode::kNearest) fraction = fraction >= 0.5;
        weight *= corner[i] == 0 ? 1 - fraction : fraction;
        from[i + 1] =
            std::clamp<int64_t>(std::lround(std::floor(position)) + corner[i], 0, x_.shape[i + 1] - 1);
      }
      sum += weight * x_(from);
    });
    return sum;
  }

  // Forwards.
  std::complex<double> Fourier(const Index& at) const {
    std::complex<double> sum;
    ForEach({x_.shape[1], x_.shape[2]}, [&](const Index& i) {
      const Index from = {at[0], i[0], i[1]};
      const auto turns = [&](size_t axis) {
        return static_cast<double>(from[axis] * at[axis]) / static_cast<double>(x_.shape[axis]);
      };
      sum += std::complex(x_(from), op_.op == Op::kFft2d ? In(1)(from) : 0) *
             std::polar(1.0, -2 * std::numbers::pi * (turns(1) + turns(2)));
    });
    return sum;
  }

  const tosa::Operator& op_;
  const tosa::Attributes& a_;
  const std::vector<Tensor>& values_;
  const Tensor& x_;
  DType type_;
};

class Interpreter {
 public:
  explicit Interpreter(const tosa::Graph& graph) : graph_(graph) {
    const auto unpack = [](const auto& tensor, std::span<const std::byte> data) {
      const size_t count = tosa::Count(tensor.shape).Pin();
      return data.empty() ? Numbers(count) : tosa::Unpack(tensor.type, data, count);
    };
    for (const tosa::Value& value : graph.values)
      values_.push_back({value.type, Pin(value.shape), unpack(value, value.data)});
    for (const tosa::Variable& variable : graph.variables)
      variables_.push_back(unpack(variable, variable.initial));
  }

  std::vector<Numbers> Run(tosa::BlockId id, std::vector<Numbers> inputs) {
    const tosa::Block& block = graph_.blocks[id];
    Set(block.inputs, std::move(inputs));
    for (const tosa::Operator& op : block.operators) Set(op.outputs, Apply(op));
    return Get(block.outputs);
  }

 private:
  std::vector<Numbers> Get(std::span<const tosa::ValueId> ids) const {
    std::vector<Numbers> all;
    for (const tosa::ValueId id : ids) all.push_back(values_[id].numbers);
    return all;
  }

  void Set(std::span<const tosa::ValueId> ids, std::vector<Numbers> all) {
    for (size_t i = 0; i < ids.size(); ++i) values_[ids[i]].numbers = std::move(all.at(i));
  }

  std::vector<Numbers> Apply(const tosa::Operator& op) {
    const tosa::Attributes& a = op.attributes;
    std::vector<Numbers> results;
    if (op.op == Op::kCondIf) {
      results = Run(values_[op.inputs[0]].numbers[0] != 0 ? a.then_block : a.else_block,
                    Get(std::span(op.inputs).subspan(1)));
    } else if (op.op == Op::kWhileLoop) {
      for (results = Get(op.inputs); Run(a.cond_block, results)[0][0] != 0;)
        results = Run(a.body_block, results);
    } else if (op.op == Op::kVariableRead) {
      results = {variables_[a.variable]};
    } else if (op.op == Op::kVariableWrite) {
      variables_[a.variable] = values_[op.inputs[0]].numbers;
    } else {
      const Call call(op, values_);
      results.resize(op.outputs.size());
      for (size_t i = 0; i < results.size(); ++i)
        ForEach(values_[op.outputs[i]].shape, [&](const Index& at) { results[i].push_back(call.At(at, i)); });
    }
    return results;
  }

  const tosa::Graph& graph_;
  std::vector<Tensor> values_;
  std::vector<Numbers> variables_;
};

}  // namespace

std::vector<Numbers> Interpret(const tosa::Graph& graph, const std::vector<Numbers>& inputs) {
  return Interpreter(graph).Run(0, inputs);
}

}  // namespace tosavk::compiler
