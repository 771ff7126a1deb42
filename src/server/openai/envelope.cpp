#include "server/openai/envelope.hpp"

#include "server/core/streaming.hpp"

namespace godwit::server::openai {
namespace {

void add_usage(const Usage& part, Usage& sum) {
  sum.prompt_tokens += part.prompt_tokens;
  sum.cached_tokens += part.cached_tokens;
  sum.generated_tokens += part.generated_tokens;
  sum.reasoning_tokens += part.reasoning_tokens;
  sum.accepted_prediction_tokens += part.accepted_prediction_tokens;
  sum.rejected_prediction_tokens += part.rejected_prediction_tokens;
}

}  // namespace

const char* name_of(FinishReason reason) {
  return reason == FinishReason::Length ? "length" : "stop";
}

Usage total_usage(const std::vector<Completed>& completed) {
  Usage sum;
  for (const Completed& one : completed) add_usage(one.result.outcome.usage, sum);
  return sum;
}

std::string explain(const http::Refusal& refusal) {
  const JsonText error =
      object({{"message", refusal.what()},
              {"type", refusal.status() >= 500 ? "server_error" : "invalid_request_error"},
              {"param", text_or_null(refusal.field())},
              {"code", text_or_null(refusal.code())}});
  return object({{"error", error}}).text();
}

JsonText envelope_of(std::string_view id_prefix, const char* kind, const Model& model) {
  return object({{"id", new_id(id_prefix)},
                 {"object", kind},
                 {"created", unix_time()},
                 {"model", model.name()}});
}

JsonText wrap(const JsonText& envelope, const Items& choices, const Usage& usage) {
  const JsonText counts = object({
      {"prompt_tokens", usage.prompt_tokens},
      {"completion_tokens", usage.generated_tokens},
      {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
      {"prompt_tokens_details", object({{"cached_tokens", usage.cached_tokens}})},
      {"completion_tokens_details",
       object({{"reasoning_tokens", usage.reasoning_tokens},
               {"accepted_prediction_tokens", usage.accepted_prediction_tokens},
               {"rejected_prediction_tokens", usage.rejected_prediction_tokens}})},
  });
  return envelope.with({{"choices", choices}, {"usage", counts}});
}

ChunkWriter::ChunkWriter(JsonText envelope, bool with_usage)
    : envelope_(std::move(envelope)), with_usage_(with_usage) {}

void ChunkWriter::add(std::size_t request, Event event, std::string& out) {
  const auto* outcome = std::get_if<Outcome>(&event);
  if (outcome == nullptr) return add_to_choice(request, event, out);
  add_usage(outcome->usage, usage_);
  timings_ = outcome->timings;
}

void ChunkWriter::send(std::size_t index, Members content, const JsonText& log_probs,
                       const JsonText& reason, std::string& out, Members beside) const {
  content.emplace(content.begin(), "index", index);
  content.emplace_back("logprobs", log_probs);
  content.emplace_back("finish_reason", reason);
  beside.emplace_back("choices", array({content}));
  if (with_usage_) beside.emplace_back("usage", nullptr);
  append_event(envelope_.with(beside).text(), out);
}

void ChunkWriter::finish(std::string& out) {
  if (with_usage_) {
    const JsonText timings = object({{"queued", timings_.queued},
                                     {"prompt", timings_.prompt},
                                     {"generation", timings_.generation}});
    append_event(wrap(envelope_, {}, usage_).with({{"timings", timings}}).text(), out);
  }
  append_event("[DONE]", out);
}

void ChunkWriter::fail(const http::Refusal& refusal, std::string& out) {
  append_event(explain(refusal), out);
  append_event("[DONE]", out);
}

}  // namespace godwit::server::openai
