#include "tosa/check.h"

#include <algorithm>

#include "tosa/elements.h"
#include "tosa/verifier.h"

namespace tosavk::tosa {

void Findings::Add(ErrorCode code, std::string message) {
  std::vector<Error>& errors = code == ErrorCode::kInvalidArgument ? invalid : refused;
  if (errors.size() < kMaxErrors) errors.push_back({code, std::move(message)});
}

std::optional<std::string> Findings::Need(Features features) {
  // Said once, or one missing extension would crowd out every other reason.
  const Features missing = features & ~target.features & ~least.features;
  least.features |= features;
  if (missing == 0) return std::nullopt;
  return Format("needs {}, which the target does not declare", FeatureNames(missing));
}

std::optional<std::string> Findings::Limit(const Size& value, LevelLimit limit) {
  if (value.Most() > limit.at_8k) least.level = Level::kNone;
  const bool is_8k = target.level == Level::k8K;
  const int64_t most = is_8k ? limit.at_8k : limit.none;
  if (value <= most) return std::nullopt;
  return Format("is {}, over the {} that {} allows", value, most, is_8k ? "level 8K" : "TOSA");
}

std::string Describe(const Value& value) {
  return Format("{} ({} {})", Quote(value.name), Name(value.type), ShapeText(value.shape));
}

std::optional<Shape> OpCheck::Run() {
  const bool is_list = op_.op == Op::kConcat;
  if (is_list ? op_.inputs.empty() : inputs() != info_.inputs.size()) {
    return Invalid("takes {}{} input(s), not {}", is_list ? "at least " : "", info_.inputs.size(), inputs());
  }
  if (op_.outputs.size() != info_.outputs) {
    return Invalid("gives {} output(s), not {}", info_.outputs, op_.outputs.size());
  }
  const bool typed = CheckTypes();
  if (!CheckRanks()) return std::nullopt;
  if (typed) CheckParameters();
  return info_.rule != nullptr ? info_.rule(*this) : std::nullopt;
}

const Operand& OpCheck::OperandAt(size_t index) const {
  return info_.inputs[std::min(index, info_.inputs.size() - 1)];
}

std::string OpCheck::Input(size_t index) const {
  return Format("{} {}", info_.inputs.empty() ? "input" : OperandAt(index).name, Describe(In(index)));
}

bool OpCheck::CheckRanks() {
  bool ok = true;
  for (size_t i = 0; i < inputs(); ++i) {
    const Operand& operand = OperandAt(i);
    if (operand.role >= Role::kScalar && Dims(i) != Shape{1}) {
      Invalid("{} must have shape [1]", Input(i));
    } else if (operand.rank >= 0 && std::ssize(Dims(i)) != operand.rank) {
      Invalid("{} must have rank {}", Input(i), operand.rank);
    } else if (operand.rank == Operand::kNotScalar && Dims(i).empty()) {
      Invalid("{} must have a rank of at least 1", Input(i));
    } else {
      continue;
    }
    ok = false;
  }
  return ok;
}

// Narrows the rows operand by operand, so that the message can blame the first that fits none.
bool OpCheck::CheckTypes() {
  std::vector<TypeRow> rows(info_.rows.begin(), info_.rows.end());
  const auto narrow = [&](DType actual, auto column, auto subject) {
    const auto fits = [&](const TypeRow& row) { return column(row) == actual; };
    if (std::ranges::any_of(rows, fits)) {
      std::erase_if(rows, [&](const TypeRow& row) { return !fits(row); });
      return true;
    }
    std::string allowed;
    for (uint32_t seen = 0; const TypeRow& row : rows) {
      const uint32_t bit = 1u << static_cast<uint32_t>(column(row));
      if ((seen & bit) == 0) allowed.append(seen != 0 ? " or " : "").append(Name(column(row)));
      seen |= bit;
    }
    Invalid("{} must have type {}", subject(), allowed);
    return false;
  };
  for (size_t i = 0; i < inputs(); ++i) {
    const auto column = [&](const TypeRow& row) { return TypeOf(OperandAt(i).slot, row, attributes); };
    if (!narrow(In(i).type, column, [&] { return Input(i); })) return false;
  }
  for (const ValueId id : op_.outputs) {
    const Value& output = graph_.values[id];
    const auto column = [](const TypeRow& row) { return row.out; };
    if (!narrow(output.type, column, [&] { return "output " + Describe(output); })) return false;
  }
  if (rows[0].acc != DType::kUnknown) {
    const auto column = [](const TypeRow& row) { return row.acc; };
    const auto subject = [&] {
      return Format("the accumulator ({}) of {}", Name(attributes.acc_type), Input(0));
    };
    if (!narrow(attributes.acc_type, column, subject)) return false;
  }
  if (const auto lack = findings_.Need(rows[0].needs)) {
    Invalid("{} {}", inputs() > 0 ? Input(0) : Describe(Out()), *lack);
  }
  return true;
}

void OpCheck::CheckParameters() {
  for (size_t i = 0; i < inputs(); ++i) {
    const Role role = OperandAt(i).role;
    if (role == Role::kData) continue;
    if (!In(i).IsConstant()) Need(kExtDynamic, Input(i) + " is not constant, and so");
    if (role == Role::kZeroPoint && In(i).type != DType::kInt8 && Scalar(i).value_or(0) != 0) {
      Invalid("{} is {}, but only int8 has a zero point other than 0", Input(i), *Scalar(i));
    }
  }
}

std::optional<Shape> OpCheck::Sizes(size_t index, size_t count) {
  const Value& value = In(index);
  if (value.type != DType::kShape) return std::nullopt;  // CheckTypes has reported the operator.
  if (value.shape[0] != count) {
    return Invalid("{} must have {} element(s)", Input(index), count);
  }
  if (!value.IsConstant()) {
    Report(ErrorCode::kUnsupported, Input(index) + " is not constant, and shapes must be known at load");
    return std::nullopt;
  }
  Shape sizes = ShapeValues(value);
  for (const Size& size : sizes) {
    if (size < INT32_MIN || size > INT32_MAX)
      return Invalid("{} holds {}, which is out of range", Input(index), size);
  }
  return sizes;
}

std::optional<double> OpCheck::Scalar(size_t index) const {
  const Value& value = In(index);
  if (!value.IsConstant()) return std::nullopt;
  if (value.data.empty()) return value.is_iota ? 0 : value.symbolic[0].Pin();
  return Decode(value.type, ElementBits(value.type, value.data, 0));
}

void OpCheck::Report(ErrorCode code, const std::string& cause) {
  std::string subject(info_.name);
  if (!op_.outputs.empty()) subject += " " + Quote(Out().name);
  if (!op_.location.empty()) subject += " at " + Quote(op_.location);
  findings_.Add(code, subject + ": " + cause);
}

void OpCheck::Need(Features features, std::string_view what) {
  if (const auto lack = findings_.Need(features)) Invalid("{} {}", what, *lack);
}

void OpCheck::Limit(const Size& value, LevelLimit limit, std::string_view what) {
  if (const auto excess = findings_.Limit(value, limit))
    Report(ErrorCode::kUnsupported, Format("{} {}", what, *excess));
}

bool rules::CheckAxis(OpCheck& check) {
  const int32_t axis = check.attributes.axis;
  if (axis >= 0 && axis < std::ssize(check.Dims(0))) return true;
  check.Invalid("axis {} is not an axis of {}", axis, check.Input(0));
  return false;
}

}  // namespace tosavk::tosa
