#include <algorithm>
#include <map>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "api/adapters.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/model_flags.hpp"
#include "engine/sizing.hpp"
#include "engine/speed.hpp"
#include "model/random_checkpoint.hpp"

namespace godwit::cli {
namespace {

struct BenchFlags {
  ModelFlags model;
  std::string shape = "0.1b";  ///< Used when no model is named.
  std::optional<double> density;
  std::optional<Encoding> gguf;
  std::vector<std::string> cells{"1x1", "8x1", "1x512"};
  double seconds = 2;
  std::optional<int> cuda_architecture;
  bool json = false;
};

/// The encoding of the layers in each type of file.
const std::map<std::string, Encoding>& gguf_types() {
  static const std::map<std::string, Encoding> types{{"q4_0", Encoding::Q4_0},
                                                     {"q4_k_m", Encoding::Q4_K},
                                                     {"q5_k_m", Encoding::Q5_K},
                                                     {"q6_k", Encoding::Q6_K},
                                                     {"q8_0", Encoding::Int8}};
  return types;
}

void bench(const BenchFlags& flags) {
  std::vector<Cell> cells;
  cells.reserve(flags.cells.size());
  for (const std::string& text : flags.cells) cells.push_back(*Cell::parse(text));

  std::shared_ptr<Device> device = choose_device(flags.model);
  if (flags.cuda_architecture)
    device = open_as_architecture(device->info(), *flags.cuda_architecture);
  const bool random = flags.model.name.empty();
  ModelShape shape = *std::ranges::find(released_shapes(), flags.shape, &ModelShape::name);
  shape.density = flags.density.value_or(shape.density);
  shape.gguf = flags.gguf;
  const Checkpoint checkpoint =
      random ? adapt(random_checkpoint(shape, thread_count(flags.model)),
                     {flags.model.loras, flags.model.state}, thread_count(flags.model), note)
             : open_source(flags.model).checkpoint;
  const LoadedModel model = load(checkpoint, std::move(device), flags.model,
                                 std::ranges::max(cells, {}, &Cell::batch).batch);
  const DeviceInfo& info = model.device->info();
  const EngineOptions uncached{.max_batch = 1, .device_cache_bytes = 0, .host_cache_bytes = 0};
  const StepBudget budget = size_engine(model, uncached, flags.model.token_chunk_size).budget;
  const int chunk_size = budget.prefill;
  const std::optional<Precision> state = flags.model.state_precision;
  const std::uint64_t state_bytes = model.device->slot_footprint(model.definition.program);

  nlohmann::ordered_json report{
      {"model", checkpoint.name()},
      {"parameters", model.definition.parameters()},
      {"device", {{"id", info.id}, {"name", info.name}, {"features", info.features}}},
      {"precision", name_of(flags.model.precision)},
      {"weights", describe_weights(model.definition.program)},
      {"gpu_layers",
       info.kind == DeviceKind::Cpu ? 0 : model.definition.info.layers - model.host_layers},
      {"state_precision", state ? name_of(*state) : "default"},
      {"state_bytes", state_bytes},
      {"token_chunk_size", chunk_size},
  };
  if (random) report["density"] = shape.density;
  note(fmt::format("Chunks of {} tokens; states of {}{}", chunk_size, format_bytes(state_bytes),
                   random ? fmt::format("; feed-forward density {}", shape.density) : ""));

  if (!flags.json) print(fmt::format("{:<12}{:>12}\n", "cell", "tokens/s"));
  for (const Cell& cell : cells) {
    const CellSpeed speed = measure_speed(model, cell, budget, flags.seconds);
    report["cells"].push_back({{"cell", cell.name()},
                               {"tokens_per_second", speed.tokens_per_second()},
                               {"tokens", speed.tokens},
                               {"seconds", speed.seconds}});
    if (!flags.json)
      print(fmt::format("{:<12}{:>12.1f}\n", cell.name(), speed.tokens_per_second()));
  }
  if (flags.json)
    print(report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
}

}  // namespace

void add_bench(Command program) {
  Command command = program.subcommand("bench", "Measure speed, on a model or on random weights");
  BenchFlags& flags = command.runs(bench);
  const Flag shape = add_shape_flag(command, flags.shape);
  const Flag density = command.number(
      "--density", flags.density,
      "The share of their feed-forward units that fire; by default, a trained model's", 0.001,
      0.999);
  const auto set_gguf = [&flags](const std::string& text) { flags.gguf = gguf_types().at(text); };
  std::vector<std::string> names;
  for (const auto& [name, encoding] : gguf_types()) names.push_back(name);
  const Flag gguf =
      command.choice("--gguf-type", names, set_gguf, "Hold them as a GGUF file of this type does");
  const auto check_cell = [](const std::string& text) {
    if (!Cell::parse(text)) refuse("BATCHxTOKENS, such as 8x1", text);
  };
  command.list("--cells", "BATCHxTOKENS", flags.cells, check_cell, "What to measure");
  command.number("--seconds", flags.seconds, "The least time to measure each cell for", 0, 3600);
  const auto set_architecture = [&flags](const std::string& text) {
    flags.cuda_architecture = std::stoi(text);
  };
  command.choice("--cuda-arch", {"75", "80", "90", "120"}, set_architecture,
                 "Use only the CUDA kernels that such a card runs; 80 for RTX 30 and 40");
  command.toggle("--json", flags.json, "Print JSON");
  add_model_flags(command, flags.model).excludes(shape).excludes(density).excludes(gguf);
}

}  // namespace godwit::cli
