#include "api/adapters.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/file_source.hpp"
#include "model/definition.hpp"
#include "model/fingerprint.hpp"
#include "model/lora.hpp"
#include "runtime/state.hpp"

namespace godwit {
namespace {

namespace fs = std::filesystem;

/// The first of these files that the folder has, or an empty path.
fs::path first_in(const fs::path& folder, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::error_code ignored; fs::is_regular_file(folder / name, ignored)) return folder / name;
  }
  return {};
}

fs::path peft_weights_in(const fs::path& folder) {
  return first_in(folder, {"adapter_model.safetensors", "adapter_model.bin"});
}

/// Opens an adapter's file or PEFT folder with what lies beside it, and adds each to `paths`.
LoraFiles open_lora(const fs::path& given, std::vector<fs::path>& paths) {
  const auto open = [&](const fs::path& file) { return file_source(paths.emplace_back(file)); };
  std::error_code ignored;
  const fs::path file = fs::is_directory(given, ignored) ? peft_weights_in(given) : given;
  if (file.empty()) {
    fail(ErrorCode::NotFound,
         "the folder {} has no adapter_model.safetensors or adapter_model.bin. Name the adapter's "
         "file, or a folder that PEFT wrote.",
         given.string());
  }
  const fs::path folder = file.parent_path();
  LoraFiles files{open_tensor_file(open(file))};
  if (const fs::path config = first_in(folder, {"adapter_config.json"}); !config.empty())
    files.config = read_peft_config(*open(config));
  if (const fs::path log = first_in(folder, {"train_log.txt"}); !log.empty())
    files.training_log = file_source(log, OnChange::Continue);  // The trainer may still be running.
  if (files.config && !files.config->pissa) return files;
  for (const fs::path& initial :
       {first_in(folder, {"init_pissa.pth"}), peft_weights_in(folder / "pissa_init"),
        peft_weights_in(folder / ".." / "pissa_init")}) {
    if (!initial.empty() && !files.initial) files.initial = open_tensor_file(open(initial));
  }
  return files;
}

std::string describe(const Lora& lora, const LoraReport& report) {
  std::vector<std::string> parts;
  if (report.pairs > 0) {
    parts.push_back(fmt::format("{} with factor {:g} on {} matrices", report.method,
                                fmt::join(report.factors, " or "), report.pairs));
  }
  if (!report.alpha_source.empty()) parts.push_back("alpha from " + report.alpha_source);
  if (report.whole > 0) parts.push_back(fmt::format("{} whole tensors", report.whole));
  if (parts.empty()) parts.emplace_back("no effect at alpha 0");
  if (report.dequantised > 0) {
    parts.push_back(
        fmt::format("{} quantised matrices are widened, and stay so unless quantising "
                    "is asked for",
                    report.dequantised));
  }
  if (!report.ignored.empty()) {
    parts.push_back(
        fmt::format("{} left alone, as in web-rwkv", fmt::join(report.ignored, " and ")));
  }
  return fmt::format("LoRA:   {} ({})", lora.file.string(), fmt::join(parts, "; "));
}

}  // namespace

Checkpoint adapt(Checkpoint checkpoint, const Adapters& adapters, int threads, const Notify& notify,
                 std::vector<fs::path>* opened) {
  std::vector<fs::path> unwanted;
  std::vector<fs::path>& paths = opened != nullptr ? *opened : unwanted;
  for (const Lora& lora : adapters.loras) {
    LoraReport report;
    checkpoint = apply_lora(checkpoint, open_lora(lora.file, paths), lora.blend, threads, &report);
    if (notify) notify(describe(lora, report));
  }
  if (adapters.state.empty()) return checkpoint;
  const Program program = define_model(checkpoint).program;
  const State state = read_state(open_tensor_file(file_source(paths.emplace_back(adapters.state))),
                                 program, fingerprint_of(checkpoint));
  if (notify) notify("State:  " + adapters.state.string());
  return with_initial_state(checkpoint, program, state);
}

}  // namespace godwit
