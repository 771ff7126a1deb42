#include <algorithm>

#include "base/error.hpp"
#include "formats/gguf_writer.hpp"
#include "model/export.hpp"
#include "model/fingerprint.hpp"
#include "model/initial_state.hpp"
#include "model/name_table.hpp"
#include "model/saved_model.hpp"
#include "model/tensor_stream.hpp"

namespace godwit {
namespace {

using Settings = std::vector<GgufSetting>;

void add_sizes(const ModelInfo& info, Settings& settings) {
  const std::string architecture = fmt::format("rwkv{}", info.version);
  const auto add = [&](const char* key, int value) {
    settings.push_back({architecture + "." + key, static_cast<std::uint32_t>(value)});
  };
  settings.push_back({"general.architecture", architecture});
  settings.push_back({"general.type", std::string("model")});
  settings.push_back({"general.file_type", 1U});  // Mostly F16.
  settings.push_back({"general.quantization_version", 2U});
  settings.push_back({architecture + ".attention.layer_norm_epsilon", 1e-5F});
  // llama.cpp requires these two keys of every architecture.
  add("context_length", 1 << 20);
  add("attention.head_count", 0);
  add("embedding_length", info.width);
  add("block_count", info.layers);
  add("feed_forward_length", info.hidden);
  add("wkv.head_size", info.head_size);
  if (info.version == 6) {
    add("rescale_every_n_layers", 0);  // llama.cpp's residual is fp32, so no layer needs rescaling.
    add("time_mix_extra_dim", info.ranks.shift);
    add("time_decay_extra_dim", info.ranks.decay);
  } else {
    add("attention.decay_lora_rank", info.ranks.decay);
    add("attention.iclr_lora_rank", info.ranks.rate);
    add("attention.value_residual_mix_lora_rank", info.ranks.value);
    add("attention.gate_lora_rank", info.ranks.gate);
  }
}

/// As within Python's b'...'.
std::string escaped(std::string_view piece) {
  constexpr std::string_view kSpecial = "\t\n\r\\";
  constexpr std::string_view kLetters = "tnr\\";
  std::string text;
  for (const char byte : piece) {
    if (const std::size_t at = kSpecial.find(byte); at != std::string_view::npos) {
      text += {'\\', kLetters[at]};
    } else if (byte >= ' ' && byte <= '~') {
      text += byte;
    } else {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
  }
  return text;
}

void add_vocabulary(std::span<const std::string> pieces, int size, const ExportOptions& options,
                    Settings& settings) {
  enum TokenType : std::int32_t { Normal = 1, Control = 3, Unused = 5 };
  std::vector<std::string> tokens;
  std::vector<std::int32_t> types;
  for (int id = 0; id < size; ++id) {
    const bool used = id < std::ssize(pieces) && !pieces[id].empty();
    const std::string stand_in = id == options.end_token ? "<s>" : fmt::format("[PAD{}]", id);
    tokens.push_back(used ? escaped(pieces[id]) : stand_in);
    types.push_back(used ? Normal : (id == options.end_token ? Control : Unused));
  }
  settings.push_back({"tokenizer.ggml.model", std::string("rwkv")});
  settings.push_back({"tokenizer.ggml.tokens", std::move(tokens)});
  settings.push_back({"tokenizer.ggml.token_type", std::move(types)});
  for (const char* key : {"tokenizer.ggml.bos_token_id", "tokenizer.ggml.eos_token_id"})
    settings.push_back({key, static_cast<std::uint32_t>(options.end_token)});
  const auto blank_line = std::ranges::find(pieces, "\n\n");
  if (blank_line != pieces.end() && !options.paragraphs) {
    settings.push_back(
        {"tokenizer.ggml.eot_token_id", static_cast<std::uint32_t>(blank_line - pieces.begin())});
  }
  if (!options.jinja_template.empty()) {
    settings.push_back({"tokenizer.chat_template", options.jinja_template});
  } else if (blank_line != pieces.end()) {
    settings.push_back({"tokenizer.chat_template", std::string("rwkv-world")});
  }
}

/// Lists a model's tensors in the shapes and types that llama.cpp's converter gives them.
class TensorList {
 public:
  TensorList(const Checkpoint& checkpoint, const Definition& definition, int threads)
      : checkpoint_(checkpoint),
        info_(definition.info),
        names_(gguf_names(info_.version)),
        encoder_(checkpoint, threads) {
    std::map<std::string, WeightUse> uses;
    for (std::size_t i = 0; i < definition.sources.size(); ++i)
      uses[definition.sources[i].tensor] = definition.program.weights[i].use;
    uses.erase("");  // Constants.
    for (int layer = 0; layer < info_.layers; ++layer) {
      for (const std::string_view mix : mix_names(info_.version)) uses.erase(in_layer(layer, mix));
      add_mixes(layer);
    }
    for (const auto& [name, use] : uses) {
      add(name, name, use);
      // llama.cpp wants the first layer's unused v0, v1 and v2 in the shapes of a0, a1 and a2.
      if (name.starts_with("blocks.0.att.a")) add(in_layer(0, "att.v") + name.back(), name, use);
    }
  }

  std::span<StreamedTensor> tensors() { return tensors_; }

 private:
  static std::string in_layer(int layer, std::string_view name) {
    return fmt::format("blocks.{}.{}", layer, name);
  }

  [[nodiscard]] Renamed stored(const std::string& name) const {
    if (auto renamed = names_.to_stored(name)) return *std::move(renamed);
    fail(ErrorCode::Internal, "GGUF has no name for {}", name);
  }

  void add(const std::string& name, const std::string& tensor, WeightUse use) {
    const Renamed renamed = stored(name);
    WeightSource source{tensor};
    Shape shape = checkpoint_.at(tensor).shape;
    if (use == WeightUse::Vector) shape = {element_count(shape)};
    if (name.ends_with(".time_faaaa")) shape = {info_.heads(), info_.head_size};
    if (renamed.transposed) {
      source.prepare = &TensorView::transposed;
      std::iter_swap(shape.rbegin(), shape.rbegin() + 1);
    }
    const bool exact = use == WeightUse::Vector || name.ends_with("w1") || name.ends_with("w2");
    tensors_.push_back(
        stream_tensor(encoder_, renamed.name, source, shape, exact ? DType::F32 : DType::F16));
  }

  void add_mixes(int layer) {
    std::vector<StreamedTensor> rows;
    for (const std::string_view mix : mix_names(info_.version))
      rows.push_back(
          stream_tensor(encoder_, "", {in_layer(layer, mix)}, {info_.width}, DType::F32));
    tensors_.push_back({stored(in_layer(layer, kFusedMixes)).name,
                        DType::F32,
                        {std::ssize(rows), 1, 1, info_.width},
                        [rows](const ByteSink& sink) {
                          for (const StreamedTensor& row : rows) row.produce(sink);
                        }});
  }

  const Checkpoint& checkpoint_;
  ModelInfo info_;
  NameTable names_;
  WeightEncoder encoder_;
  std::vector<StreamedTensor> tensors_;
};

}  // namespace

void export_gguf(const Checkpoint& checkpoint, std::span<const std::string> pieces,
                 const std::filesystem::path& path, const ExportOptions& options) {
  const Definition definition = define_model(checkpoint);
  const ModelInfo& info = definition.info;
  if (info.version < 6) {
    fail(ErrorCode::Unsupported,
         "{} is an RWKV-{}, and GGUF has only RWKV-6 and -7. Use --format godwit or st.",
         checkpoint.name(), info.version);
  }
  if (!carried_state(checkpoint, definition.program).empty()) {
    fail(ErrorCode::Unsupported,
         "GGUF has no place for an initial state, and llama.cpp would answer differently without "
         "it. Use --format godwit or st.");
  }
  Settings settings;
  add_sizes(info, settings);
  add_vocabulary(pieces, info.vocabulary, options, settings);
  checkpoint.verify();
  settings.push_back({kSavedFingerprintKey, fingerprint_of(checkpoint).samples()});
  if (!options.chat_template.empty())
    settings.push_back({kSavedTemplateKey, options.chat_template});
  TensorList list(checkpoint, definition, options.threads);
  report_progress(list.tensors(), options.progress);
  write_gguf(path, settings, list.tensors());
}

}  // namespace godwit
