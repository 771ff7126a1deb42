#include <charconv>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "formats/placement.hpp"
#include "model/containers.hpp"
#include "model/saved_model.hpp"
#include "model/stored_tensors.hpp"
#include "model/versions.hpp"

namespace godwit {
namespace {

int version_of(const TensorFile& file) {
  const std::string_view architecture = file.text("general.architecture");
  if (architecture == "rwkv6") return 6;
  if (architecture == "rwkv7") return 7;
  fail(
      ErrorCode::Unsupported,
      "{} is a GGUF file of the architecture {}, but Godwit runs rwkv6 and rwkv7. Use a plain RWKV "
      "model.",
      file.source->name(), quote(architecture));
}

/// A count in the metadata, or 0.
int count_at(const TensorFile& file, const std::string& key) {
  const double value = file.number(key).value_or(0);
  if (value < 0 || value > 1 << 30) fail_damaged(*file.source, "its {} is {}", key, value);
  return static_cast<int>(value);
}

/// Tokens are escaped as in Python's bytes literals.
std::string unescape(const ByteSource& source, std::string_view token) {
  std::string bytes;
  for (std::size_t i = 0; i < token.size(); ++i) {
    if (token[i] != '\\' || i + 1 == token.size()) {
      bytes += token[i];
      continue;
    }
    switch (const char letter = token[++i]) {
      case 't': bytes += '\t'; break;
      case 'n': bytes += '\n'; break;
      case 'r': bytes += '\r'; break;
      case 'x': {
        const std::string_view digits = token.substr(i + 1, 2);
        std::uint8_t byte = 0;
        if (std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr -
                digits.data() !=
            2)
          fail_damaged(source, "its token {} has a malformed escape", quote(token));
        bytes += static_cast<char>(byte);
        i += 2;
        break;
      }
      default: bytes += letter;
    }
  }
  return bytes;
}

/// One of llama.cpp's token types, or nothing if the file gives none.
std::optional<std::string_view> type_of_token(const TensorFile& file, std::size_t id) {
  const auto types = file.lists.find("tokenizer.ggml.token_type");
  if (types == file.lists.end() || id >= types->second.size()) return std::nullopt;
  return types->second[id];
}

constexpr std::string_view kControlToken = "3";
constexpr std::string_view kUnusedToken = "5";

}  // namespace

Checkpoint read_gguf_model(const TensorFile& file) {
  if (count_at(file, "split.count") > 1) {
    fail(ErrorCode::Unsupported,
         "{} is one part of a split GGUF file. Join the parts with `llama-gguf-split --merge`.",
         file.source->name());
  }
  const int version = version_of(file);
  const auto key = [&](std::string_view name) { return fmt::format("rwkv{}.{}", version, name); };
  if (const auto epsilon = file.number(key("attention.layer_norm_epsilon")))
    check_norm_epsilon(file.source->name(), *epsilon, kLayerNormEpsilon);
  const int head_size = count_at(file, key("wkv.head_size"));
  if (head_size == 0) fail_damaged(*file.source, "it lacks {}", key("wkv.head_size"));

  StoredTensors tensors(file);
  tensors.rename(gguf_names(version));
  tensors.split_mixes(version);
  tensors.restore_vector_shapes();
  tensors.reshape(version == 7 ? ".att.r_k" : ".att.time_faaaa", [&](const Shape& shape) {
    return Shape{element_count(shape) / head_size, head_size};
  });
  if (version == 7) {
    // llama.cpp wants every layer to have these, so its converter fills them with copies of others.
    for (const char* placeholder : {"v0", "v1", "v2"})
      tensors.erase(std::string("blocks.0.att.") + placeholder);
    return std::move(tensors).finish();
  }
  tensors.reshape(".att.time_decay",
                  [](const Shape& shape) { return Shape{1, 1, element_count(shape)}; });
  // The converter divides these so that an fp16 residual does not overflow; Godwit's is fp32.
  if (const int period = count_at(file, key("rescale_every_n_layers")); period > 0) {
    for (const char* ending : {".att.output.weight", ".ffn.value.weight"})
      tensors.rescale(ending, [&](int layer) { return layer / period; });
  }
  return std::move(tensors).finish();
}

std::vector<std::string> gguf_vocabulary(const TensorFile& file) {
  const auto tokens = file.lists.find("tokenizer.ggml.tokens");
  if (file.text("tokenizer.ggml.model") != "rwkv" || tokens == file.lists.end()) return {};
  const std::optional<TokenId> end = end_token_of(file);
  std::vector<std::string> pieces;
  for (const std::string& token : tokens->second) {
    const auto id = static_cast<TokenId>(pieces.size());
    const std::optional<std::string_view> type = type_of_token(file, id);
    const bool is_label = type ? type == kControlToken || type == kUnusedToken
                               : id == end || token == fmt::format("[PAD{}]", id);
    pieces.push_back(is_label ? "" : unescape(*file.source, token));
  }
  return pieces;
}

std::optional<TokenId> end_token_of(const TensorFile& file) {
  if (file.metadata.contains(kSavedEndTokenKey)) return count_at(file, kSavedEndTokenKey);
  if (file.text("tokenizer.ggml.model") != "rwkv") return std::nullopt;
  // llama.cpp's converter used to copy this id from a config.json, where it can be that of a byte
  // or of the blank line. The World models end a document with 0 all the same.
  const TokenId named = count_at(file, "tokenizer.ggml.eos_token_id");
  const bool is_text = type_of_token(file, named).value_or(kControlToken) != kControlToken;
  return is_text && type_of_token(file, 0) == kControlToken ? 0 : named;
}

}  // namespace godwit
