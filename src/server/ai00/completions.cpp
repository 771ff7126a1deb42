// Chat and completions, whole and streamed.

#include <fmt/format.h>

#include "godwit/grammar.hpp"
#include "server/ai00/chat_prompt.hpp"
#include "server/ai00/endpoints.hpp"
#include "server/ai00/sampler.hpp"

namespace godwit::server::ai00 {
namespace {

/// How the responses of chat and completions differ.
struct Form {
  std::string_view object;
  bool is_chat = false;
};

const char* reason_name(FinishReason reason) {
  return reason == FinishReason::Length ? "length" : "stop";
}

class DeltaWriter final : public StreamWriter {
 public:
  DeltaWriter(const Form& form, JsonText model)
      : kind_(std::string(form.object) + ".chunk"),
        model_(std::move(model)),
        is_chat_(form.is_chat) {}

  void add(std::size_t /*request*/, Event event, std::string& out) override {
    if (std::holds_alternative<Started>(event)) {
      if (is_chat_) write(object({{"role", "Assistant"}}), nullptr, out);
    } else if (const auto* piece = std::get_if<Piece>(&event)) {
      write(object({{"content", piece->text}}), nullptr, out);
    } else if (const auto* ended = std::get_if<Ended>(&event)) {
      write(object({}), reason_name(ended->reason), out);
    }
  }

  void finish(std::string& out) override { out += "data:[DONE]\n\n"; }

  void fail(const http::Refusal& refusal, std::string& out) override {
    out += fmt::format("data:{}\n\n", explain(refusal));
    finish(out);
  }

 private:
  void write(const JsonText& delta, const JsonText& reason, std::string& out) const {
    const JsonText choice = object({{"delta", delta}, {"index", 0}, {"finish_reason", reason}});
    const JsonText chunk =
        object({{"object", kind_}, {"model", model_}, {"choices", array({choice})}});
    out.append("data:").append(chunk.text()).append("\n\n");
  }

  JsonText kind_, model_;
  bool is_chat_;
};

JsonText whole_json(const Form& form, const JsonText& model, const Result& result,
                    bool empty_prompt) {
  JsonText::Member content{"text", result.answers.front().text};
  if (form.is_chat)
    content = {"message", object({{"role", "Assistant"}, {"content", content.second}})};
  const JsonText choice =
      object({content, {"index", 0}, {"finish_reason", reason_name(result.outcome.reason)}});
  return object({{"object", form.object},
                 {"model", model},
                 {"choices", array({choice})},
                 {"usage", usage_json(result.outcome, empty_prompt)}});
}

std::vector<std::string> read_stops(const Field& body) {
  if (!body.has("stop")) return {"\n\n"};
  std::vector<std::string> stops;
  for (const Field& stop : body["stop"].list()) {
    if (!stop.string().empty()) stops.push_back(stop.string());
  }
  return stops;
}

void read_grammar(const Field& body, const CallContext& context, Request& request) {
  const Field schema = body["bnf_schema"];
  if (schema.string_or("").empty()) return;
  const GrammarSettings& settings = context.served->settings().grammar;
  try {
    constrain(request, context.model(),
              {Grammar::Kind::Kbnf, schema.string(), settings.start_nonterminal,
               settings.enable_bytes_cache});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::OutOfMemory) throw;
    throw http::Refusal(400, fmt::format("bnf_schema is refused. {}", error.what()), "bnf_schema");
  }
}

Call read_generation(const Field& body, const CallContext& context, const Form& form,
                     Conversation conversation) {
  const Model& model = context.model();
  const bool empty_prompt = conversation.prompt.text.empty();
  const bool streams = body["stream"].boolean_or(false);
  Request request = request_for(std::move(conversation.prompt), body, context);
  const int most = context.limits().max_tokens;
  const int wanted = body["max_tokens"].integer_or(256, -1);
  request.max_tokens = wanted < 0 ? most : std::clamp(wanted, 1, most);
  request.stop = read_stops(body);
  request.trim = form.is_chat;
  request.sampling = read_sampling(body, model.info().vocabulary);
  if (!request.sampling.mirostat)
    request.sampling.penalties.history = model.tokenize(conversation.replies);
  read_grammar(body, context, request);

  Call call;
  call.requests.push_back(std::move(request));
  if (streams) {
    call.writer = std::make_unique<DeltaWriter>(form, model_json(context));
  } else {
    call.render = [form, name = model_json(context),
                   empty_prompt](const std::vector<Completed>& done) {
      return whole_json(form, name, done.front().result, empty_prompt);
    };
  }
  return call;
}

}  // namespace

Call read_chat(const Field& body, const CallContext& context) {
  constexpr std::size_t kBytesPerToken = 16;  // Several times what text has.
  return read_generation(body, context, {"chat.completion", true},
                         read_conversation(body, kBytesPerToken * context.limits().prompt_tokens));
}

Call read_completion(const Field& body, const CallContext& context) {
  return read_generation(body, context, {"text_completion"}, {{joined(body["prompt"])}});
}

}  // namespace godwit::server::ai00
