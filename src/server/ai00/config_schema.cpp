#include "server/ai00/config_schema.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "graph/device.hpp"
#include "server/ai00/key_names.hpp"

namespace godwit::server::ai00 {
namespace {

enum class Kind { Flag, Integer, Number, Text, Texts, Word, Adapter, Table, Tables, Anything };

/// A key of a table. `fallback` is its default as JSON text; a key without one may stay absent.
struct Key {
  std::string_view name;
  Kind kind;
  std::string_view fallback;
  std::string_view alias;
  double least = 0;
  double most = std::numeric_limits<int>::max();
  std::span<const std::string_view> words;
  std::span<const Key> members;
  bool required = false;
  bool secret = false;
  std::string_view unused;  ///< Why it has no effect, if it has none.
};

constexpr double kMostFloat = std::numeric_limits<float>::max();
constexpr std::string_view kSchemes[] = {"None", "Int8", "Int6", "NF4", "SF4"};
constexpr std::string_view kPrecisions[] = {"Fp16", "Fp32"};
constexpr std::string_view kPlaces[] = {"Cpu", "Gpu"};

constexpr Key kQuant{"quant", Kind::Integer, "0"};
constexpr Key kQuantType{"quant_type", Kind::Word, R"("None")", {}, 0, 0, kSchemes};
constexpr Key kPrecision{"precision", Kind::Word, R"("Fp16")", {}, 0, 0, kPrecisions};
// Where these three are absent, they suit the device, as they do without a configuration.
constexpr Key kEmbedDevice{"embed_device", Kind::Word, {}, {}, 0, 0, kPlaces};
constexpr Key kChunkSize{"token_chunk_size", Kind::Integer, {}, {}, 0, Capacity::kMost};
constexpr Key kMaxBatch{"max_batch", Kind::Integer, {}, {}, 1, EngineOptions::kMostBatch};
constexpr Key kAdapter{"adapter", Kind::Adapter, R"("Auto")"};

constexpr Key retired(std::string_view name) {
  return {.name = name, .kind = Kind::Anything, .unused = "ai00 itself no longer reads it"};
}

constexpr Key kModelKeys[] = {
    {"path", Kind::Text, R"("assets/models")", "model_path"},
    {"name", Kind::Text, R"("")", "model_name"},
    kQuant,
    kQuantType,
    kPrecision,
    kChunkSize,
    kMaxBatch,
    kEmbedDevice,
    {.name = "stop", .kind = Kind::Anything, .unused = "each request gives its own stop strings"},
    retired("embed_layer"),
    retired("head_chunk_size"),
    retired("max_runtime_batch"),
    retired("state_chunk_size"),
    retired("turbo"),
};

constexpr Key kLoraKeys[] = {
    {.name = "path", .kind = Kind::Text, .required = true},
    {"alpha", Kind::Number, {}, {}, -kMostFloat, kMostFloat},
};
constexpr Key kLoras{.name = "lora", .kind = Kind::Tables, .fallback = "[]", .members = kLoraKeys};

constexpr Key kStateKeys[] = {
    {.name = "path", .kind = Kind::Text, .required = true},
    {"name", Kind::Text},
    {"id", Kind::Text},
    {"default", Kind::Flag, "false"},
};
constexpr Key kStates{
    .name = "state", .kind = Kind::Tables, .fallback = "[]", .members = kStateKeys};

constexpr Key kTokenizerKeys[] = {
    {"path", Kind::Text, R"("assets/tokenizer/rwkv_vocab_v20230424.json")"}};

constexpr Key kGrammarKeys[] = {
    {"enable_bytes_cache", Kind::Flag, "true"},
    {"start_nonterminal", Kind::Text, R"("start")"},
};
constexpr Key kGrammar{
    .name = "bnf", .kind = Kind::Table, .fallback = "{}", .members = kGrammarKeys};

constexpr Key kAppKeyKeys[] = {
    {.name = "app_id", .kind = Kind::Text, .required = true},
    {.name = "secret_key", .kind = Kind::Text, .required = true, .secret = true},
};

constexpr Key kListenKeys[] = {
    {"ip", Kind::Text, R"("127.0.0.1")"},
    {"port", Kind::Integer, "65530", {}, 0, 65535},
    {"domain", Kind::Text, R"("local")"},
    {"tls", Kind::Flag, "false"},
    {"acme", Kind::Flag, "false"},
    {"force_pass", Kind::Flag, "false"},
    {"expire_sec", Kind::Integer, "86400", {}, 1, std::numeric_limits<std::uint32_t>::max()},
    {.name = "slot", .kind = Kind::Text, .fallback = R"("")", .secret = true},
    {.name = "app_keys",
     .kind = Kind::Tables,
     .fallback = "[]",
     .members = kAppKeyKeys,
     .secret = true},
    {.name = "api_keys", .kind = Kind::Texts, .secret = true},
    {"allow_origins", Kind::Texts},
    {"allow_hosts", Kind::Texts},
    {"certificate", Kind::Text},
    {"private_key", Kind::Text},
};

constexpr Key kWebKeys[] = {{"path", Kind::Text, R"("assets/www/index.zip")"}};

constexpr std::string_view kNoEmbedder = "/api/oai/embeds answers from the RWKV model";
constexpr Key kEmbedKeys[] = {
    {.name = "model", .kind = Kind::Anything, .unused = kNoEmbedder},
    {.name = "name", .kind = Kind::Anything, .unused = kNoEmbedder},
    {.name = "endpoint", .kind = Kind::Text, .unused = kNoEmbedder},
    {.name = "home", .kind = Kind::Text, .unused = kNoEmbedder},
    {.name = "lib", .kind = Kind::Text, .unused = kNoEmbedder},
};

constexpr auto kLimitKeys = [] {
  std::array<Key, 18> keys{{{"queue", Kind::Integer, {}, {}, 1},
                            {"device_cache_bytes", Kind::Integer, {}, {}, 0, kMostLimitBytes},
                            {"host_cache_bytes", Kind::Integer, {}, {}, 0, kMostLimitBytes},
                            {"parking_bytes", Kind::Integer, {}, {}, 0, kMostLimitBytes}}};
  std::size_t count = 4;
  ServerLimits limits;
  for_each_limit(limits, [&]<class T>(const LimitOption& option, const T& /*field*/) {
    const Kind kind = std::is_integral_v<T> ? Kind::Integer : Kind::Number;
    keys.at(count++) = {option.key, kind, {}, {}, option.least, option.most};
  });
  return keys;
}();
static_assert(!kLimitKeys.back().name.empty(), "The array must have one element for each limit.");

constexpr Key kConfigKeys[] = {
    {.name = "model", .kind = Kind::Table, .fallback = "{}", .members = kModelKeys},
    kLoras,
    kStates,
    {.name = "tokenizer", .kind = Kind::Table, .fallback = "{}", .members = kTokenizerKeys},
    kGrammar,
    kAdapter,
    {.name = "listen", .kind = Kind::Table, .fallback = "{}", .members = kListenKeys},
    {.name = "web", .kind = Kind::Table, .members = kWebKeys},
    {.name = "embed", .kind = Kind::Table, .members = kEmbedKeys},
    {.name = "limits", .kind = Kind::Table, .members = kLimitKeys},
};

constexpr Key kLoadKeys[] = {
    {.name = "model_path", .kind = Kind::Text, .required = true},
    kLoras,
    kStates,
    kQuant,
    kQuantType,
    kPrecision,
    kChunkSize,
    kMaxBatch,
    kEmbedDevice,
    {"tokenizer_path", Kind::Text, R"("")"},
    {"initial_state", Kind::Text, R"("")"},
    {"chat_template", Kind::Text, R"("")"},
    kGrammar,
    kAdapter,
    retired("embed_layer"),
    retired("head_chunk_size"),
    retired("max_runtime_batch"),
    retired("state_chunk_size"),
    retired("turbo"),
};

schema::Schema table_schema(std::span<const Key> keys);

schema::Schema value_schema(const Key& key) {
  switch (key.kind) {
    case Kind::Flag: return schema::boolean();
    case Kind::Integer: return schema::integer().least(key.least).most(key.most);
    case Kind::Number: return schema::number();
    case Kind::Text: return schema::string();
    case Kind::Texts: return schema::array(schema::string());
    case Kind::Word: return schema::one_of({key.words.begin(), key.words.end()});
    case Kind::Adapter:
      return schema::any_of({schema::one_of({"Auto", "Economical"}),
                             schema::object({{"Manual", schema::integer().least(0)}})});
    case Kind::Table: return table_schema(key.members);
    case Kind::Tables: return schema::array(table_schema(key.members));
    default: return schema::anything();
  }
}

schema::Schema table_schema(std::span<const Key> keys) {
  schema::Fields fields;
  for (const Key& key : keys) {
    if (!key.unused.empty()) continue;
    schema::Schema value = value_schema(key);
    if (!key.fallback.empty()) value = value.by_default(Json::parse(key.fallback));
    fields.emplace_back(key.name, key.required ? value.required() : value);
  }
  return schema::request(fields);
}

/// The dotted paths of the keys that have an effect.
void add_paths(std::span<const Key> keys, const std::string& table,
               std::vector<std::string>& paths) {
  for (const Key& key : keys) {
    if (!key.unused.empty()) continue;
    paths.push_back(table + std::string(key.name));
    add_paths(key.members, table + std::string(key.name) + ".", paths);
  }
}

const Key* find_key(std::span<const Key> keys, std::string_view name) {
  const auto found = std::ranges::find_if(keys, [&](const Key& key) {
    return name == key.name || (!key.alias.empty() && name == key.alias);
  });
  return found != keys.end() ? &*found : nullptr;
}

/// Checks the names of one whole configuration or request.
class KeyChecker {
 public:
  /// Without `warn`, every unknown key is refused. With it, only one that looks like a known key.
  explicit KeyChecker(std::span<const Key> keys, Warn warn = {}) : warn_(std::move(warn)) {
    add_paths(keys, "", paths_);
  }

