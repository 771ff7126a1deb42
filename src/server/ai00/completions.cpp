// Chat and completions, whole and streamed.

#include <fmt/format.h>

#include "godwit/grammar.hpp"
#include "server/ai00/call.hpp"
#include "server/ai00/chat_prompt.hpp"
#include "server/ai00/sampler.hpp"

namespace godwit::server::ai00 {
namespace {

/// What the responses of the two routes differ in.
struct Form {
  std::string_view object;
  bool is_chat = false;
};

const char* reason_json(FinishReason reason) {
  return reason == FinishReason::Length ? R"("length")" : R"("stop")";
}

class ChunkWriter final : public StreamWriter {
 public:
  ChunkWriter(const Form& form, const std::string& model)
      : head_(fmt::format(R"(data:{{"object":"{}.chunk","model":{},"choices":[{{"delta":)",
                          form.object, model)),
        is_chat_(form.is_chat) {}

  void add(std::size_t /*request*/, Event event, std::string& out) override {
    if (std::holds_alternative<Started>(event)) {
      if (is_chat_) write(R"({"role":"Assistant"})", "null", out);
    } else if (const auto* piece = std::get_if<Piece>(&event)) {
      write(fmt::format(R"({{"content":{}}})", json_string(piece->text)), "null", out);
    } else if (const auto* ended = std::get_if<Ended>(&event)) {
      write("{}", reason_json(ended->reason), out);
    }
  }

  void finish(std::string& out) override { out += "data:[DONE]\n\n"; }

  void fail(const http::Refusal& refusal, std::string& out) override {
    out += fmt::format("data:{}\n\n", error_json(refusal));
    finish(out);
  }

 private:
  void write(std::string_view delta, std::string_view reason, std::string& out) const {
    fmt::format_to(std::back_inserter(out), "{}{},\"index\":0,\"finish_reason\":{}}}]}}\n\n", head_,
                   delta, reason);
  }

  std::string head_;
  bool is_chat_;
};

std::string whole_json(const Form& form, const std::string& model, const Result& result,
                       bool empty_prompt) {
  const std::string text = json_string(result.answers.front().text);
  return fmt::format(
      R"({{"object":"{}","model":{},"choices":[{{{},"index":0,"finish_reason":{}}}],"usage":{}}})",
      form.object, model,
      form.is_chat ? fmt::format(R"("message":{{"role":"Assistant","content":{}}})", text)
                   : R"("text":)" + text,
      reason_json(result.outcome.reason), usage_json(result.outcome, empty_prompt));
}

std::vector<std::string> read_stops(const Field& body) {
  if (!body.has("stop")) return {"\n\n"};
  std::vector<std::string> stops;
  for (const Field& stop : body["stop"].list()) {
    if (!stop.string().empty()) stops.push_back(stop.string());
  }
  return stops;
}

void read_grammar(const Call& call, Request& request) {
  const Field schema = call.body["bnf_schema"];
  if (schema.string_or("").empty()) return;
  const GrammarSettings& settings = call.served->settings().grammar;
  try {
    constrain(request, call.served->model(),
              {Grammar::Kind::Kbnf, schema.string(), settings.start_nonterminal,
               settings.enable_bytes_cache});
  } catch (const Error& error) {
    throw http::Refusal(400, fmt::format("bnf_schema is refused. {}", error.what()), "bnf_schema");
  }
}

void generate(const Call& call, const Form& form, Conversation conversation) {
  const Model& model = call.served->model();
  const bool empty_prompt = conversation.prompt.text.empty();
  const bool streams = call.body["stream"].boolean_or(false);
  Request request = call.request_for(std::move(conversation.prompt));
  const int usual = std::min(256, call.pump.limits().max_tokens);
  request.max_tokens = std::max(call.body["max_tokens"].integer_or(usual), 1);
  request.stop = read_stops(call.body);
  request.trim = form.is_chat;
  request.sampling = read_sampling(call.body, model.info().vocabulary);
  if (!request.sampling.mirostat)
    request.sampling.penalties.history = model.tokenize(conversation.replies);
  read_grammar(call, request);

  const std::string name = call.model_json();
  if (streams) {
    call.pump.stream(call.exchange, call.served, {std::move(request)},
                     std::make_unique<ChunkWriter>(form, name));
  } else {
    call.pump.whole(call.exchange, call.served, {std::move(request)},
                    [form, name, empty_prompt](const std::vector<Completed>& done) {
                      return http::Response{
                          200, whole_json(form, name, done.front().result, empty_prompt)};
                    });
  }
}

}  // namespace

void chat(const Call& call) {
  constexpr std::size_t kBytesPerToken = 16;  // Several times what text has.
  generate(call, {"chat.completion", true},
           read_conversation(call.body, kBytesPerToken * call.pump.limits().prompt_tokens));
}

void complete(const Call& call) {
  generate(call, {"text_completion"}, {{joined(call.body["prompt"])}});
}

}  // namespace godwit::server::ai00
