#include "api/loading.hpp"

#include "api/adapters.hpp"
#include "api/draft.hpp"
#include "base/error.hpp"
#include "base/file_source.hpp"
#include "base/system.hpp"
#include "model/reranker_file.hpp"

namespace godwit {
namespace {

std::shared_ptr<Device> open_selected(const std::string& selector, const ModelOptions& options) {
  return open_device({selector, options.threads, options.instruction_set}, options.notify);
}

}  // namespace

int thread_count(const ModelOptions& options) {
  return options.threads > 0 ? options.threads : usable_cpu_count();
}

Capacity capacity_for(const ModelOptions& options, const DeviceInfo& device, int slots) {
  return {slots,
          options.token_chunk_size > 0 ? options.token_chunk_size : default_chunk_size(device)};
}

std::shared_ptr<Device> choose_device(const ModelOptions& options) {
  if (options.threads < 0 || options.gpu_layers < 0 || options.token_chunk_size < 0 ||
      options.token_chunk_size > Capacity::kMost) {
    fail(ErrorCode::InvalidArgument,
         "threads and gpu_layers must be 0 or more, and token_chunk_size from 0 to {}, but they "
         "are {}, {} and {}",
         Capacity::kMost, options.threads, options.gpu_layers, options.token_chunk_size);
  }
  return open_selected(options.gpu_layers == 0 ? "cpu" : options.device, options);
}

ModelSource open_source(const std::string& name, const ModelOptions& options) {
  ModelSource source = open_model(name, options.download_progress, options.notify);
  source.checkpoint = adapt(source.checkpoint, {options.loras, options.state},
                            thread_count(options), options.notify, &source.files);
  if (!options.reranker.empty()) {
    const std::filesystem::path& file = source.files.emplace_back(
        locate_file(options.reranker, options.download_progress, options.notify));
    source.checkpoint = with_reranker(source.checkpoint, open_tensor_file(file_source(file)));
  }
  if (!options.tokenizer.empty()) source.files.push_back(options.tokenizer);
  open_draft(source, options);
  return source;
}

LoadedModel load_onto(std::shared_ptr<Device> device, const Checkpoint& checkpoint,
                      const ModelOptions& options, int slots) {
  LoadOptions load{.precision = options.precision,
                   .capacity = capacity_for(options, device->info(), slots),
                   .threads = thread_count(options),
                   .progress = options.load_progress,
                   .quantisation = options.quantisation,
                   .hooks = options.hooks,
                   .device_layers = options.gpu_layers,
                   .state_precision = options.state_precision};
  if (device->info().kind != DeviceKind::Cpu &&
      (options.embed_on_cpu || options.gpu_layers < define_model(checkpoint).info.layers)) {
    load.host = open_selected("cpu", options);
  }
  return load_model(checkpoint, std::move(device), load);
}

}  // namespace godwit
