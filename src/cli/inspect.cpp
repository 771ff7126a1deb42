#include <fmt/format.h>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "model/fit.hpp"

namespace godwit::cli {
namespace {

std::string tokenizer_name(const ModelSource& source, const ModelInfo& info,
                           const std::string& file) {
  try {
    return choose_tokenizer(source, info, file)->name();
  } catch (const Error&) {
    if (!file.empty()) throw;
    return "none built in; needs --tokenizer";
  }
}

}  // namespace

void inspect(const ModelFlags& flags) {
  const std::shared_ptr<Device> device = choose_device(flags);
  const ModelSource source = open_source(flags);
  const Definition definition = define_model(source.checkpoint, {flags.precision});
  const ModelInfo& info = definition.info;
  const MemoryNeed need = memory_need(definition.program, flags.capacity(device->info()));

  print_table({
      {"file", source.checkpoint.name()},
      {"container", source.container},
      {"version", fmt::format("RWKV-{}", info.version)},
      {"parameters", format_count(definition.parameters())},
      {"layers", fmt::to_string(info.layers)},
      {"width", fmt::to_string(info.width)},
      {"heads", fmt::format("{} of size {}", info.heads(), info.head_size)},
      {"feed-forward", fmt::to_string(info.hidden)},
      {"low ranks", fmt::format("w {}, a {}, v {}, g {}", info.ranks.decay, info.ranks.rate,
                                info.ranks.value, info.ranks.gate)},
      {"vocabulary", fmt::to_string(info.vocabulary)},
      {"tokenizer", tokenizer_name(source, info, flags.tokenizer)},
      {"weights", fmt::format("{} at {}", format_bytes(need.weights), name_of(flags.precision))},
      {"state", format_bytes(need.slots) + " for each sequence"},
      {"memory", fmt::format("{} for one sequence; {} has {} free", format_bytes(need.total()),
                             device->info().id, format_bytes(device->available_memory()))},
  });
}

}  // namespace godwit::cli
