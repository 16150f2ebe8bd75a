// The command line's grammar and help.
#include <CLI/CLI.hpp>
#include <atomic>
#include <charconv>

#include "base/os/process.h"
#include "cli/commands.h"
#include "tosavk/session.h"

namespace tosavk::cli {
namespace {

constexpr char kOverview[] = R"(Examples:
  tosavk devices
  tosavk inspect model.tosa --plan
  tosavk run model.tosa -i image.npy -o results
  tosavk run model.onnx -i inputs.npz --dtype float16
  tosavk bench model.tosa --profile
  tosavk tune model.tosa
  tosavk report

Exit status:
  0  done
  1  results differ from --expect, or a check of report failed
  2  a wrong call or input file
  3  not a valid model
  4  valid, but unsupported or over a limit
  5  no device, or it failed)";

// CLI::Range would let NaN through.
CLI::Validator Amount() {
  return {[](const std::string& text) {
            double value = 0;
            const bool fits = CLI::detail::lexical_cast(text, value) && value >= 0 && value <= 1e9;
            return fits ? "" : Format("{} is not a number from 0 to 1e9", Quote(text));
          },
          ""};
}

// An empty path, as from an unset shell variable, would otherwise mean that nothing is written.
CLI::Validator Destination() {
  return {[](const std::string& text) { return std::string(text.empty() ? "the path is empty" : ""); }, ""};
}

CLI::App& AddCommand(CLI::App& app, Options& options, const char* name, const char* summary,
                     const char* examples) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.footer(std::string("Examples:\n") + examples);
  command.add_flag("--json", options.json, "Print JSON");
  command.option_defaults()->group("Device");
  command.add_option("--device", options.backend.device,
                     "auto, gpu, software, virtio, an index or part of a name");
  command
      .add_option(
          "--without", options.backend.without,
          "Leave these unused: fusion, matrix, subgroups, narrow-types, int64, addresses, fitted-costs, all")
      ->type_name("LIST");
  command.option_defaults()->group("OPTIONS");
  command.add_option("--target", options.target, "Such as TOSA-1.0+INT+FP+bf16; inferred by default");
  return command;
}

void ParseLimit(const std::string& argument, ProgramLimits& limits) {
  const size_t split = argument.find('=');
  const std::string_view digits = std::string_view(argument).substr(split + 1);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (split == std::string::npos || error != std::errc() || end != digits.end() || value == 0)
    throw CLI::ValidationError(Format("{} is not like max_operators=50000", Quote(argument)));
  if (const Result<> set = SetLimit(limits, argument.substr(0, split), value); !set)
    throw CLI::ValidationError(set.error().message);
}

void AddModel(CLI::App& command, Options& options, const char* help = "A .tosa or .onnx file") {
  command.add_option("MODEL", options.model, help)->required();
  command.add_option("--limit", "Change a limit on the model, which a refusal names")
      ->type_name("NAME=N")
      ->take_all()
      ->each([&](const std::string& argument) { ParseLimit(argument, options.backend.program_limits); });
  command.option_defaults()->group("ONNX");
  command.add_option("--shape", options.shapes, "Fix the shape of an input, or the size of a named axis")
      ->type_name("NAME=1x128")
      ->allow_extra_args(false);
  command.add_option("--dtype", options.dtype, "Convert FP32 to this")
      ->check(CLI::IsMember({"float32", "float16", "bfloat16"}));
  command.option_defaults()->group("OPTIONS");
}

void AddInputs(CLI::App& command, Options& options) {
  AddModel(command, options, "A .tosa or .onnx file, or the desc.json of one of Arm's test cases");
  command
      .add_option("-i,--input", options.inputs, "An .npy, .npz or desc.json file; by name or in graph order")
      ->type_name("[NAME=]FILE");
  command.add_option("--cache", options.backend.cache_folder, "Keep compiled kernels and tuned choices here")
      ->type_name("DIR")
      ->group("Device");
}

