#include "model/lora_file.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <regex>
#include <set>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "base/real.hpp"
#include "model/unwrap.hpp"

namespace godwit {
namespace {

enum class Piece { Down, Up, Magnitudes, MissBlock };

struct PieceName {
  std::string_view word;
  Piece piece;
  bool of_embedding = false;  ///< PEFT's factors for an embedding table make its transpose.
};

constexpr auto kPieceNames = std::to_array<PieceName>({
    {".lora_A", Piece::Down},
    {".lora_B", Piece::Up},
    {".lora_a", Piece::Down},
    {".lora_b", Piece::Up},
    {".init_lora_A", Piece::Down},
    {".init_lora_B", Piece::Up},
    {".lora_embedding_A", Piece::Down, true},
    {".lora_embedding_B", Piece::Up, true},
    {".lora_magnitude_vector", Piece::Magnitudes},
    // MiSS was called Bone, and then DiSHA.
    {".miss_block", Piece::MissBlock},
    {".miss", Piece::MissBlock},
    {".disha", Piece::MissBlock},
    {".bone_block", Piece::MissBlock},
    {".bone", Piece::MissBlock},
});

constexpr std::string_view kWebRwkvDown = ".lora.0";
constexpr std::string_view kWebRwkvUp = ".lora.1";

/// The tensors that adapt one module, as in "blocks.0.att.key".
struct Module {
  std::map<Piece, std::string> pieces;  ///< Their stored names.
  bool of_embedding = false;
};

TensorView read_finite(const TensorFile& file, const std::string& name) {
  TensorView view = file.view(name);
  const std::vector<float> values = view.to_floats();
  if (is_integer(view.dtype) ||
      !std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail(ErrorCode::BadFormat, "{} is damaged: {} holds {}. Export or train it again.",
         file.source->name(), quote(name), is_integer(view.dtype) ? "integers" : "NaN or infinity");
  }
  return view;
}

/// A file's tensors, sorted into the pieces of adapters and those that it holds whole.
class Contents {
 public:
  explicit Contents(const TensorFile& file) : network_(unwrap(std::span(&file, 1))) {
    network_.files[0].verify();
    for (const auto& [name, entry] : this->file().tensors) add(name);
    // web-rwkv's converter renames the factors. In a file without factors, the element type
    // decides.
    if (!modules_.empty() && network_.layout == Layout::WebRwkv) network_.layout = Layout::Official;
    if (has_web_rwkv_factors_) network_.layout = Layout::WebRwkv;
  }

  [[nodiscard]] const TensorFile& file() const { return network_.files[0]; }
  [[nodiscard]] const Unwrapped& network() const { return network_; }
  [[nodiscard]] const std::map<std::string, Module>& modules() const { return modules_; }
  /// The stored name of each tensor that stands in for one of the model's.
  [[nodiscard]] const std::map<std::string, std::string>& wholes() const { return wholes_; }

  /// [out, rank] and [rank, in], for the module as the layout stores it.
  [[nodiscard]] std::pair<TensorView, TensorView> factors(const std::string& module) const {
    const TensorView up = piece(module, Piece::Up, ".lora_B");
    TensorView down = piece(module, Piece::Down, ".lora_A");
    if (has_web_rwkv_factors_ && down.shape.size() == 2) down = down.transposed();
    if (down.shape.size() != 2 || up.shape.size() != 2 || down.shape[0] != up.shape[1] ||
        down.shape[0] == 0) {
      fail(ErrorCode::BadFormat,
           "{}: the factors of {} should be [out, rank] and [rank, in], but are {} and {}. "
           "Export the LoRA again.",
           file().source->name(), module, to_string(up.shape), to_string(down.shape));
    }
    return {up, down};
  }

 private:
  [[nodiscard]] TensorView piece(const std::string& module, Piece piece,
                                 std::string_view usual_ending) const {
    const auto found = modules_.find(module);
    if (found == modules_.end() || !found->second.pieces.contains(piece)) {
      fail(ErrorCode::BadFormat, "{} lacks the factor {}{}. Check that it is the right file.",
           file().source->name(), module, usual_ending);
    }
    return read_finite(file(), found->second.pieces.at(piece));
  }

