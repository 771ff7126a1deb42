#include "server/openai/envelope.hpp"

#include <array>
#include <chrono>

#include <fmt/format.h>
#include <openssl/rand.h>

#include "base/error.hpp"

namespace godwit::server::openai {
namespace {

constexpr std::string_view kDone = "data: [DONE]\n\n";

void add_usage(const Usage& part, Usage& sum) {
  sum.prompt_tokens += part.prompt_tokens;
  sum.cached_tokens += part.cached_tokens;
  sum.generated_tokens += part.generated_tokens;
  sum.reasoning_tokens += part.reasoning_tokens;
}

}  // namespace

std::string new_id(std::string_view prefix) {
  std::array<unsigned char, 16> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    fail(ErrorCode::Internal, "OpenSSL has no random bytes for an id.");
  return fmt::format("{}{:02x}", prefix, fmt::join(bytes, ""));
}

std::int64_t unix_time() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::seconds(1);
}

const char* name_of(FinishReason reason) {
  return reason == FinishReason::Length ? "length" : "stop";
}

JsonText text_or_null(const std::string& text) { return text.empty() ? JsonText() : text; }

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

Envelope::Envelope(std::string_view id_prefix, const char* kind, const Model& model)
    : head(fmt::format(R"({{"id":"{}","object":"{}","created":{},"model":{},"choices":)",
                       new_id(id_prefix), kind, unix_time(), json_string(model.name()))) {}

std::string Envelope::wrap(const Items& choices, const Usage& usage) const {
  const JsonText counts = object({
      {"prompt_tokens", usage.prompt_tokens},
      {"completion_tokens", usage.generated_tokens},
      {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
      {"prompt_tokens_details", object({{"cached_tokens", usage.cached_tokens}})},
      {"completion_tokens_details", object({{"reasoning_tokens", usage.reasoning_tokens}})},
  });
  return fmt::format(R"({}{},"usage":{}}})", head, JsonText(choices).text(), counts.text());
}

ChunkWriter::ChunkWriter(Envelope envelope, bool with_usage)
    : envelope_(std::move(envelope)), with_usage_(with_usage) {}

void ChunkWriter::add(std::size_t request, Event event, std::string& out) {
  const auto* outcome = std::get_if<Outcome>(&event);
  if (outcome == nullptr) return add_to_choice(request, event, out);
  add_usage(outcome->usage, usage_);
  timings_ = outcome->timings;
}

void ChunkWriter::send(std::size_t index, std::string_view content, const JsonText& log_probs,
                       const JsonText& reason, std::string& out) const {
  fmt::format_to(std::back_inserter(out),
                 R"(data: {}[{{"index":{},{},"logprobs":{},"finish_reason":{}}}]{}}})"
                 "\n\n",
                 envelope_.head, index, content, log_probs.text(), reason.text(),
                 with_usage_ ? R"(,"usage":null)" : "");
}

void ChunkWriter::finish(std::string& out) {
  if (with_usage_) {
    std::string chunk = envelope_.wrap({}, usage_);
    chunk.pop_back();  // The closing brace.
    out += fmt::format(R"(data: {},"timings":{{"queued":{},"prompt":{},"generation":{}}}}})"
                       "\n\n",
                       chunk, timings_.queued, timings_.prompt, timings_.generation);
  }
  out += kDone;
}

void ChunkWriter::fail(const http::Refusal& refusal, std::string& out) {
  out += fmt::format("data: {}\n\n{}", explain(refusal), kDone);
}

}  // namespace godwit::server::openai
