#include "text/pipeline/tokenizer_json.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "text/pipeline/byte_letters.hpp"
#include "text/pipeline/pipeline_tokenizer.hpp"

namespace godwit::pipeline {
namespace {

using Json = nlohmann::json;

/// In memory, a value takes up to a hundred times the bytes of its text. GPT-NeoX's has 100,000.
constexpr std::ptrdiff_t kMostValues = 1 << 22;

/// What the added token that ends a document is usually called, in the order in which they are
/// tried.
constexpr auto kEndSpellings = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<|eos|>", "<EOS>", "[EOS]"});

const std::string& text_of(const Json& value) { return value.get_ref<const std::string&>(); }

TokenId id_of(const Json& id, std::string_view token) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= Vocabulary::kMaxSize) {
    fail(ErrorCode::BadFormat, "the id of {} is not a number from 0 to {}", quote(token),
         Vocabulary::kMaxSize - 1);
  }
  return id.get<TokenId>();
}

void add_once(Vocabulary& vocabulary, TokenId token, std::string_view piece) {
  if (!vocabulary.piece(token).empty())
    fail(ErrorCode::BadFormat, "the id {} is given twice", token);
  vocabulary.add(token, piece);
}

void check_length(TokenId token, std::string_view piece) {
  if (piece.size() <= Vocabulary::kMaxPieceBytes) return;
  fail(ErrorCode::BadFormat, "the token {} has {} bytes, and the limit is {}", token, piece.size(),
       Vocabulary::kMaxPieceBytes);
}

std::vector<AddedToken> read_added_tokens(const Json& file) {
  std::vector<AddedToken> tokens;
  Vocabulary seen;
  for (const Json& entry : field(file, "added_tokens")) {
    const Component options(entry, "added token");
    const std::string& content = text_of(entry.at("content"));
    const TokenId id = id_of(entry.at("id"), content);
    check_length(id, content);
    add_once(seen, id, content);
    tokens.push_back({id, content, options.flag("normalized"), options.flag("single_word"),
                      options.flag("lstrip"), options.flag("rstrip")});
  }
  return tokens;
}

Vocabulary read_spellings(const Json& model) {
  Vocabulary spellings;
  for (const auto& [spelling, id] : model.at("vocab").get_ref<const Json::object_t&>())
    add_once(spellings, id_of(id, spelling), spelling);
  if (spellings.size() == 0) fail(ErrorCode::BadFormat, "it lists no tokens");
  return spellings;
}

/// Each is "left right", or in newer files ["left", "right"].
void read_merges(const Json& model, Bpe& bpe) {
  for (const Json& merge : model.at("merges").get_ref<const Json::array_t&>()) {
    if (merge.is_array()) {
      bpe.add_merge(text_of(merge.at(0)), text_of(merge.at(1)));
      continue;
    }
    const std::string_view pair = text_of(merge);
    const std::size_t space = pair.find(' ');
    if (space == std::string::npos)
      fail(ErrorCode::BadFormat, "the merge {} is no pair", quote(pair));
    bpe.add_merge(pair.substr(0, space), pair.substr(space + 1));
  }
}

std::optional<TokenId> find_end_of_text(const Json& file, const std::vector<AddedToken>& tokens) {
  std::vector<std::string_view> names(kEndSpellings.begin(), kEndSpellings.end());
  const Json& stated = field(field(file, "role_to_token"), "eos_token");
  if (stated.is_string()) names.insert(names.begin(), text_of(stated));
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(tokens, name, &AddedToken::content);
    if (found != tokens.end()) return found->id;
  }
  return std::nullopt;
}

Vocabulary pieces_of(const Vocabulary& spellings, const std::vector<AddedToken>& added,
                     const Decoder& decoder) {
  Vocabulary pieces;
  std::uint64_t bytes = 0;
  const auto add = [&](TokenId token, const std::string& piece) {
    check_length(token, piece);
    bytes += piece.size();
    if (bytes > Vocabulary::kMaxBytes)
      fail(ErrorCode::BadFormat, "its tokens have more than {} bytes", Vocabulary::kMaxBytes);
    add_once(pieces, token, piece);
  };
  for (TokenId token = 0; token < spellings.size(); ++token) {
    if (!spellings.piece(token).empty())
      add(token, decoder.piece(std::string(spellings.piece(token))));
  }
  for (const AddedToken& token : added) {
    if (!spellings.piece(token.id).empty()) continue;
    // Its content is plain text, even among byte-level letters.
    add(token.id, decoder.byte_level() ? token.content : decoder.piece(token.content));
  }
  return pieces;
}

std::shared_ptr<const Tokenizer> read_bpe(const std::string& name, const Json& file) {
  const Json& fields = file.at("model");
  const Component model(fields, "model");
  const Json& dropout = field(fields, "dropout");
  if (!dropout.is_null() && dropout != 0) model.refuse("dropout");
  const Bpe::Options options{.prefix = model.text("continuing_subword_prefix"),
                             .suffix = model.text("end_of_word_suffix"),
                             .ignore_merges = model.flag("ignore_merges"),
                             .byte_fallback = model.flag("byte_fallback"),
                             .unknown = model.text("unk_token"),
                             .fuse_unknown = model.flag("fuse_unk")};

  Pipeline pipeline{read_added_tokens(file), read_preparation(file)};
  const Decoder decoder(file, pipeline.preparation, options);
  const Vocabulary spellings = read_spellings(fields);
  pipeline.pieces = pieces_of(spellings, pipeline.added_tokens, decoder);
  pipeline.margins = decoder.margins();
  pipeline.end_of_text = find_end_of_text(file, pipeline.added_tokens);
  Bpe bpe(spellings, options);
  read_merges(fields, bpe);
  pipeline.model = [bpe = std::move(bpe)](std::string_view word, std::vector<TokenId>& tokens) {
    bpe.encode(word, tokens);
  };
  return pipeline_tokenizer(name, std::move(pipeline));
}