  void add(const std::string& name) {
    for (const std::string_view ending : {kWebRwkvDown, kWebRwkvUp}) {
      if (!name.ends_with(ending)) continue;
      has_web_rwkv_factors_ = true;
      return add_piece(name, name.size() - ending.size(),
                       {ending, ending == kWebRwkvDown ? Piece::Down : Piece::Up});
    }
    // After the piece's word may come the adapter's name and ".weight".
    for (const PieceName& known : kPieceNames) {
      const std::size_t at = (name + '.').find(std::string(known.word) + '.');
      if (at != std::string::npos) return add_piece(name, at, known);
    }
    // In a model's state_dict, PEFT keeps a module that is trained whole beside its original.
    static const std::regex trained_copy(R"(\.modules_to_save\.[^.]{1,64})");
    if (name.find(".original_module.") == std::string::npos)
      wholes_[std::regex_replace(name, trained_copy, "")] = name;
  }

  void add_piece(const std::string& name, std::size_t end_of_module, const PieceName& known) {
    if (name.ends_with(".bias")) {
      fail(ErrorCode::Unsupported,
           "{} has {}, as lora_bias gives, but RWKV's matrices have no bias to merge it into.",
           file().source->name(), quote(name));
    }
    Module& module = modules_[name.substr(0, end_of_module)];
    module.of_embedding = known.of_embedding;
    if (const auto [other, added] = module.pieces.emplace(known.piece, name); !added) {
      fail(ErrorCode::InvalidArgument,
           "{} holds several adapters, as in {} and {}. Save the one that you mean by itself.",
           file().source->name(), quote(other->second), quote(name));
    }
  }

