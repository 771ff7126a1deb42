#include <set>

#include <fmt/format.h>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace godwit::cli {
namespace {

std::string tokenizer_name(const ModelInfo& info, const std::string& file) {
  try {
    return choose_tokenizer(info, file)->name();
  } catch (const Error&) {
    if (!file.empty()) throw;
    return "none built in; needs --tokenizer";
  }
}

}  // namespace

void inspect(const ModelFlags& flags) {
  const std::shared_ptr<Device> device = choose_device(flags);
  const TensorFile file = open_file(flags);
  const Definition definition = define_model(read_checkpoint(file), {flags.precision});
  const ModelInfo& info = definition.info;
  const MemoryNeed need = memory_need(definition.program, flags.capacity(device->info()));
  std::set<std::string_view> types;
  for (const auto& [name, tensor] : file.tensors) types.insert(godwit::name_of(tensor.dtype));

  print_table({
      {"file", file.source->name()},
      {"container", fmt::format("{}, {}, {} tensors of {}", godwit::name_of(file.container),
                                format_bytes(file.source->size()), file.tensors.size(),
                                fmt::join(types, " and "))},
      {"version", fmt::format("RWKV-{}", info.version)},
      {"parameters", format_count(definition.parameters())},
      {"layers", fmt::to_string(info.layers)},
      {"width", fmt::to_string(info.width)},
      {"heads", fmt::format("{} of size {}", info.heads(), info.head_size)},
      {"feed-forward", fmt::to_string(info.hidden)},
      {"low ranks", fmt::format("w {}, a {}, v {}, g {}", info.ranks.decay, info.ranks.rate,
                                info.ranks.value, info.ranks.gate)},
      {"vocabulary", fmt::to_string(info.vocabulary)},
      {"tokenizer", tokenizer_name(info, flags.tokenizer)},
      {"weights", fmt::format("{} at {}", format_bytes(need.weights), name_of(flags.precision))},
      {"state", format_bytes(need.slots) + " for each sequence"},
      {"memory", fmt::format("{} for one sequence; {} has {} free", format_bytes(need.total()),
                             device->info().id, format_bytes(device->available_memory()))},
  });
}

}  // namespace godwit::cli
