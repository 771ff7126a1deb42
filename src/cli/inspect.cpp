#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/dump.hpp"
#include "cli/model_flags.hpp"
#include "cli/outputs.hpp"
#include "model/fit.hpp"
#include "runtime/runtime.hpp"

namespace godwit::cli {
namespace {

struct InspectFlags {
  ModelFlags model;
  std::string prompt;
  std::vector<std::string> dumps{"PostFfn:x"};
  std::string output;
  bool force = false;
};

std::string tokenizer_name(const ModelSource& source, const ModelInfo& info,
                           const ModelFlags& flags) {
  try {
    return choose_tokenizer(source, info, flags.tokenizer)->name();
  } catch (const Error&) {
    if (!flags.tokenizer.empty()) throw;
    return "none found; needs --tokenizer";
  }
}

std::string describe_ranks(const ModelInfo::Ranks& ranks) {
  std::vector<std::string> parts;
  for (const auto& [name, rank] : {std::pair("shift", ranks.shift),
                                   {"w", ranks.decay},
                                   {"a", ranks.rate},
                                   {"v", ranks.value},
                                   {"g", ranks.gate}}) {
    if (rank > 0) parts.push_back(fmt::format("{} {}", name, rank));
  }
  return parts.empty() ? "none" : fmt::to_string(fmt::join(parts, ", "));
}

void show_sizes(const ModelSource& source, const Device& device, const ModelFlags& flags) {
  const Definition definition = define_model(
      source.checkpoint, {flags.precision, flags.quantisation, {}, flags.state_precision});
  const ModelInfo& info = definition.info;
  const MemoryNeed need =
      memory_need(definition.program, capacity_for(flags, device.info()), device);
  print_table({
      {"file", source.checkpoint.name()},
      {"container", source.container},
      {"version", architecture_of(info)},
      {"parameters", format_count(definition.parameters())},
      {"layers", fmt::to_string(info.layers)},
      {"width", fmt::to_string(info.width)},
      {"heads",
       info.heads() > 0 ? fmt::format("{} of size {}", info.heads(), info.head_size) : "none"},
      {"feed-forward", fmt::to_string(info.hidden)},
      {"low ranks", describe_ranks(info.ranks)},
      {"vocabulary", fmt::to_string(info.vocabulary)},
      {"tokenizer", tokenizer_name(source, info, flags)},
      {"template", choose_template(source, info, flags.chat_template, flags.speakers).reason},
      {"weights",
       fmt::format("{} as {}", format_bytes(need.weights), describe_weights(definition.program))},
      {"state", format_bytes(need.slots) + " for each sequence"},
      {"memory",
       fmt::format("{} for one sequence, all on {}, which has {} free", format_bytes(need.total()),
                   device.info().id, format_bytes(device.available_memory()))},
  });
}

void show_buffers(const ModelSource& source, std::shared_ptr<Device> device,
                  const InspectFlags& flags) {
  if (!flags.output.empty()) check_output(flags.output, source.files);
  if (!flags.force) check_replaceable(flags.output, Output::Buffers);
  const std::vector<TokenId> tokens =
      choose_tokenizer(source, define_model(source.checkpoint).info, flags.model.tokenizer)
          ->encode(flags.prompt);
  Dump dump;
  ModelFlags hooked = flags.model;
  for (const std::string& text : flags.dumps)
    hooked.hooks.push_back(dump.hook_for(*DumpRequest::parse(text)));
  const LoadedModel model = load(source.checkpoint, std::move(device), hooked);
  Runtime runtime(model, capacity_for(hooked, model.device->info()));
  for (Input input{{{0, {tokens.begin(), tokens.end()}, Outputs::Full}}, Scores::None};
       !input.exhausted();)
    runtime.infer(input);

  std::vector<std::vector<std::string>> rows{{"BUFFER", "SHAPE", "LEAST", "GREATEST", "RMS"}};
  std::vector<NamedTensor> tensors{
      {"tokens", TensorView::contiguous(DType::I32, {std::ssize(tokens)}, Bytes::own(tokens))}};
  for (const auto& [name, width, values] : dump.entries()) {
    const Shape shape{std::ssize(values) / width, width};
    const auto [least, greatest] = std::ranges::minmax(values);
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    rows.push_back(
        {name, to_string(shape), fmt::format("{:.5g}", least), fmt::format("{:.5g}", greatest),
         fmt::format("{:.5g}", std::sqrt(squares / static_cast<double>(values.size())))});
    tensors.push_back(
        {name, TensorView::contiguous(DType::F32, shape, {std::as_bytes(std::span(values))})});
  }
  if (!flags.output.empty()) write_safetensors(flags.output, tensors, mark_of(Output::Buffers));
  print_table(rows);
}

void inspect(const InspectFlags& flags) {
  std::shared_ptr<Device> device = choose_device(flags.model);
  const ModelSource source = open_source(flags.model);
  flags.prompt.empty() ? show_sizes(source, *device, flags.model)
                       : show_buffers(source, std::move(device), flags);
}

}  // namespace

void add_inspect(Command program) {
  Command command = program.subcommand(
      "inspect", "Show a model's sizes and memory needs, or its buffers for a prompt");
  InspectFlags& flags = command.runs(inspect);
  const Flag prompt = command.name("-p,--prompt", flags.prompt, "A text to run");
  const auto check_dump = [](const std::string& text) {
    if (!DumpRequest::parse(text)) refuse("a hook point of docs/hooks.md, as in PostFfn@3:x", text);
  };
  command
      .list("--dump", "POINT[@LAYER][:BUFFER]", flags.dumps, check_dump,
            "The buffers to show for it. Repeatable")
      .needs(prompt);
  command.name("-o,--output", flags.output, "A safetensors file to write them to").needs(prompt);
  add_force_flag(command, flags.force);
  add_model_flags(command, flags.model);
}

}  // namespace godwit::cli
