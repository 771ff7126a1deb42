// The module's one entry point. It takes a call as JSON, and answers in JSON and bytes.
// web/engine/godwit.js has checked the names and types of the fields.

#include <fstream>
#include <map>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "browser/host.hpp"
#include "browser/loading.hpp"
#include "browser/writer.hpp"
#include "engine/advised_sampling.hpp"

namespace godwit::browser {
namespace {

using Json = nlohmann::json;

std::optional<Reader> current_reader;
std::optional<Writer> current_writer;
int current_answer = 0;  ///< The number that its caller gave it.

Reader& reader() {
  if (!current_reader) fail(ErrorCode::Internal, "no model is loaded.");
  return *current_reader;
}

/// For a call that changes the sequence, and so ends any answer.
Reader& reader_to_change() {
  current_writer.reset();
  return reader();
}

template <class T>
T one_of(const Json& value, const char* what, const std::map<std::string, T>& choices) {
  const std::string name = value;
  if (const auto found = choices.find(name); found != choices.end()) return found->second;
  std::string names;
  for (const auto& choice : choices) names += (names.empty() ? "" : ", ") + choice.first;
  fail(ErrorCode::InvalidArgument, "{} must be one of {}, but is {}.", what, names, quote(name));
}

std::shared_ptr<const ByteSource> source_of(const Json& blob) {
  return blob_source(blob.at("index"), blob.at("name"), blob.at("size"));
}

/// As the options of a call.
Json advised_options(const LanguageModel& language, ReplyKind kind) {
  const Sampling sampling =
      advised_sampling(language.chat_template, language.model.definition.info.vocabulary, kind);
  Json options{{"temperature", sampling.temperature},
               {"temperatureLast", sampling.temperature_last},
               {"topK", sampling.top_k},
               {"topP", sampling.top_p},
               {"minP", sampling.min_p},
               {"presencePenalty", sampling.penalties.presence},
               {"frequencyPenalty", sampling.penalties.frequency}};
  if (sampling.penalties.decay) options["penaltyDecay"] = *sampling.penalties.decay;
  return options;
}

Json load(const Json& call) {
  const LoadOptions options{
      .precision = one_of<Precision>(call.value("precision", "fp16"), "precision",
                                     {{"fp16", Precision::Fp16}, {"fp32", Precision::Fp32}}),
      .capacity = {.chunk_size = call.value("chunkSize", 128)},
      .progress = report_progress,
      .quantisation = one_of<Quantisation>(call.value("quantisation", "none"), "quantisation",
                                           {{"none", {}},
                                            {"int8", {.int8 = kAllLayers}},
                                            {"int6", {.int6 = kAllLayers}},
                                            {"nf4", {.nf4 = kAllLayers}},
                                            {"sf4", {.sf4 = kAllLayers}}})};
  const int chunk_size = options.capacity.chunk_size;
  if (chunk_size < 1 || chunk_size > Capacity::kMost) {
    fail(ErrorCode::InvalidArgument, "chunkSize must be from 1 to {}, but is {}.", Capacity::kMost,
         chunk_size);
  }
  const auto vocabulary = call.contains("tokenizer") ? source_of(call["tokenizer"]) : nullptr;
  current_reader.emplace(
      load_language_model(source_of(call.at("model")), vocabulary.get(), options), chunk_size);

  const LanguageModel& language = reader().language();
  const ModelInfo& info = language.model.definition.info;
  return {{"version", info.version},
          {"layers", info.layers},
          {"width", info.width},
          {"vocabulary", info.vocabulary},
          {"reasons", language.chat_template.reasons},
          {"sampling",
           {{"chat", advised_options(language, {})},
            {"reasoning", advised_options(language, {.reasons = true})}}},
          {"device", language.model.device->info().name},
          {"weightBytes", language.model.definition.program.weight_bytes()}};
}

Json tokenize(const Json& call) {
  return reader().language().tokenizer->encode(call.at("text").get<std::string>());
}

Json detokenize(const Json& call) {
  const LanguageModel& language = reader().language();
  const Tokens tokens = call.at("tokens");
  for (const TokenId token : tokens) check_token(language.model.definition.program, token);
  return language.tokenizer->decode(tokens);
}

Chat chat_of(const Json& call) {
  Chat chat{.reasoning = call.value("reasoning", false) ? Reasoning::On : Reasoning::Off};
  for (const Json& message : call.at("messages")) {
    const Role role = one_of<Role>(
        message.at("role"), "a message's role",
        {{"system", Role::System}, {"user", Role::User}, {"assistant", Role::Assistant}});
    chat.messages.push_back({role, message.at("content")});
  }
  if (call.contains("template"))
    chat.format = ChatTemplate::named(call["template"].get<std::string>());
  return chat;
}

Json begin(const Json& call) {
  Request request;
  if (call.contains("messages")) request.prompt = chat_of(call);
  if (call.contains("text")) {
    const Tokenizer& tokenizer = *reader().language().tokenizer;
    const std::string text = call["text"];
    request.prompt =
        reader().can_sample() ? tokenizer.encode_continuation(text) : tokenizer.encode(text);
  }
  if (call.contains("tokens")) request.prompt = call["tokens"].get<Tokens>();
  request.max_tokens = call.value("maxTokens", request.max_tokens);
  request.stop = call.value("stop", request.stop);
  request.ignore_end_of_text = call.value("ignoreEndOfText", false);
  Sampling& sampling = request.sampling;
  sampling.temperature = call.value("temperature", sampling.temperature);
  sampling.top_k = call.value("topK", sampling.top_k);
  sampling.top_p = call.value("topP", sampling.top_p);
  sampling.min_p = call.value("minP", sampling.min_p);
  sampling.penalties.presence = call.value("presencePenalty", 0.0F);
  sampling.penalties.frequency = call.value("frequencyPenalty", 0.0F);
  if (call.contains("penaltyDecay")) sampling.penalties.decay = call["penaltyDecay"].get<float>();
  sampling.temperature_last = call.value("temperatureLast", false);
  if (call.contains("seed")) sampling.seed = call["seed"].get<std::uint64_t>();
  current_writer.emplace(reader(), request);
  current_answer = call.at("answer");
  return {};
}

Json step(const Json& call) {
  if (!current_writer || call.at("answer") != current_answer)
    fail(ErrorCode::InvalidArgument, "this generation was ended by a later call on its model.");
  Writer& writer = *current_writer;
  const Piece piece =
      call.value("cancel", false) ? writer.finish(FinishReason::Cancelled) : writer.step();
  Json answer{{"text", piece.text}, {"reasoning", piece.reasoning}};
  if (piece.token) answer["token"] = piece.token->token;
  if (const std::optional<FinishReason> reason = writer.reason()) {
    constexpr std::array kNames{"stop", "length", "cancelled"};
    answer["end"] = {{"reason", kNames.at(static_cast<std::size_t>(*reason))},
                     {"promptTokens", writer.usage().prompt_tokens},
                     {"cachedTokens", writer.usage().cached_tokens},
                     {"tokens", writer.usage().generated_tokens}};
    current_writer.reset();
  }
  return answer;
}

Json feed(const Json& call) {
  const std::vector<float> logits =
      reader_to_change().feed(call.at("tokens").get<Tokens>(), call.value("all", false));
  give_bytes(std::as_bytes(std::span(logits)));
  return {};
}

/// Goes through a file in Emscripten's memory, to share the code that writes states.
Json save_state(const Json& /*call*/) {
  const std::filesystem::path path = "/tmp/state";
  save_model_state(path, reader().language().model.definition.program, reader().state(), "");
  std::vector<char> content(static_cast<std::size_t>(std::filesystem::file_size(path)));
  std::ifstream(path, std::ios::binary).read(content.data(), std::ssize(content));
  std::filesystem::remove(path);
  give_bytes(std::as_bytes(std::span(content)));
  return {};
}

Json reset(const Json& call) {
  const LanguageModel& language = reader().language();
  std::optional<ModelState> state;
  if (call.contains("state")) {
    state = read_model_state(open_tensor_file(source_of(call["state"])),
                             language.model.definition.program, language.fingerprint);
  }
  reader_to_change().reset(std::move(state));
  return {};
}

Json failure(ErrorCode code, const char* message) {
  constexpr std::array kNames{"InvalidArgument", "NotFound", "BadFormat", "Unsupported",
                              "OutOfMemory",     "Io",       "Network",   "Device",
                              "Numeric",         "Busy",     "Handler",   "Internal"};
  return {{"error", {{"code", kNames.at(static_cast<std::size_t>(code))}, {"message", message}}}};
}

Json answer() {
  static const std::map<std::string, Json (*)(const Json&)> handlers{
      {"load", load}, {"tokenize", tokenize}, {"detokenize", detokenize}, {"begin", begin},
      {"step", step}, {"feed", feed},         {"saveState", save_state},  {"reset", reset}};
  try {
    const Json call = Json::parse(take_text());
    return {{"value", handlers.at(call.at("call"))(call)}};
  } catch (const Error& error) {
    return failure(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return failure(ErrorCode::OutOfMemory, "WebAssembly's memory is full. Use a smaller model.");
  } catch (const std::exception& error) {
    return failure(ErrorCode::Internal, error.what());
  }
}

}  // namespace

extern "C" void godwit_answer() {
  give_text(answer().dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace godwit::browser