  void check(std::span<const Key> keys, const Json& given, const std::string& table = "") const {
    if (given.is_array()) {
      for (const Json& item : given) check(keys, item, table);
    }
    if (!given.is_object()) return;
    for (const auto& member : given.items()) {
      const Key* key = find_key(keys, member.key());
      if (key == nullptr && !member.value().is_null()) unknown(table, member.key(), member.value());
      if (key != nullptr && !key->members.empty())
        check(key->members, member.value(), table + member.key() + ".");
      if (key == nullptr || key->kind != Kind::Adapter || !member.value().is_object()) continue;
      // In TOML, the keys that follow [adapter.Auto] land in it.
      for (const auto& choice : member.value().items())
        check({}, choice.value(), table + member.key() + "." + choice.key() + ".");
    }
  }

 private:
  void unknown(const std::string& table, const std::string& name, const Json& value) const {
    NearestKey nearest = nearest_key(table, name, paths_);
    // A table's first key may tell what the table was meant to be.
    if (!nearest.close && value.is_object() && !value.empty()) {
      const NearestKey inner = nearest_key(table + name + ".", value.begin().key(), paths_);
      if (inner.close) nearest = inner;
    }
    const std::string shown = quote(table + name);
    if (warn_ && !nearest.close) return warn_(fmt::format("{} is unknown, and is ignored.", shown));
    fail(ErrorCode::InvalidArgument, "the key {} is unknown. {} {}{}", shown,
         nearest.close ? "Did you mean" : "The nearest is", nearest.path,
         nearest.close ? "?" : "; docs/configuration.md lists them all.");
  }

