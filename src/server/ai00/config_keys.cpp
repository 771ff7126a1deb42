#include "server/ai00/config_keys.hpp"

#include <algorithm>
#include <array>

#include "engine/sampling_options.hpp"
#include "godwit/engine.hpp"
#include "graph/device.hpp"
#include "server/core/limits.hpp"

namespace godwit::server::ai00 {
namespace {

using Kind = Key::Kind;

constexpr double kMostFloat = std::numeric_limits<float>::max();
constexpr std::string_view kSchemes[] = {"None", "Int8", "Int6", "NF4", "SF4"};
constexpr std::string_view kPrecisions[] = {"Fp16", "Fp32"};
constexpr std::string_view kSpeculations[] = {"Auto", "Off"};
constexpr std::string_view kTemplates[] = {"world", "g1", "rwkv7", "raven"};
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

constexpr Key kBiasKeys[] = {
    {.name = "token", .kind = Kind::Integer, .required = true},
    {.name = "bias", .kind = Kind::Number, .least = -1e6, .most = 1e6, .required = true},
};

const auto kSamplingKeys = [] {
  std::array<Key, 15> keys{{{"mirostat_rate", Kind::Number, {}, {}, 0, 1}}};
  std::size_t count = 1;
  const Sampling sampling;
  for_each_sampling_option(sampling, [&](const SamplingOption& option, const auto& field) {
    const Key number{option.name, Kind::Number, {}, {}, option.range.least, option.range.most};
    keys.at(count++) = Overloads{
        [&](float) { return number; },
        [&](std::optional<float>) { return number; },
        [&](int) { return Key{option.name, Kind::Integer}; },
        [&](bool) { return Key{option.name, Kind::Flag}; },
        [&](const LogitBias&) {
          return Key{.name = option.name, .kind = Kind::Tables, .members = kBiasKeys};
        },
        [&](std::optional<Mirostat>) { return Key{option.name, Kind::Number, {}, {}, 0.01, 100}; },
        [&](Seed) { return Key{option.name, Kind::Integer, {}, {}, 0, 0x1p53}; },
    }(field);
  });
  return keys;
}();

constexpr auto kEngineLimitKeys =
    std::to_array<Key>({{"queue", Kind::Integer, {}, {}, 1},
                        {"device_cache_bytes", Kind::Integer, {}, {}, 0, kMostLimitBytes},
                        {"host_cache_bytes", Kind::Integer, {}, {}, 0, kMostLimitBytes},
                        {"parking_bytes", Kind::Integer, {}, {}, 0, kMostLimitBytes}});

template <std::size_t N, std::size_t M>
constexpr std::array<Key, N + M> concatenated(const std::array<Key, N>& first,
                                              const Key (&second)[M]) {
  std::array<Key, N + M> all{};
  std::ranges::copy(second, std::ranges::copy(first, all.begin()).out);
  return all;
}

/// What [model] and each of [[models]] have alike.
constexpr auto kKeysOfAnyModel = concatenated(
    kEngineLimitKeys, {
                          kChunkSize,
                          kMaxBatch,
                          kEmbedDevice,
                          {"speculate", Kind::Word, {}, {}, 0, 0, kSpeculations},
                          {"draft", Kind::Text},
                          {"reranker", Kind::Text},
                          {"id", Kind::Text},
                          {"aliases", Kind::Texts},
                          {"device", Kind::Text},
                          {"threads", Kind::Integer, {}, {}, 1, 1024},
                          {"instruction_set", Kind::Text},
                          {"gpu_layers", Kind::Integer},
                          {"state_precision", Kind::Word, {}, {}, 0, 0, kPrecisions},
                          {"quant_int6", Kind::Integer},
                          {"quant_nf4", Kind::Integer},
                          {"quant_sf4", Kind::Integer},
                          {"initial_state", Kind::Text},
                          {"template", Kind::Word, {}, {}, 0, 0, kTemplates},
                          {"system_name", Kind::Text},
                          {"user_name", Kind::Text},
                          {"assistant_name", Kind::Text},
                          {.name = "sampling", .kind = Kind::Table, .members = kSamplingKeys},
                      });

constexpr auto kModelKeys =
    concatenated(kKeysOfAnyModel, {
                                      {"path", Kind::Text, R"("assets/models")", "model_path"},
                                      {"name", Kind::Text, R"("")", "model_name"},
                                      kQuant,
                                      kQuantType,
                                      kPrecision,
                                      {.name = "stop",
                                       .kind = Kind::Anything,
                                       .unused = "each request gives its own stop strings"},
                                      retired("embed_layer"),
                                      retired("head_chunk_size"),
                                      retired("max_runtime_batch"),
                                      retired("state_chunk_size"),
                                      retired("turbo"),
                                  });

constexpr Key inherited(Key key) {
  key.fallback = {};
  return key;
}

constexpr auto kFurtherModelKeys =
    concatenated(kKeysOfAnyModel, {
                                      {"path", Kind::Text},
                                      {.name = "name", .kind = Kind::Text, .required = true},
                                      inherited(kQuant),
                                      inherited(kQuantType),
                                      inherited(kPrecision),
                                      {"tokenizer", Kind::Text},
                                      kLoras,
                                      kStates,
                                  });

constexpr std::string_view kLogLevels[] = {"debug", "info", "warn", "error", "off"};
constexpr std::string_view kLogFormats[] = {"text", "json"};
constexpr Key kServerKeys[] = {
    {"models_dir", Kind::Text},
    {"max_loaded", Kind::Integer, {}, {}, 1},
    {"data_dir", Kind::Text},
    {"keep_responses", Kind::Flag},
    {"log_level", Kind::Word, {}, {}, 0, 0, kLogLevels},
    {"log_format", Kind::Word, {}, {}, 0, 0, kLogFormats},
    {.name = "shared_cache", .kind = Kind::Text, .secret = true},
    {"shared_cache_bytes", Kind::Integer, {}, {}, 1, kMostLimitBytes},
    {"shared_cache_timeout", Kind::Number, {}, {}, 0.001, 3600},
    {"shared_cache_tokens", Kind::Integer, {}, {}, 1},
};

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

constexpr std::string_view kNoEmbedder = "it is for ai00's ONNX embedder";
constexpr Key kEmbedKeys[] = {
    {"model", Kind::Anything},
    {"name", Kind::Anything},
    {"reranker", Kind::Text},
    {.name = "endpoint", .kind = Kind::Text, .unused = kNoEmbedder},
    {.name = "home", .kind = Kind::Text, .unused = kNoEmbedder},
    {.name = "lib", .kind = Kind::Text, .unused = kNoEmbedder},
};

constexpr auto kLimitKeys = [] {
  std::array<Key, 19> keys{};
  std::ranges::copy(kEngineLimitKeys, keys.begin());
  std::size_t count = kEngineLimitKeys.size();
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
    {.name = "models", .kind = Kind::Tables, .members = kFurtherModelKeys},
    {.name = "server", .kind = Kind::Table, .members = kServerKeys},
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
    {"draft", Kind::Text, R"("")"},
    {"reranker", Kind::Text, R"("")"},
    kGrammar,
    kAdapter,
    retired("embed_layer"),
    retired("head_chunk_size"),
    retired("max_runtime_batch"),
    retired("state_chunk_size"),
    retired("turbo"),
};

}  // namespace

std::span<const Key> config_keys() { return kConfigKeys; }
std::span<const Key> keys_of_any_model() { return kKeysOfAnyModel; }
std::span<const Key> load_keys() { return kLoadKeys; }
std::span<const Key> state_keys() { return kStateKeys; }

}  // namespace godwit::server::ai00
