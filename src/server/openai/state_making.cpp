#include "server/openai/state_making.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "api/model_parts.hpp"
#include "base/ascii.hpp"
#include "base/atomic_file.hpp"
#include "base/quote.hpp"
#include "server/core/call_limits.hpp"
#include "server/core/chat_fields.hpp"
#include "server/core/model_catalog.hpp"
#include "server/core/streaming.hpp"
#include "server/core/uuid.hpp"
#include "server/openai/fields.hpp"
#include "server/openai/messages.hpp"
#include "server/openai/schemas.hpp"
#include "text/utf8_stream.hpp"

namespace godwit::server::openai {
namespace {

/// An id must survive being part of a URL, and of a model's name.
StateKey key_of_new_state(std::string_view given, const CallContext& context) {
  constexpr std::size_t kMostBytes = 128;
  const std::string id = canonical_id(given.substr(0, kMostBytes + 1));
  const auto refuse = [&](std::string_view why, int status = 400) {
    throw http::Refusal(status, fmt::format("the id {} {}. Choose another.", quote(id), why), "id",
                        status == 400 ? "invalid_value" : "state_exists");
  };
  if (id.empty() || id.size() > kMostBytes)
    refuse(fmt::format("must have 1 to {} bytes", kMostBytes));
  if (id.find_first_of("/@") != std::string::npos || std::ranges::any_of(id, is_control) ||
      Utf8Stream().push(id) != id)
    refuse("must be UTF-8 without /, @ or control characters");
  if (id == "." || id == ".." || id == kNilUuid || id.ends_with(kOllamaTag))
    refuse("has another meaning in a URL or a request");
  if (std::ranges::count(context.served->states()->pinned(), id, &NamedState::id) > 0)
    refuse("is that of a configured state", 409);
  return context.key_of_state(id);
}

/// What it takes to store the state that a request ends with.
struct StatePlan {
  StateStore* store;
  std::shared_ptr<ServedModel> served;  ///< It is in use, and so stays loaded, until this is done.
  StateRecord record;                   ///< With the tokens of the state that it goes on from.
  StateStore::IfTaken if_taken;

  [[nodiscard]] JsonText keep(const ModelState& state) const {
    StateRecord whole = record;
    whole.tokens += std::ssize(state.tokens());
    return describe_state(store->add(std::move(whole), if_taken, [&](const auto& path) {
      served->model().save_state(state, path);
    }));
  }
};

class StateWriter final : public StreamWriter {
 public:
  explicit StateWriter(StatePlan plan) : plan_(std::move(plan)) {}

  [[nodiscard]] bool finish_blocks() const override { return true; }
  [[nodiscard]] bool shows_progress() const override { return true; }

  void add_progress(std::size_t read, std::size_t total, std::string& out) override {
    if (std::exchange(shown_, read) == read) return;
    append_event(
        object({{"object", "state.progress"}, {"read_tokens", read}, {"total_tokens", total}})
            .text(),
        out);
  }

  void add(std::size_t /*request*/, Event event, std::string& /*out*/) override {
    result_.add(std::move(event));
  }

  void finish(std::string& out) override {
    append_event(plan_.keep(*result_.answers.front().end->state).text(), out);
    append_event("[DONE]", out);
  }

  void fail(const http::Refusal& refusal, std::string& out) override {
    append_event(explain(refusal), out);
    append_event("[DONE]", out);
  }

 private:
  StatePlan plan_;
  Result result_;
  std::optional<std::size_t> shown_;
};

Prompt read_state_prompt(const Field& body, const CallContext& context) {
  const Field prompt = body["prompt"];
  const Field messages = body["messages"];
  if (prompt && messages)
    messages.refuse("cannot be given together with a prompt", "invalid_value");
  if (!messages) {
    if (prompt.empty())
      prompt.refuse("or messages must hold some text", "missing_required_parameter");
    return std::move(read_prompts(prompt, 1, context).front());
  }
  Chat chat = read_conversation(body, context);
  if (chat.ending == Chat::Ending::Continue)
    refuse_given(body["continue_final_message"], ": a state ends between turns");
  if (!chat.messages.back().tool_calls.empty())
    messages.refuse("ends with a tool call. Add its result, or leave it out", "invalid_value");
  chat.ending = Chat::Ending::History;
  return chat;
}

std::int64_t tokens_before(const StateChoice& choice, const CallContext& context) {
  const StateChoice chosen = context.chosen_state(choice);
  const auto* id = std::get_if<std::string>(&chosen);
  const auto record =
      id != nullptr ? context.states->find(context.key_of_state(*id)) : std::nullopt;
  return record ? record->tokens : 0;
}

}  // namespace

JsonText describe_state(const StateRecord& record) {
  return object({{"id", record.key.id},
                 {"object", "state"},
                 {"model", record.key.model},
                 {"kind", record.kind},
                 {"tokens", record.tokens},
                 {"bytes", record.bytes},
                 {"created", record.created}});
}

Call read_new_state(const Field& body, const CallContext& context) {
  using enum StateStore::IfTaken;
  body.check_names(state_schema().field_names() + chat_setting_names());
  StatePlan plan{context.states,
                 context.served,
                 {key_of_new_state(body["id"].string(), context)},
                 body["replace"].boolean_or(false) ? Replace : Refuse};
  Request request{.prompt = read_state_prompt(body, context),
                  .max_tokens = 0,
                  .keep_state = true,
                  .cache_salt = read_cache_salt(body)};
  read_state(body, request);
  plan.record.kind = body["messages"] ? "chat" : "text";
  plan.record.tokens = tokens_before(request.state, context);
  const Program& program = context.model().parts().model.definition.program;
  plan.store->check_room(plan.record.key, program.state_size() * sizeof(float), plan.if_taken);

  Call call;
  call.requests.push_back(std::move(request));
  if (body["stream"].boolean_or(false)) {
    call.writer = std::make_unique<StateWriter>(std::move(plan));
  } else {
    call.render = [plan = std::move(plan)](const std::vector<Completed>& completed) {
      return plan.keep(*completed.front().result.answers.front().end->state);
    };
  }
  return call;
}

StateRecord store_state_file(std::string_view id, std::string_view content,
                             const CallContext& context) {
  const StateKey key = key_of_new_state(id, context);
  const Bytes bytes{std::as_bytes(std::span(content))};
  const std::int64_t tokens = std::ssize(parse_state(context.model(), "the body", bytes).tokens());
  context.states->check_room(key, content.size(), StateStore::IfTaken::Replace);
  return context.states->add({key, "file", tokens}, StateStore::IfTaken::Replace,
                             [&](const std::filesystem::path& path) {
                               AtomicFile file(path);
                               file.write(bytes.span);
                               file.commit();
                             });
}

}  // namespace godwit::server::openai