/// Refuses a WordPiece or RwkvTrie model that does more than take the longest match among bytes.
void require_longest_match(const Json& file) {
  const Component model(file.at("model"), "model");
  const Preparation preparation = read_preparation(file);
  const bool word_piece = model.type() == "WordPiece";
  if (word_piece && !model.text("continuing_subword_prefix", "##").empty())
    model.refuse("continuing_subword_prefix");
  if (!preparation.normalizers.empty())
    fail(ErrorCode::Unsupported, "the model {} with a normalizer", quote(model.type()));
  if (preparation.pre_tokenizers.size() != (preparation.byte_level ? 1 : 0))
    fail(ErrorCode::Unsupported, "the model {} with a text that is split or prefixed",
         quote(model.type()));
  if (word_piece && !preparation.byte_level)
    fail(ErrorCode::Unsupported, "the model \"WordPiece\" without a ByteLevel pre-tokenizer");
}

/// A vocabulary such as World's. As in its other forms, the token that ends a document has no
/// bytes, so no text can spell it.
std::shared_ptr<const Tokenizer> read_longest_match(const std::string& name, const Json& file) {
  require_longest_match(file);
  const Vocabulary spellings = read_spellings(file.at("model"));
  Pipeline pipeline{read_added_tokens(file)};
  const auto is_zero = [](const AddedToken& token) { return token.id == 0; };
  const bool zero_ends =
      std::erase_if(pipeline.added_tokens, is_zero) > 0 || spellings.piece(0) == kEndSpellings[0];

  // Unused ids have spellings outside the alphabet.
  std::vector<std::string> pieces(spellings.size());
  for (TokenId token = zero_ends ? 1 : 0; token < spellings.size(); ++token) {
    pieces[token] = from_byte_letters(spellings.piece(token)).value_or("");
    check_length(token, pieces[token]);
  }
  auto plain = piece_tokenizer(name, std::move(pieces));
  if (pipeline.added_tokens.empty()) return plain;

  for (const AddedToken& token : pipeline.added_tokens)
    pipeline.pieces.add(token.id, token.content);
  for (TokenId token = 0; token < plain->size(); ++token) {
    if (pipeline.pieces.piece(token).empty()) pipeline.pieces.add(token, plain->piece(token));
  }
  pipeline.end_of_text = plain->end_of_text();
  pipeline.model = [plain](std::string_view text, std::vector<TokenId>& tokens) {
    std::ranges::copy(plain->encode(text), std::back_inserter(tokens));
  };
  return pipeline_tokenizer(name, std::move(pipeline));
}

std::shared_ptr<const Tokenizer> read_file(const std::string& name, std::string_view text) try {
  // This counts too many where tokens hold such marks, but never too few.
  const auto starts_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (std::ranges::count_if(text, starts_value) > kMostValues)
    fail(ErrorCode::BadFormat, "it has more than {} values", kMostValues);
  const Json file = Json::parse(text);
  const std::string version = Component(file, "file").text("version", "1.0");
  if (version != "1.0" && version != "2.0")
    fail(ErrorCode::Unsupported, "the version {}", quote(version));

  // Early files do not name their model.
  const Json& model = file.at("model");
  const std::string type = model.value("type", model.contains("merges") ? "BPE" : "unnamed");
  if (type == "BPE") return read_bpe(name, file);
  if (type == "WordPiece" || type == "RwkvTrie") return read_longest_match(name, file);
  fail(ErrorCode::Unsupported, "the model {}", quote(type));
} catch (const Json::parse_error& error) {
  const auto line = 1 + std::ranges::count(text.substr(0, error.byte - 1), '\n');
  fail(ErrorCode::BadFormat, "its JSON is cut short or not valid at line {}", line);
} catch (const Json::exception& error) {
  fail(ErrorCode::BadFormat, "a field is missing or of the wrong kind ({})", error.what());
}

}  // namespace

bool is_tokenizer_json(std::string_view text) {
  // A World vocabulary has only numbers for keys, but may hold any word as a token.
  const std::size_t key = text.find_first_not_of("{\" \t\r\n");
  return key != std::string_view::npos && text.find('{') < key &&
         (text[key] < '0' || text[key] > '9') &&
         (text.find("\"added_tokens\"") != std::string_view::npos ||
          text.find("\"pre_tokenizer\"") != std::string_view::npos ||
          text.find("\"RwkvTrie\"") != std::string_view::npos);
}

std::shared_ptr<const Tokenizer> load_tokenizer_json(const std::string& name,
                                                     std::string_view text) try {
  return read_file(name, text);
} catch (const Error& error) {
  if (error.code() == ErrorCode::OutOfMemory) throw;
  if (error.code() == ErrorCode::Unsupported) {
    fail(ErrorCode::Unsupported,
         "{} has {}, which Godwit does not support. It reads BPE with the usual normalizers and "
         "pre-tokenizers, and vocabularies such as World's.",
         name, error.what());
  }
  fail(ErrorCode::BadFormat, "{} is a damaged tokenizer.json: {}. Get an unchanged copy.", name,
       error.what());
}

int count_tokens(std::string_view text) {
  const Json file = Json::parse(text);
  auto count = static_cast<int>(field(field(file, "model"), "vocab").size());
  for (const Json& added : field(file, "added_tokens")) {
    const Json& id = field(added, "id");
    if (id.is_number_unsigned() && id < Vocabulary::kMaxSize)
      count = std::max(count, id.get<int>() + 1);
  }
  return count;
}

}  // namespace godwit::pipeline
