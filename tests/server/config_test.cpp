#include "server/ai00/config.hpp"

#include <gmock/gmock.h>

#include "server/ai00/paths.hpp"
#include "server/core/adapters.hpp"
#include "server/core/admin_gate.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/links.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;
using test::fails_with;
using testing::ElementsAre;
using testing::HasSubstr;

class Config : public testing::Test {
 protected:
  Settings read(std::string_view text) {
    test::write_file(folder / "Config.toml", text);
    return read_config(folder / "Config.toml",
                       [this](const std::string& warning) { warnings.push_back(warning); });
  }

  std::string failure_of(std::string_view text) {
    try {
      read(text);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  test::TemporaryFolder folder;
  std::vector<std::string> warnings;
};

TEST_F(Config, AnEmptyFileHasAi00sDefaultsWhereTheyAreSafeAndFast) {
  const Settings settings = read("");
  EXPECT_EQ(settings.model.engine.max_batch, EngineOptions().max_batch);
  EXPECT_EQ(settings.model.options.token_chunk_size, ModelOptions().token_chunk_size);
  EXPECT_FALSE(settings.model.options.embed_on_cpu);
  EXPECT_EQ(settings.listen.ip, "127.0.0.1");
  EXPECT_EQ(settings.listen.port, 65530);
  EXPECT_FALSE(settings.listen.tls);
  EXPECT_FALSE(settings.admin.force_pass);
  EXPECT_EQ(settings.admin.signing_secret, "");
  EXPECT_EQ(settings.web_archive, "");
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(Config, SpeculationIsOnUnlessTurnedOffAndTheDraftIsInTheModelsFolder) {
  EXPECT_EQ(read("").model.engine.speculate, Speculation::Auto);
  const Settings settings =
      read("[model]\npath = 'weights'\nspeculate = 'off'\ndraft = 'small.st'");
  EXPECT_EQ(settings.model.engine.speculate, Speculation::Off);
  EXPECT_EQ(fs::path(settings.model.options.draft), "weights/small.st");
  EXPECT_THAT(failure_of("[model]\nspeculate = 'on'"), HasSubstr("speculate"));
}

TEST_F(Config, EachModelHasItsOwnKeysAndInheritsTheRest) {
  const Settings settings = read(R"(
    [model]
    name = "demo"
    precision = "Fp32"
    quant_nf4 = 2
    threads = 3
    template = "raven"
    aliases = ["gpt"]
    sampling = { temperature = 0.5, seed = 7, logit_bias = [{ token = 3, bias = -5 }] }
    [[lora]]
    path = "first.lora"
    [[models]]
    name = "plain.pth"
    [[models]]
    path = "elsewhere"
    name = "plain.pth"
    id = "tuned"
    device = "CUDA:0, cuda:1"
    quant = 4
    quant_type = "Int8"
    state_precision = "Fp16"
    gpu_layers = 5
    instruction_set = "avx2"
    tokenizer = "words.json"
    initial_state = "start.state"
    draft = "rwkv7-g1-0.1b"
    template = "G1"
    user_name = "Question"
    host_cache_bytes = 9
    sampling = { mirostat = 2, mirostat_rate = 0.5 }
    lora = [{ path = "own.lora" }]
    state = [{ path = "a.state", id = "a" }]
    [limits]
    host_cache_bytes = 8
    [server]
    models_dir = "more"
    max_loaded = 2
    data_dir = "data"
    keep_responses = true
    log_format = "JSON"
    shared_cache = "shared"
  )");
  EXPECT_EQ(settings.model.name, "demo");
  EXPECT_EQ(settings.model.options.chat_template, ChatTemplate::raven());
  EXPECT_THAT(settings.model.aliases, ElementsAre("gpt"));
  EXPECT_EQ(std::tuple(settings.models_folder, settings.max_loaded, settings.data_folder),
            std::tuple("more", 2, "data"));
  EXPECT_TRUE(settings.keep_responses && settings.log.json);

  ASSERT_EQ(settings.further_models.size(), 2);
  for (const ModelSettings& plain : {settings.further_models[0], settings.common}) {
    const ModelOptions& options = plain.options;
    EXPECT_EQ(std::tuple(options.precision, options.quantisation.nf4, options.threads),
              std::tuple(Precision::Fp32, 2, 3));
    EXPECT_TRUE(options.loras.empty() && !options.chat_template && plain.aliases.empty());
    EXPECT_EQ(plain.engine.host_cache_bytes, 8);
    EXPECT_EQ(plain.engine.shared_cache.address, "shared");
    EXPECT_EQ(plain.defaults.seed, 7);
    EXPECT_EQ(plain.defaults.sampling->temperature, 0.5F);
    EXPECT_EQ(plain.defaults.sampling->bias.at(3), -5);
  }

  const ModelSettings& tuned = settings.further_models[1];
  const ModelOptions& options = tuned.options;
  EXPECT_EQ(std::tuple(fs::path(tuned.name), tuned.id), std::tuple("elsewhere/plain.pth", "tuned"));
  EXPECT_THAT(split_devices(options.device), ElementsAre("cuda:0", "cuda:1"));
  EXPECT_EQ(std::tuple(options.quantisation.int8, options.quantisation.nf4, options.gpu_layers),
            std::tuple(4, 0, 5));
  EXPECT_EQ(options.state_precision, Precision::Fp16);
  EXPECT_EQ(std::tuple(options.instruction_set, options.tokenizer, options.state, options.draft),
            std::tuple("avx2", "words.json", "elsewhere/start.state", "rwkv7-g1-0.1b"));
  EXPECT_EQ(options.chat_template, ChatTemplate::g1());
  EXPECT_EQ(options.speakers.user, "Question");
  EXPECT_EQ(options.loras.at(0).file, "elsewhere/own.lora");
  EXPECT_EQ(tuned.states.at(0).id, "a");
  EXPECT_EQ(tuned.engine.host_cache_bytes, 9);
  EXPECT_EQ(tuned.defaults.sampling->mirostat->rate, 0.5F);
}

TEST_F(Config, WithoutANameInModelTheFirstOfModelsIsTheDefault) {
  const std::string two = "[[models]]\nname = 'demo'\n[[models]]\nname = 'b.pth'\n";
  Settings settings = read(two);
  choose_default_model(settings);
  EXPECT_EQ(settings.model.name, "demo");
  EXPECT_EQ(settings.further_models.size(), 1);
  settings = read(two + "[[lora]]\npath = 'a'");
  EXPECT_TRUE(fails_with([&] { choose_default_model(settings); }, ErrorCode::InvalidArgument,
                         {"[[models.lora]]"}));
  EXPECT_THAT(failure_of(two + "device = 'cpu,'"), HasSubstr("with commas"));
  EXPECT_THAT(failure_of(two + "sampling.top_p = 2"), HasSubstr("models[1].sampling.top_p"));
  EXPECT_THAT(failure_of(two + "templat = 'g1'"), HasSubstr("models.template"));
}

TEST_F(Config, EveryKeyReachesTheSettings) {
  const Settings settings = read(R"(
    [model]
    model_path = "weights"
    model_name = "a.st"
    quant = 3
    quant_type = "nf4"
    precision = "FP32"
    token_chunk_size = 33
    max_batch = 5
    embed_device = "gpu"
    [[lora]]
    path = "weights/b.lora"
    alpha = 192
    [[state]]
    path = "c.state"
    name = "poet"
    id = "6a9c60a4-0f4c-40b1-a31f-987f73e20315"
    default = true
    [tokenizer]
    path = "words.json"
    [bnf]
    start_nonterminal = "root"
    [adapter]
    manual = 1
    [listen]
    ip = "::1"
    port = 8000
    domain = "example.org"
    slot = "signing"
    force_pass = true
    expire_sec = 60
    api_keys = ["one", "two"]
    allow_origins = ["HTTPS://Example.org:443/", "http://a.test:81", "null"]
    allow_hosts = "LLM.example:8000"
    certificate = "c.pem"
    private_key = "k.pem"
    [[listen.app_keys]]
    app_id = "app"
    secret_key = "shh"
    [web]
    [limits]
    body_bytes = 5_000_000_000
    queue = 7
    queue_bytes = 9
    parking_bytes = 8
    states = 2
    host_cache_bytes = 0
  )");
  const ModelOptions& options = settings.model.options;
  EXPECT_EQ(fs::path(settings.model.name), "weights/a.st");
  EXPECT_EQ(options.quantisation.of_layer(2), Scheme::NF4);
  EXPECT_EQ(options.quantisation.of_layer(3), Scheme::None);
  EXPECT_EQ(options.precision, Precision::Fp32);
  EXPECT_EQ(options.token_chunk_size, 64);
  EXPECT_EQ(settings.model.engine.max_batch, 5);
  EXPECT_FALSE(options.embed_on_cpu);
  EXPECT_EQ(options.loras.at(0).file, "weights/b.lora");
  EXPECT_EQ(options.loras.at(0).blend.rules.back().alpha, 192);
  const StateFile& state = settings.model.states.at(0);
  EXPECT_EQ(state.path, "weights/c.state");
  EXPECT_EQ(state.name, "poet");
  EXPECT_EQ(state.id, "6a9c60a4-0f4c-40b1-a31f-987f73e20315");
  EXPECT_TRUE(state.is_default);
  EXPECT_EQ(options.tokenizer, "words.json");
  EXPECT_EQ(settings.model.grammar.start_nonterminal, "root");
  EXPECT_EQ(adapter_index(options.device), 1);
  EXPECT_EQ(settings.listen.ip, "::1");
  EXPECT_EQ(settings.listen.port, 8000);
  EXPECT_TRUE(settings.listen.tls);
  EXPECT_THAT(settings.listen.api_keys, ElementsAre("one", "two"));
  EXPECT_THAT(settings.listen.allowed.origins,
              ElementsAre("https://example.org", "http://a.test:81", "null"));
  EXPECT_THAT(settings.listen.allowed.hosts, ElementsAre("llm.example"));
  EXPECT_EQ(settings.limits.queue_bytes, 9U);
  EXPECT_EQ(settings.model.engine.parking_bytes, 8U);
  EXPECT_EQ(settings.listen.certificate, "c.pem");
  EXPECT_EQ(settings.listen.private_key, "k.pem");
  EXPECT_EQ(settings.admin.signing_secret, "signing");
  EXPECT_TRUE(settings.admin.force_pass);
  EXPECT_EQ(settings.admin.token_seconds, 60);
  EXPECT_EQ(settings.admin.app_keys.at(0).secret, "shh");
  EXPECT_EQ(settings.web_archive, "assets/www/index.zip");
  EXPECT_EQ(settings.limits.http.body_bytes, 5'000'000'000U);
  EXPECT_EQ(settings.limits.states, 2);
  EXPECT_EQ(settings.model.engine.max_queue, 7);
  EXPECT_EQ(settings.model.engine.host_cache_bytes, 0U);
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(Config, KeysThatDoNothingAreNamed) {
  read(R"(
    model = { turbo = true, stop = ["\n\n"], quant = 4 }
    embed.name = { MultilingualE5Small = {} }
  )");
  EXPECT_THAT(warnings, testing::UnorderedElementsAre(HasSubstr("model.turbo has no effect"),
                                                      HasSubstr("model.stop has no effect"),
                                                      HasSubstr("quant has no effect"),
                                                      HasSubstr("embed.name has no effect")));
}

TEST_F(Config, AnUnknownKeyIsRefusedWithTheNearestRightOne) {
  for (const auto& [text, nearest] : std::vector<std::pair<std::string, std::string>>{
           {"api_key = 'k'", "Did you mean listen.api_keys?"},
           {"listen.api_key = 'k'", "Did you mean listen.api_keys?"},
           {"listen.apikeys = ['k']", "Did you mean listen.api_keys?"},
           {"model.api_keys = ['k']", "Did you mean listen.api_keys?"},
           {"server.api_keys = ['k']", "Did you mean listen.api_keys?"},
           {"[[listen.app_keys]]\napi_keys = ['k']", "Did you mean listen.api_keys?"},
           {"lora = [{ path = 'a', lora_alpha = 8 }]", "Did you mean lora.alpha?"},
           {"model.lora_alpha = 8", "Did you mean lora.alpha?"},
           {"[[loras]]\npath = 'a'", "Did you mean lora?"},
           {"[[model.lora]]\npath = 'a'", "Did you mean lora?"},
           {"state = [{ path = 'a', defualt = true }]", "Did you mean state.default?"},
           {"model.max_bacth = 2", "Did you mean model.max_batch?"},
           {"[lisen]", "Did you mean listen?"},
           {"limits.altogether_else = 1", "The nearest is limits."}}) {
    EXPECT_THAT(failure_of(text), testing::AllOf(HasSubstr("is unknown"), HasSubstr(nearest)))
        << text;
  }
}

TEST_F(Config, LetterCaseDoesNotMatter) {
  const Settings settings = read("[Listen]\nAPI_KEYS = ['Key']\n[[LoRA]]\nPath = 'a'\nAlpha = 8");
  EXPECT_THAT(settings.listen.api_keys, ElementsAre("Key"));
  EXPECT_EQ(settings.model.options.loras.at(0).blend.rules.back().alpha, 8);
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(Config, BadValuesAreRefusedByName) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"model.max_batch = 0", "model.max_batch must be a whole number from 1 to 1024"},
           {"model.quant = 1.5", "model.quant must be a whole number"},
           {"model.quant_type = 'int4'", "one of None, Int8, Int6, NF4, SF4, but it is \"int4\""},
           {"model = { name = 'a', model_name = 'b' }", "are one key"},
           {"model.name = '../a.st'", "may not contain \"..\""},
           {"model = 3", "model must be a table"},
           {"lora = [{ path = 'a', alpha = nan }]", "lora[0].alpha must be a number"},
           {"state = [{ id = 'a' }]", "state[0].path is missing"},
           {"state = [{ path = 'a', id = 'x' }, { path = 'b', id = 'x' }]", "two states"},
           {"adapter = { Auto = {}, Manual = 0 }", "exactly one of"},
           {"[adapter.Auto]\napi_keys = ['k']", "listen.api_keys"},
           {"listen.port = 2024-01-01", "but it is a date"},
           {"listen.acme = true", "reverse proxy"},
           {"listen.api_keys = ['']", "empty key"},
           {"listen.api_keys = ['k', ' ']", "empty key"},
           {"listen = { port = 1, PORT = 2 }", "listen.port is given twice"},
           {"listen.allow_origins = ['example.org']", "such as https://example.org"},
           {"listen.allow_origins = ['https://*.example.org']", "allow_origins"},
           {"listen.allow_hosts = ['https://example.org']", "such as example.org"},
           {"\n[model\n", "line 2"}}) {
    EXPECT_THAT(failure_of(text), testing::AllOf(HasSubstr("Config.toml"), HasSubstr(message)));
  }
}

TEST_F(Config, DeepNestingIsRefused) {
  for (const int depth : {2'048, 32'000}) {
    std::string key = "a";
    for (int i = 0; i < depth; ++i) key += ".a";
    EXPECT_THAT(failure_of(key + " = 1"), HasSubstr("nested too deeply"));
  }
}

TEST_F(Config, NoMessageShowsASecret) {
  for (const char* text :
       {"listen.slot = 987654", "listen.slot = 987654x", "listen.slot = tr987654",
        "listen.api_keys = [\n987654]", "listen.app_keys = '987654'",
        "listen.app_keys = [{ app_id = 'a', secret_key = 987654 }]"}) {
    const std::string message = failure_of(text);
    EXPECT_THAT(message, HasSubstr("Config.toml"));
    EXPECT_THAT(message.substr(message.find("Config.toml")), testing::Not(HasSubstr("98")));
  }
}

TEST(ForcePass, DoesNotHoldForAnotherMachineThatClaimsALoopbackHost) {
  const AdminGate gate({.force_pass = true});
  http::Request request{.method = "POST", .headers = {{"host", "localhost"}}};
  EXPECT_TRUE(gate.refusal(request));
  request.from_loopback = true;
  EXPECT_FALSE(gate.refusal(request));
}

TEST(Paths, OneFileHasSeveralNames) {
  EXPECT_EQ(path_in("assets/models", "a.st"), "assets/models/a.st");
  EXPECT_EQ(path_in("assets/models/", "assets/models/a.st"), "assets/models/a.st");
  EXPECT_EQ(path_in("./assets/models", "assets/models/a.st"), "assets/models/a.st");
  EXPECT_EQ(path_in("../models", "../models/a.st"), "../models/a.st");
  const fs::path whole = fs::absolute("assets/models/a.st");
  EXPECT_EQ(path_in("assets/models", whole.string()), whole);
}

TEST(Paths, NoNameLeadsOutOfTheRoot) {
  const test::TemporaryFolder folder;
  const fs::path root = folder / "models";
  fs::create_directory(root);
  fs::create_directory(folder / "models-other");
  for (const std::string& name :
       {(folder / "models-other/a").string(), std::string("/a"), std::string("a/../../b"),
        fs::path("../models-other/a").make_preferred().string(), std::string("b\0/a", 4)}) {
    EXPECT_TRUE(fails_with([&] { return path_in(root, name); }, ErrorCode::InvalidArgument, {}));
  }
}

TEST(Paths, NoLinkLeadsOutOfTheRoot) {
  REQUIRE_LINKS();
  const test::TemporaryFolder folder;
  const fs::path root = folder / "models";
  fs::create_directory(root);
  fs::create_directory(folder / "models-other");
  fs::create_directory_symlink(folder / "models-other", root / "link");
  for (const std::string& name : {std::string("link/a"), std::string("link\0/a", 7)}) {
    EXPECT_TRUE(fails_with([&] { return path_in(root, name); }, ErrorCode::InvalidArgument, {}));
  }
  EXPECT_FALSE(is_inside(root, root / "missing/../link/a"));

  fs::create_directory_symlink(root, folder / "alias");
  EXPECT_EQ(path_in(folder / "alias", "a"), folder / "alias/a");
}

}  // namespace
}  // namespace godwit::server::ai00
