#include "browser/writer.hpp"

namespace godwit::browser {

Writer::Writer(Reader& reader, const Request& request)
    : reader_(reader),
      request_(prepare_request(request, reader.language(), std::nullopt)),
      sampler_(*request_.sampler, request_.seed, 0),
      reply_(request_.rules),
      usage_{.prompt_tokens = request_.prompt_usage} {
  if (std::holds_alternative<Chat>(request.prompt)) {
    usage_.cached_tokens = static_cast<std::int64_t>(reader.restart(request_));
  } else if (request_.prompt_usage > 0 || !reader.can_sample()) {
    // Otherwise the request holds a token that stands in for an empty prompt.
    reader.append(request_.prompt);
  }
}

Piece Writer::step() {
  if (request_.max_tokens == 0) return finish(FinishReason::Length);
  const std::optional<TokenId> token = reader_.step(sampler_);
  if (!token) return {};
  ++usage_.generated_tokens;
  if (token == request_.end_of_text) {
    Piece rest = finish(FinishReason::Stop);
    rest.token = ScoredToken{*token};
    return rest;
  }

  reader_.append({&*token, 1});
  ReplyStream::Text text = reply_.push(reader_.language().tokenizer->piece(*token));
  const bool stopped = reply_.stop() != nullptr;
  if (stopped || usage_.generated_tokens == request_.max_tokens) {
    const Piece rest = finish(stopped ? FinishReason::Stop : FinishReason::Length);
    text.answer += rest.text;
    text.reasoning += rest.reasoning;
  }
  return {0, std::move(text.answer), std::move(text.reasoning), ScoredToken{*token}};
}

Piece Writer::finish(FinishReason reason) {
  reason_ = reason;
  ReplyStream::Text rest = reply_.finish();
  return {0, std::move(rest.answer), std::move(rest.reasoning)};
}

}  // namespace godwit::browser