void AddRunOptions(CLI::App& command, Options& options) {
  AddInputs(command, options);
  command.add_option("--seed", options.seed, "Make random operators repeat their numbers");
  command.add_option("-o,--output", options.output_folder, "Write output_0.npy and so on here")
      ->type_name("DIR")
      ->check(Destination());
  command.add_option("--expect", options.expected, "Compare the outputs with these .npy or .npz files")
      ->type_name("[NAME=]FILE");
  command.add_option("--rtol", options.rtol, "Relative tolerance; by default it follows the output's type")
      ->check(Amount());
  command.add_option("--atol", options.atol, "Absolute tolerance; by default rtol times a typical value")
      ->check(Amount());
  command.add_option("--timeout", options.timeout_seconds, "Give up on a run after this long; 0 for never")
      ->type_name("SECONDS")
      ->check(Amount());
  command.option_defaults()->group("Device");
  command.add_flag_callback(
      "--no-cache", [&] { options.backend.cache_folder.clear(); },
      "Use no compiled kernels or tuned choices");
  command.add_flag("--validate", options.backend.validation, "Fail on any report of Vulkan validation");
  command.add_flag("--poison", options.backend.poison, "Fill unwritten memory with NaNs, and guard tensors");
  command.option_defaults()->group("OPTIONS");
}

