#include "cli/loading.hpp"

#include <algorithm>
#include <iostream>
#include <map>

#include <fmt/format.h>

#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/system.hpp"
#include "cli/console.hpp"

namespace godwit::cli {
namespace {

std::string ask_for_device() {
  if (!is_terminal(StandardStream::Input)) {
    fail(ErrorCode::InvalidArgument,
         "--device ask needs a terminal. Name a device that `godwit devices` lists.");
  }
  const std::vector<DeviceInfo> devices = select_devices(list_devices(), "auto");
  for (std::size_t i = 0; i < devices.size(); ++i)
    note(fmt::format("{}. {}", i + 1, describe(devices[i])));
  for (std::string answer; remark("Device [1]: "), std::getline(std::cin, answer);) {
    for (std::size_t i = 0; i < devices.size(); ++i) {
      if (answer.empty() || answer == std::to_string(i + 1) || answer == devices[i].id)
        return devices[i].id;
    }
  }
  fail(ErrorCode::InvalidArgument, "no device was chosen. Name one with --device.");
}

}  // namespace

ModelFlags::ModelFlags() { notify = note; }

std::shared_ptr<Device> choose_device(const ModelFlags& flags) {
  ModelOptions options = flags;
  if (options.device == "ask") options.device = ask_for_device();
  return godwit::choose_device(options);
}

ModelSource open_source(const ModelFlags& flags) {
  ProgressBar bar("Downloading", true);
  ModelOptions options = flags;
  options.download_progress = bar.callback();
  return godwit::open_source(flags.name, options);
}

ModelFlags with_demo_fallback(ModelFlags flags) {
  ProgressBar bar("Downloading", true);
  if (flags.name.empty()) flags.name = default_or_demo(bar.callback(), note);
  return flags;
}

LoadedModel load(const Checkpoint& checkpoint, std::shared_ptr<Device> device,
                 const ModelFlags& flags, int slots) {
  ProgressBar bar("Loading");
  ModelOptions options = flags;
  options.load_progress = bar.callback();
  LoadedModel model = load_onto(std::move(device), checkpoint, options, slots);
  note(fmt::format("Model:  {} ({}, {} parameters; {})", checkpoint.name(),
                   architecture_of(model.definition.info),
                   format_count(model.definition.parameters()),
                   describe_weights(model.definition.program)));
  note("Device: " + describe(model.device->info()));
  if (model.host) {
    note(fmt::format("        with the embedding table and {} of {} layers on {}",
                     model.host_layers, model.definition.info.layers,
                     describe(model.host->info())));
  }
  return model;
}

Model load_for_text(const ModelSource& source, std::shared_ptr<Device> device,
                    const ModelFlags& flags) {
  auto tokenizer = choose_tokenizer(source, define_model(source.checkpoint).info, flags.tokenizer);
  return assemble_model(source, load(source.checkpoint, std::move(device), flags),
                        std::move(tokenizer), flags);
}

std::string describe(const DeviceInfo& device) {
  return fmt::format("{} ({}; {})", device.name, device.id, device.features);
}

std::string describe_weights(const Program& program) {
  std::map<std::string_view, std::int64_t> counts;
  for (const WeightSpec& weight : program.weights) {
    if (weight.use != WeightUse::Vector)
      counts[godwit::name_of(weight.encoding)] += std::int64_t{weight.rows} * weight.columns;
  }
  std::vector<std::string_view> names;
  names.reserve(counts.size());
  for (const auto& [name, count] : counts) names.push_back(name);
  std::ranges::sort(names, std::greater<>(), [&](std::string_view name) { return counts[name]; });
  return fmt::to_string(fmt::join(names, ", "));
}

std::string format_count(std::int64_t count) {
  const double millions = static_cast<double>(count) / 1e6;
  return millions < 999.5 ? fmt::format("{:.3g} M", millions)
                          : fmt::format("{:.3g} B", millions / 1000);
}

const char* name_of(Precision precision) { return precision == Precision::Fp16 ? "fp16" : "fp32"; }

}  // namespace godwit::cli
