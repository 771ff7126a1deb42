#include <algorithm>
#include <string>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "text/bpe.hpp"
#include "text/unicode.hpp"
#include "text/words.hpp"

namespace godwit {
namespace {

using Json = nlohmann::json;

/// In memory, a value takes up to a hundred times the bytes of its text. GPT-NeoX's has 100,000.
constexpr std::ptrdiff_t kMostValues = 1 << 22;

/// The file spells each byte as a visible character: Latin-1's own, or the next from U+0100 on.
std::unordered_map<std::string, char> byte_alphabet() {
  std::unordered_map<std::string, char> alphabet;
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    std::string letter;
    append_utf8(visible ? byte : spare++, letter);
    alphabet[letter] = static_cast<char>(byte);
  }
  return alphabet;
}

/// Null if there is none.
const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

const std::string& text_of(const Json& value) { return value.get_ref<const std::string&>(); }

class Parser {
 public:
  explicit Parser(std::string_view name) : name_(name) {}

  BpeDefinition parse(std::string_view text) && {
    // This counts too many where tokens hold such marks, but never too few.
    const auto starts_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
    if (std::ranges::count_if(text, starts_value) > kMostValues)
      damaged(fmt::format("it has more than {} values", kMostValues));
    try {
      const Json root = Json::parse(text);
      check_steps(root);
      read_added_tokens(member(root, "added_tokens"));
      const auto& ids = root.at("model").at("vocab").get_ref<const Json::object_t&>();
      read_vocabulary(ids);
      read_merges(root.at("model").at("merges").get_ref<const Json::array_t&>(), ids);
    } catch (const Json::parse_error& error) {
      const auto line = 1 + std::ranges::count(text.substr(0, error.byte - 1), '\n');
      damaged(fmt::format("its JSON is cut short or not valid at line {}", line));
    } catch (const Json::exception& error) {
      damaged(fmt::format("a field is missing or of the wrong kind ({})", error.what()));
    }
    return std::move(result_);
  }

 private:
  [[noreturn]] void damaged(std::string_view cause) const {
    fail(ErrorCode::BadFormat, "{} is a damaged tokenizer.json: {}. Get an unchanged copy.", name_,
         cause);
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail(ErrorCode::Unsupported,
         "{} has {}, but Godwit reads only byte-level BPE like that of GPT-NeoX. Give the "
         "tokenizer that the model was trained with.",
         name_, what);
  }

  void require_type(const Json& step, std::string_view kind, std::string_view type) const {
    if (step.is_null()) refuse(fmt::format("no {}", kind));
    // Early files do not name their model.
    const std::string found = step.value("type", step.contains("merges") ? "BPE" : "unnamed");
    if (found != type) refuse(fmt::format("the {} {}", kind, quote(found)));
  }

  void require_off(const Json& step, std::initializer_list<const char*> options) const {
    for (const char* option : options) {
      const Json& value = member(step, option);
      const bool off = value.is_null() || value == false || value == 0 ||
                       (value.is_string() && text_of(value).empty());
      if (!off) refuse(fmt::format("the option {}", option));
    }
  }

  void check_steps(const Json& root) {
    require_type(root.at("model"), "model", "BPE");
    require_off(root.at("model"),
                {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges"});
    result_.nfc = !member(root, "normalizer").is_null();
    if (result_.nfc) require_type(root.at("normalizer"), "normalizer", "NFC");
    const Json& splitter = member(root, "pre_tokenizer");
    require_type(splitter, "pre-tokenizer", "ByteLevel");
    require_off(splitter, {"add_prefix_space"});
    if (!splitter.value("use_regex", true)) refuse("a pre-tokenizer without use_regex");
  }

  [[nodiscard]] TokenId id_of(const Json& id, std::string_view token) const {
    if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= Vocabulary::kMaxSize) {
      damaged(fmt::format("the id of {} is not a number from 0 to {}", quote(token),
                          Vocabulary::kMaxSize - 1));
    }
    return id.get<TokenId>();
  }

  void add(TokenId token, std::string_view piece) {
    if (!result_.vocabulary.piece(token).empty()) {
      damaged(fmt::format("the id {} is given twice", token));
    }
    result_.vocabulary.add(token, piece);
  }

  void read_added_tokens(const Json& entries) {
    for (const Json& entry : entries) {
      require_off(entry, {"single_word", "lstrip", "rstrip"});
      const std::string& content = text_of(entry.at("content"));
      const TokenId token = id_of(entry.at("id"), content);
      add(token, content);
      if (entry.value("normalized", false)) {
        result_.added_after_nfc.add(token, result_.nfc ? to_nfc(content) : content);
      } else {
        result_.added_before_nfc.add(token, content);
      }
      if (content == "<|endoftext|>") result_.end_of_text = token;
    }
  }

  void read_vocabulary(const Json::object_t& ids) {
    if (ids.empty()) damaged("it lists no tokens");
    const auto alphabet = byte_alphabet();
    for (const auto& [spelling, id] : ids) {
      const TokenId token = id_of(id, spelling);
      std::string piece;
      std::string letter;
      for (const char byte : spelling) {
        const auto found = alphabet.find(letter += byte);
        if (found == alphabet.end()) continue;
        piece += found->second;
        letter.clear();
      }
      if (!letter.empty()) piece = spelling;  // Outside the alphabet, a token stands for itself.
      if (letter.empty() && piece.size() == 1) {
        result_.byte_tokens[static_cast<unsigned char>(piece[0])] = token;
      }
      const bool added = !result_.added_before_nfc.piece(token).empty() ||
                         !result_.added_after_nfc.piece(token).empty();
      if (!added) add(token, piece);
    }
  }

  /// Each is "left right", or in newer files ["left", "right"].
  void read_merges(const Json::array_t& merges, const Json::object_t& ids) {
    const auto find = [&](const std::string& spelling) {
      const auto found = ids.find(spelling);
      if (found == ids.end())
        damaged(fmt::format("a merge needs the missing token {}", quote(spelling)));
      return found->second.get<TokenId>();
    };
    const auto add_merge = [&](const std::string& left, const std::string& right) {
      result_.merges.add(find(left), find(right), find(left + right));
    };
    for (const Json& merge : merges) {
      if (merge.is_array()) {
        add_merge(text_of(merge.at(0)), text_of(merge.at(1)));
        continue;
      }
      const std::string& pair = text_of(merge);
      const std::size_t space = pair.find(' ');
      if (space == std::string::npos) damaged(fmt::format("the merge {} is no pair", quote(pair)));
      add_merge(pair.substr(0, space), pair.substr(space + 1));
    }
  }

  std::string_view name_;
  BpeDefinition result_;
};

}  // namespace

bool is_tokenizer_json(std::string_view text) {
  // A World vocabulary has only numbers for keys, but may hold any word as a token.
  const std::size_t key = text.find_first_not_of("{\" \t\r\n");
  return key != std::string_view::npos && text.find('{') < key &&
         (text[key] < '0' || text[key] > '9') &&
         (text.find("\"added_tokens\"") != std::string_view::npos ||
          text.find("\"pre_tokenizer\"") != std::string_view::npos);
}

BpeDefinition parse_tokenizer_json(std::string_view name, std::string_view text) {
  return Parser(name).parse(text);
}

}  // namespace godwit
