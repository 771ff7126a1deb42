#include <cmath>

#include "base/error.hpp"
#include "formats/safetensors.hpp"
#include "model/export.hpp"
#include "model/fingerprint.hpp"
#include "model/initial_state.hpp"
#include "model/lora_merge.hpp"
#include "model/name_table.hpp"
#include "model/saved_model.hpp"
#include "model/tensor_stream.hpp"

namespace godwit {
namespace {

/// web-rwkv runs every RWKV-5 as 5.2: with a value for each channel, and no exp on the bonus.
TensorView as_in_v5_2(const TensorView& view, bool logarithm, const ModelInfo& info) {
  std::vector<float> values = element_count(view.shape) == info.width
                                  ? view.to_floats()
                                  : repeat_for_channels(view, info.head_size).to_floats();
  if (logarithm) {
    for (float& value : values) value = std::exp(value);
  }
  return TensorView::contiguous(DType::F32, {info.width}, Bytes::own(std::move(values)));
}

}  // namespace

void export_st(const Checkpoint& checkpoint, const std::filesystem::path& path,
               const ExportOptions& options) {
  const Definition definition = define_model(checkpoint);
  const ModelInfo& info = definition.info;
  if (info.version == 5 && !checkpoint.has("blocks.0.att.gate.weight")) {
    fail(ErrorCode::Unsupported,
         "{} is an RWKV-5 without a gate, which web-rwkv does not run. Use --format godwit.",
         checkpoint.name());
  }
  for (const StateSpec& part : definition.program.states) {
    if (part.head_size == 0 && checkpoint.has(carrier_of(part))) {
      fail(ErrorCode::Unsupported,
           "the initial state sets {}, which web-rwkv would ignore. Use --format godwit.",
           carrier_of(part));
    }
  }
  carried_state(checkpoint, definition.program);  // Refuses a state that could not be loaded again.
  checkpoint.verify();

  const NameTable names = st_names(info.version);
  WeightEncoder encoder(checkpoint, options.threads);
  std::vector<StreamedTensor> tensors;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    const Renamed stored = names.to_stored(name).value_or(Renamed{name});
    WeightSource source{name};
    Shape shape = tensor.shape;
    if (stored.transposed && shape.size() >= 2) {
      source.prepare = &TensorView::transposed;
      std::iter_swap(shape.rbegin(), shape.rbegin() + 1);
    }
    if (info.version == 5 &&
        (name.ends_with(".time_decay") || stored.name.ends_with(".time_first"))) {
      source.prepare = [info, logarithm = name.ends_with(".time_first")](const TensorView& view) {
        return as_in_v5_2(view, logarithm, info);
      };
      shape = {info.heads(), info.head_size};
    }
    tensors.push_back(stream_tensor(encoder, stored.name, source, shape, DType::F16));
  }
  report_progress(tensors, options.progress);
  Metadata metadata{{"format", "pt"}, {kSavedFingerprintKey, fingerprint_of(checkpoint).samples()}};
  if (!options.chat_template.empty()) metadata[kSavedTemplateKey] = options.chat_template;
  write_safetensors(path, tensors, std::move(metadata));
}

}  // namespace godwit