  Unwrapped network_;
  std::map<std::string, Module> modules_;
  std::map<std::string, std::string> wholes_;
  bool has_web_rwkv_factors_ = false;
};

/// Every number that follows "lora_alpha", as in Python's or JSON's spelling of a dictionary.
std::set<float> alphas_in(std::string_view text) {
  constexpr std::string_view kKey = "lora_alpha";
  std::set<float> alphas;
  for (std::size_t at = 0; (at = text.find(kKey)) != std::string_view::npos;) {
    text.remove_prefix(at + kKey.size());
    text.remove_prefix(std::min(text.find_first_not_of("\"'\\:= "), text.size()));
    if (const auto alpha = parse_real(text.substr(0, text.find_first_not_of("0123456789.eE+-"))))
      alphas.insert(static_cast<float>(*alpha));
  }
  return alphas;
}

/// The start of the trainer's log, or nothing.
std::string log_of(const LoraFiles& files) {
  constexpr std::uint64_t kMostLogBytes = 64 << 20;
  const ByteSource* log = files.training_log.get();
  return log == nullptr ? ""
                        : std::string(log->read(0, std::min(log->size(), kMostLogBytes)).text());
}

bool logs_a_run_of(std::string_view log, std::string_view method) {
  return log.find(fmt::format("'peft': '{}'", method)) != std::string_view::npos;
}

/// Runs can share an output folder, so PiSSA's initial file may be left from another run.
bool belongs_to_initial_file(const LoraFiles& files) {
  if (!files.initial || files.config) return files.initial.has_value();
  const std::string log = log_of(files);
  if (!logs_a_run_of(log, "lora")) return true;
  if (!logs_a_run_of(log, "pissa")) return false;
  fail(ErrorCode::InvalidArgument,
       "{} records both a LoRA run and a PiSSA run, so {} may or may not belong to {}. Move the "
       "adapter to a folder of its own, with that file if it is PiSSA's.",
       files.training_log->name(), files.initial->source->name(), files.weights.source->name());
}

/// What a file without a PeftConfig, or the log beside it, says about its training.
PeftConfig recorded_config(const LoraFiles& files) {
  PeftConfig config{.name = "the file"};
  std::string text;
  for (const auto& [key, value] : files.weights.metadata) {
    text += fmt::format("{}: {}\n", key, value);
    config.rank_stabilised |= key.ends_with("use_rslora") && (value == "True" || value == "true");
  }
  std::set<float> alphas = alphas_in(text);
  if (alphas.empty() && files.training_log) {
    const std::string log = log_of(files);
    alphas = alphas_in(log);
    config.name = files.training_log->name();
    config.pissa = logs_a_run_of(log, "pissa") && !logs_a_run_of(log, "lora");
  }
  if (alphas.size() == 1) config.alpha = *alphas.begin();
  if (alphas.size() > 1) config.name += fmt::format(" gives {}", fmt::join(alphas, " and "));
  if (alphas.empty()) config.name = "neither the file nor any beside it gives one";
  return config;
}

/// PEFT matches its patterns against the module's name in the model that it wrapped.
std::optional<float> alpha_for(const PeftConfig& config, std::string module) {
  constexpr std::string_view kPeftPrefix = "base_model.model.";
  constexpr std::size_t kLongest = 256;  // std::regex recurses for each character.
  if (const std::size_t at = module.find(kPeftPrefix); at != std::string::npos)
    module.erase(0, at + kPeftPrefix.size());
  for (const auto& [pattern, alpha] : config.alpha_patterns) {
    try {
      if (std::max(pattern.size(), module.size()) > kLongest)
        throw std::regex_error(std::regex_constants::error_complexity);
      if (std::regex_match(module, std::regex(R"((.*\.)?()" + pattern + ")"))) return alpha;
    } catch (const std::regex_error&) {
      fail(ErrorCode::Unsupported, "{} has the alpha_pattern {}, which Godwit cannot match.",
           config.name, quote(pattern));
    }
  }
  return config.alpha;
}

/// Two matrices [rank, n] as one [2 rank, n], with each row of the second, times `sign`, after that
/// of the first. In that order, factors that training has not moved cancel exactly.
TensorView interleaved(const TensorView& first, const TensorView& second, float sign) {
  const std::int64_t width = first.shape[1];
  std::vector<float> values(2 * element_count(first.shape));
  for (std::int64_t row = 0; row < first.shape[0]; ++row) {
    const std::span both = std::span(values).subspan(2 * row * width, 2 * width);
    first.read(row * width, both.first(width));
    second.read(row * width, both.last(width));
    for (float& value : both.last(width)) value *= sign;
  }
  return TensorView::contiguous(DType::F32, {2 * first.shape[0], width},
                                Bytes::own(std::move(values)));
}

class AdapterReader {
 public:
  AdapterReader(const LoraFiles& files, int version)
      : files_(files),
        contents_(files.weights),
        names_(contents_.network().names(version)),
        config_(files.config && !is_web_rwkv() ? *files.config : recorded_config(files)) {
    if (!is_web_rwkv() && belongs_to_initial_file(files)) initial_.emplace(*files.initial);
  }

  [[nodiscard]] Adapter read() const {
    Adapter adapter{.file = std::make_shared<const TensorFile>(contents_.file()),
                    .web_rwkv = is_web_rwkv(),
                    .alpha_source = is_web_rwkv() ? "ai00's default" : config_.name};
    for (const auto& [name, stored] : contents_.wholes()) {
      const Renamed official = official_name(name);
      adapter.wholes[official.name] = {stored, official.transposed};
    }
    for (const auto& [name, module] : contents_.modules()) {
      const bool miss = module.pieces.contains(Piece::MissBlock);
      adapter.updates[official_name(name + ".weight").name] =
          miss ? read_miss(name, module) : read_lora(name, module);
      if (miss) adapter.method = "MiSS";
      if (module.pieces.contains(Piece::Magnitudes)) adapter.method = "DoRA";
      if (initial_ && !miss) adapter.method = "PiSSA";
    }
    if (adapter.method == "MiSS" || (initial_ && !files_.config)) adapter.alpha_source.clear();
    return adapter;
  }

 private:
  [[nodiscard]] bool is_web_rwkv() const { return contents_.network().layout == Layout::WebRwkv; }
  [[nodiscard]] const std::string& file_name() const { return contents_.file().source->name(); }

