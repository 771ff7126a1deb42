#include "api/adapters.hpp"

#include <fmt/format.h>

#include "base/mapped_file.hpp"
#include "model/definition.hpp"
#include "model/fingerprint.hpp"
#include "model/lora.hpp"
#include "runtime/state.hpp"

namespace godwit {
namespace {

std::string describe(const Lora& lora, const LoraReport& report) {
  std::vector<std::string> parts;
  if (report.pairs > 0) {
    parts.push_back(fmt::format("factor {:g} = alpha / rank on {} matrices",
                                fmt::join(report.factors, " or "), report.pairs));
  }
  if (report.whole > 0) parts.push_back(fmt::format("{} whole tensors", report.whole));
  if (parts.empty()) parts.emplace_back("no effect at alpha 0");
  if (report.unpacked > 0) {
    parts.push_back(
        fmt::format("{} quantised matrices are widened, and stay so unless quantising "
                    "is asked for",
                    report.unpacked));
  }
  if (!report.ignored.empty()) {
    parts.push_back(
        fmt::format("{} left alone, as in web-rwkv", fmt::join(report.ignored, " and ")));
  }
  return fmt::format("LoRA:   {} ({})", lora.file.string(), fmt::join(parts, "; "));
}

}  // namespace

Checkpoint adapt(Checkpoint checkpoint, const Adapters& adapters, int threads,
                 const Notify& notify) {
  for (const Lora& lora : adapters.loras) {
    LoraReport report;
    checkpoint =
        apply_lora(checkpoint, open_tensor_file(map_file(lora.file)), lora.blend, threads, &report);
    if (notify) notify(describe(lora, report));
  }
  if (adapters.state.empty()) return checkpoint;
  const Program program = define_model(checkpoint).program;
  const State state =
      read_state(open_tensor_file(map_file(adapters.state)), program, fingerprint_of(checkpoint));
  if (notify) notify("State:  " + adapters.state.string());
  return with_initial_state(checkpoint, program, state);
}

}  // namespace godwit
