#include "cli/loading.hpp"

#include <iostream>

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

int ModelFlags::threads() const { return device.threads > 0 ? device.threads : usable_cpu_count(); }

Capacity ModelFlags::capacity(const DeviceInfo& chosen, int slots) const {
  return {slots, chunk_size > 0 ? chunk_size : default_chunk_size(chosen)};
}

std::shared_ptr<Device> choose_device(const ModelFlags& flags) {
  DeviceRequest request = flags.device;
  if (request.selector == "ask") request.selector = ask_for_device();
  return open_device(request, note);
}

ModelSource open_source(const ModelFlags& flags) {
  ProgressBar bar("Downloading", true);
  ModelSource source = open_model(flags.name, bar.callback(), note);
  source.checkpoint = adapt(source.checkpoint, flags.adapters, flags.threads(), note);
  for (const Lora& lora : flags.adapters.loras) source.files.push_back(lora.file);
  if (!flags.adapters.state.empty()) source.files.push_back(flags.adapters.state);
  if (!flags.tokenizer.empty()) source.files.emplace_back(flags.tokenizer);
  return source;
}

void check_output(const std::filesystem::path& output,
                  const std::vector<std::filesystem::path>& inputs) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  for (const fs::path& input : inputs) {
    // The second test finds another output that is yet to be written.
    if (fs::equivalent(input, output, ignored) ||
        fs::absolute(input, ignored).lexically_normal() ==
            fs::absolute(output, ignored).lexically_normal()) {
      fail(ErrorCode::InvalidArgument, "the output would overwrite {}. Name another file.",
           input.string());
    }
  }
  if (fs::is_directory(output, ignored)) {
    fail(ErrorCode::InvalidArgument, "cannot write {}: it is a folder. Name a file.",
         output.string());
  }
  if (!fs::is_directory(output.parent_path() / ".", ignored)) {
    fail(ErrorCode::NotFound, "cannot write {}: its folder does not exist. Create that first.",
         output.string());
  }
}

Model load(const Checkpoint& checkpoint, std::shared_ptr<Device> device, const ModelFlags& flags,
           int slots) {
  ProgressBar bar("Loading");
  const Capacity capacity = flags.capacity(device->info(), slots);
  Model model =
      load_model(checkpoint, std::move(device),
                 {flags.precision, capacity, flags.threads(), bar.callback(), flags.quantisation});
  note(fmt::format("Model:  {} (RWKV-{}, {} parameters, {})", checkpoint.name(),
                   model.definition.info.version, format_count(model.definition.parameters()),
                   name_of(flags.precision)));
  note("Device: " + describe(model.device->info()));
  return model;
}

std::string describe(const DeviceInfo& device) {
  return fmt::format("{} ({}; {})", device.name, device.id, device.features);
}

std::string format_count(std::int64_t count) {
  const double millions = static_cast<double>(count) / 1e6;
  return millions < 999.5 ? fmt::format("{:.3g} M", millions)
                          : fmt::format("{:.3g} B", millions / 1000);
}

const char* name_of(Precision precision) { return precision == Precision::Fp16 ? "fp16" : "fp32"; }

}  // namespace godwit::cli