  [[nodiscard]] Renamed official_name(std::string_view name) const {
    // An adapter of the embedding or the head alone has no blocks to show its prefix.
    for (const std::string_view prefix : {"base_model.model.", "model.", "rwkv7.", "rwkv."}) {
      if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
    }
    return names_.to_official(name).value_or(Renamed{std::string(name)});
  }

  [[noreturn]] void refuse_variant(const std::string& module, std::string_view variant) const {
    fail(ErrorCode::Unsupported,
         "{} adapts {} by {}, which Godwit does not merge. Merge it with its trainer, and load the "
         "result as the model.",
         file_name(), quote(module), variant);
  }

  [[nodiscard]] Adapter::Update read_miss(const std::string& name, const Module& module) const {
    const TensorView block = read_finite(contents_.file(), module.pieces.at(Piece::MissBlock));
    if (block.shape.size() != 2 || element_count(block.shape) == 0)
      refuse_variant(name, "MiSS in its mode \"bat\"");
    if (official_name(name + ".weight").transposed)
      refuse_variant(name, "MiSS on a low-rank factor");
    const auto rank = static_cast<float>(block.shape[0]);
    return {.up = block.transposed(), .divisor = rank, .alpha = rank, .tiled = config_.miss_mini};
  }

  [[nodiscard]] Adapter::Update read_lora(const std::string& name, const Module& module) const {
    auto [up, down] = contents_.factors(name);
    const std::int64_t rank = down.shape[0];
    if (config_.rank && rank != *config_.rank) {
      fail(ErrorCode::InvalidArgument,
           "{} gives the rank {}, but the factors in {} have {}. Put the adapter's own config "
           "beside it.",
           config_.name, *config_.rank, file_name(), rank);
    }
    Adapter::Update update{
        .divisor = config_.rank_stabilised ? static_cast<float>(std::sqrt(rank))
                                           : static_cast<float>(rank),
        .alpha = is_web_rwkv() ? 1 : alpha_for(config_, contents_.network().prefix + name)};
    if (initial_) {
      const auto [first_up, first_down] = initial_->factors(name);
      if (first_up.shape != up.shape || first_down.shape != down.shape) {
        fail(ErrorCode::InvalidArgument,
             "{} is not the initial file of {}: their factors for {} have other shapes.",
             initial_->file().source->name(), file_name(), name);
      }
      up = interleaved(up.transposed(), first_up.transposed(), -1).transposed();
      down = interleaved(down, first_down, 1);
      if (!files_.config) update.alpha = update.divisor;  // RWKV-PEFT's PiSSA has no alpha.
    } else if (config_.pissa && !is_web_rwkv()) {
      refuse_pissa_without_start(file_name());
    }

    const bool transposed = module.of_embedding || official_name(name + ".weight").transposed;
    if (const auto found = module.pieces.find(Piece::Magnitudes); found != module.pieces.end()) {
      if (transposed) refuse_variant(name, "use_dora on an embedding or a low-rank factor");
      update.magnitudes = read_finite(contents_.file(), found->second);
    }
    update.up = transposed ? down.transposed() : up;
    update.down = transposed ? up.transposed() : down;
    return update;
  }

  const LoraFiles& files_;
  Contents contents_;
  NameTable names_;
  PeftConfig config_;
  std::optional<Contents> initial_;
};

}  // namespace

TensorView Adapter::read(const Whole& whole) const {
  const TensorView view = read_finite(*file, whole.stored);
  return whole.transposed && view.shape.size() >= 2 ? view.transposed() : view;
}

Adapter read_adapter(const LoraFiles& files, int version) {
  return AdapterReader(files, version).read();
}

void refuse_pissa_without_start(const std::string& file) {
  fail(ErrorCode::InvalidArgument,
       "{} was trained with PiSSA, so merging it takes its initial factors. Put init_pissa.pth, or "
       "PEFT's folder pissa_init, beside it; or have PEFT save it as a LoRA, with "
       "path_initial_model_for_weight_conversion.",
       file);
}

}  // namespace godwit