  Warn warn_;
  std::vector<std::string> paths_;
};

Json fold_case(std::span<const Key> keys, const Json& given, const std::string& table) {
  if (keys.empty() || !given.is_structured()) return given;
  Json folded = given.is_array() ? Json::array() : Json::object();
  for (const auto& member : given.items()) {
    if (given.is_array()) {
      folded.push_back(fold_case(keys, member.value(), table));
      continue;
    }
    const Key* key = find_key(keys, lower_case(member.key()));
    const std::string name = key != nullptr ? lower_case(member.key()) : member.key();
    if (folded.contains(name)) {
      fail(ErrorCode::InvalidArgument,
           "{}{} is given twice, in different letter case. Give it once.", table, name);
    }
    folded[name] = key != nullptr ? fold_case(key->members, member.value(), table + name + ".")
                                  : member.value();
  }
  return folded;
}

[[noreturn]] void refuse(const std::string& path, std::string_view wanted, const Json& value,
                         bool secret = false) {
  std::string found = value.is_object() ? "a table" : value.is_array() ? "a list" : "a date";
  if (value.is_primitive() && !value.is_binary()) {
    found = secret                    ? fmt::format("a {}", value.type_name())
            : value.is_string()       ? quote(value.get<std::string>())
            : value.is_number_float() ? fmt::to_string(value.get<double>())
                                      : value.dump();
  }
  fail(ErrorCode::InvalidArgument, "{} must be {}, but it is {}.", path, wanted, found);
}

Json checked_number(const Key& key, const Json& value, const std::string& path) {
  const bool whole = key.kind == Kind::Integer;
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (number >= key.least && number <= key.most && (!whole || number == std::floor(number)))
    return whole ? Json(static_cast<std::int64_t>(number)) : Json(number);
  refuse(path, fmt::format("a {}number from {} to {}", whole ? "whole " : "", key.least, key.most),
         value);
}

/// "Auto", "Economical" or {"Manual": N}. TOML writes the first two as tables too.
Json checked_adapter(const Json& value, const std::string& path) {
  if (value.is_object() && value.empty()) return "Auto";
  const bool table = value.is_object() && value.size() == 1;
  const std::string word = lower_case(table               ? value.begin().key()
                                      : value.is_string() ? value.get<std::string>()
                                                          : "");
  if (word == "auto") return "Auto";
  if (word == "economical") return "Economical";
  if (table && word == "manual")
    return {{"Manual", checked_number({.kind = Kind::Integer}, value.front(), path + ".Manual")}};
  refuse(path, "exactly one of Auto, Economical and Manual = N", table ? Json(word) : value);
}

Json complete(std::span<const Key> keys, const Json& given, const std::string& path,
              const Warn& warn);

Json checked(const Key& key, const Json& value, const std::string& path, const Warn& warn) {
  const auto require = [&](bool holds, std::string_view wanted) {
    if (!holds) refuse(path, wanted, value, key.secret);
  };
  switch (key.kind) {
    case Kind::Flag: require(value.is_boolean(), "true or false"); break;
    case Kind::Text: require(value.is_string(), "a string"); break;
    case Kind::Integer:
    case Kind::Number: return checked_number(key, value, path);
    case Kind::Adapter: return checked_adapter(value, path);
    case Kind::Word: {
      const std::string text = lower_case(value.is_string() ? value.get<std::string>() : "");
      const auto word = std::ranges::find(key.words, text, lower_case);
      require(word != key.words.end(), fmt::format("one of {}", fmt::join(key.words, ", ")));
      return *word;
    }
    case Kind::Table:
      require(value.is_object(), "a table");
      return complete(key.members, value, path + ".", warn);
    case Kind::Texts:
    case Kind::Tables: {
      Key item = key;
      item.kind = key.kind == Kind::Texts ? Kind::Text : Kind::Table;
      if (!value.is_array()) return Json::array({checked(item, value, path, warn)});
      Json items = Json::array();
      for (const Json& each : value)
        items.push_back(checked(item, each, fmt::format("{}[{}]", path, items.size()), warn));
      return items;
    }
    case Kind::Anything: break;
  }
  return value;
}

Json complete(std::span<const Key> keys, const Json& given, const std::string& path,
              const Warn& warn) {
  const auto find = [&](std::string_view name) -> const Json* {
    const auto found = given.find(std::string(name));
    return name.empty() || found == given.end() || found->is_null() ? nullptr : &*found;
  };
  Json table = Json::object();
  for (const Key& key : keys) {
    const std::string name(key.name);
    const Json* value = find(key.name);
    if (const Json* aliased = find(key.alias); aliased && std::exchange(value, aliased)) {
      fail(ErrorCode::InvalidArgument, "{0}{1} and {0}{2} are one key. Give only one of them.",
           path, name, key.alias);
    }
    if (value) {
      table[name] = checked(key, *value, path + name, warn);
      if (!key.unused.empty()) warn(fmt::format("{}{} has no effect: {}.", path, name, key.unused));
    } else if (key.required) {
      fail(ErrorCode::InvalidArgument, "{}{} is missing.", path, name);
    } else if (!key.fallback.empty()) {
      table[name] = checked(key, Json::parse(key.fallback), path + name, warn);
    }
  }
  return table;
}

}  // namespace

schema::Schema load_request_schema() { return table_schema(kLoadKeys).named("Ai00Load"); }
schema::Schema state_file_schema() { return table_schema(kStateKeys); }

Json with_keys_in_lower_case(const Json& config) { return fold_case(kConfigKeys, config, ""); }

Json complete_config(const Json& given, const Warn& warn) {
  const Json folded = with_keys_in_lower_case(given);
  KeyChecker(kConfigKeys).check(kConfigKeys, folded);
  return complete(kConfigKeys, folded, "", warn);
}

Json complete_load_request(const Json& given, const Warn& warn) {
  KeyChecker(kLoadKeys, warn).check(kLoadKeys, given);
  return complete(kLoadKeys, given, "", warn);
}

Json complete_state(const Json& given, const Warn& warn) {
  KeyChecker(kStateKeys, warn).check(kStateKeys, given);
  return complete(kStateKeys, given, "", warn);
}

}  // namespace godwit::server::ai00