Outcome<> Main(const std::vector<std::string>& arguments) {
  Options options{.backend = OptionsFromEnvironment()};
  std::atomic<uint64_t> reports = 0;
  options.backend.on_validation_message = [&](std::string_view message) {
    Tell("validation", message);
    ++reports;
  };

  CLI::App app("Runs TOSA and ONNX models on any GPU with a Vulkan driver.", "tosavk");
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(kOverview);
  app.set_version_flag("--version", "tosavk " TOSAVK_VERSION);
  app.require_subcommand(0, 1);

  CLI::App& devices = AddCommand(app, options, "devices", "List the devices", "  tosavk devices --json");

  CLI::App& inspect = AddCommand(app, options, "inspect", "Show a model's inputs, outputs and operators",
                                 "  tosavk inspect model.tosa --plan\n"
                                 "  tosavk inspect model.onnx --plan --shape input_ids=2x40\n"
                                 "  tosavk inspect model.tosa --dot | dot -Tsvg -o model.svg");
  AddModel(inspect, options);
  inspect.add_flag("--plan", options.plan, "Also show how it would run on the device");
  inspect.add_flag("--fixed", options.fixed, "Plan for --shape alone, and not for its class of shapes")
      ->group("ONNX");
  inspect.add_flag("--dot", options.dot, "Print the graph of fused kernels, for Graphviz")
      ->excludes("--json");
  inspect.add_option("--dump", options.dump_folder, "Write the IR and each kernel's GLSL here")
      ->type_name("DIR")
      ->check(Destination());

  CLI::App& check = AddCommand(app, options, "check", "Give every reason why a model would not load",
                               "  tosavk check model.tosa --target TOSA-1.0+INT --without all");
  AddModel(check, options);
  check.add_option("-i,--input", options.inputs, "An .npy or .npz file to run on, if shapes depend on data")
      ->type_name("[NAME=]FILE");

  CLI::App& convert = *app.add_subcommand("convert", "Write an ONNX model as a TOSA file");
  convert.footer("Examples:\n  tosavk convert model.onnx model.tosa --shape input_ids=1x128 --dtype float16");
  AddModel(convert, options, "An .onnx file, or with --split or --weights a .tosa file too");
  convert.add_option("OUT", options.destination, "The .tosa file to write")->required()->check(Destination());
  convert.add_flag("--split", options.split, "Write the large constants to OUT.safetensors");
  convert.add_option("--weights", options.weights, "Quantize the large weights, in blocks")
      ->check(CLI::IsMember({"int8", "int4"}));

  CLI::App& run = AddCommand(app, options, "run", "Run a model once",
                             "  tosavk run model.tosa -i image.npy -o results\n"
                             "  tosavk run model.tosa -i ids=ids.npy -i mask=mask.npy --expect logits.npy\n"
                             "  tosavk run model.tosa -i inputs.npz\n"
                             "  tosavk run case/desc.json -o results");
  AddRunOptions(run, options);

  CLI::App& bench = AddCommand(app, options, "bench", "Time a model, on random inputs unless given",
                               "  tosavk bench model.tosa --json\n"
                               "  tosavk bench model.onnx --shape input_ids=1:8x4:256\n"
                               "  tosavk bench model.tosa --profile --trace timeline.json");
  AddRunOptions(bench, options);
  bench.add_option("--time", options.seconds, "Measure for this long (1)")
      ->type_name("SECONDS")
      ->check(Amount());
  bench.add_option("-n,--iterations", options.iterations, "Measure this many runs instead")
      ->check(CLI::Range(1U, 100'000'000U).description(""))
      ->excludes("--time");
  bench.add_option("--warmup", options.warmup_seconds, "Run for this long first (0.3)")
      ->type_name("SECONDS")
      ->check(Amount());
  bench.add_flag("--profile", options.profile, "Also give the GPU time of each kernel");
  bench.add_option("--trace", options.trace_file, "Write a timeline that Perfetto opens")
      ->type_name("FILE")
      ->check(Destination());

  CLI::App& tune = AddCommand(app, options, "tune", "Find faster kernels for a model on this device",
                              "  tosavk tune model.tosa\n"
                              "  tosavk tune model.onnx -i inputs.npz --dtype float16 --time 120");
  AddInputs(tune, options);
  tune.add_flag("--fixed", options.fixed, "Tune for these shapes alone, and not for their class")
      ->group("ONNX");
  tune.add_option("--time", options.tuning_seconds,
                  Format("Take at most about this long ({})", options.tuning_seconds))
      ->type_name("SECONDS")
      ->check(Amount());

  CLI::App& report =
      AddCommand(app, options, "report", "Check and time the device, for a file to attach to an issue",
                 "  tosavk report\n"
                 "  tosavk report --device radeon --only attention -o attention.txt");
  for (const char* unused : {"--json", "--target"}) report.remove_option(report.get_option(unused));
  report.add_option("-o,--output", options.report_file, Format("Write it here ({})", options.report_file))
      ->type_name("FILE")
      ->check(Destination());
  report.add_option("--only", options.only, "Run only the cases that have this in their names");
  report.add_option("--time", options.seconds, "Warm up, and then time, each case for this long (0.2)")
      ->type_name("SECONDS")
      ->check(Amount());

  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend() - 1));  // It takes them backwards.
  } catch (const CLI::Success& help) {
    app.exit(help);
    return {};
  } catch (const CLI::RequiredError& error) {
    if (convert) return WrongCall("{} (see --help)", error.what());
    // Those two take any number of files, and so would take the model too.
    return WrongCall("MODEL is missing; it goes before any -i or --expect (see --help)");
  } catch (const CLI::ParseError& error) {
    return WrongCall("{} (see --help)", error.what());
  }

  if (app.get_subcommands().empty()) {
    return WrongCall(
        "give a command: devices, inspect, check, convert, run, bench, tune or report (see --help)");
  }
  options.fixed |= run || bench;
  if (devices) TRY(DevicesCommand(options));
  if (inspect) TRY(InspectCommand(options));
  if (check) TRY(CheckCommand(options));
  if (convert) TRY(ConvertCommand(options));
  if (run) TRY(RunCommand(options));
  if (bench) TRY(BenchCommand(options));
  if (tune) TRY(TuneCommand(options));
  if (report) TRY(ReportCommand(options));
  if (reports != 0) {
    return std::unexpected(Failure(Exit::kNoDevice, Format("validation made {} reports", reports.load())));
  }
  if (std::fflush(stdout) != 0) return WrongCall("cannot write to standard output");
  return {};
}

}  // namespace
}  // namespace tosavk::cli

int main(int argc, char** argv) {
  using tosavk::cli::Exit;
  try {
    const auto outcome = tosavk::cli::Main(tosavk::os::StartProgram(argc, argv));
    if (outcome) return static_cast<int>(Exit::kDone);
    std::fflush(stdout);
    tosavk::cli::Tell("error", outcome.error().message);
    return static_cast<int>(outcome.error().status);
  } catch (const std::bad_alloc&) {
    tosavk::cli::Tell("error", "out of host memory");
    return static_cast<int>(Exit::kUnsupported);
  } catch (const std::system_error& error) {
    tosavk::cli::Tell("error", error.what());
    return static_cast<int>(Exit::kWrongCall);
  }
}
