#include "godwit/jobs/conversation.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include <nlohmann/json.hpp>

#include "api/conversation_edits.hpp"
#include "api/open_turn.hpp"
#include "base/error.hpp"

namespace godwit::jobs {

struct OpenTurn::Progress {
  std::vector<Message> earlier;
  std::string question;
  std::string reply;
  FinishReason reason = FinishReason::Cancelled;
  std::stop_token cancel;
};

struct Conversation::Data {
  std::mutex mutex;
  std::vector<Message> messages;
  std::size_t opening = 0;  ///< How many messages clear() leaves.
  /// The user's last message, if it got no reply and so is not in `messages`.
  std::optional<std::string> unanswered;
  std::shared_ptr<OpenTurn::Progress> open;

  // The last turn's template and initial state.
  std::optional<ChatTemplate> format;
  decltype(Request::state) start;

  /// Passed as Request::shortcut, which the engine validates, so a stale state cannot change an
  /// answer.
  std::optional<ModelState> state;
  std::size_t messages_in_state = 0;

  [[nodiscard]] Request reading(std::vector<Message> history) const {
    return {.prompt = Chat{std::move(history), format, Reasoning::Off, Chat::Ending::History},
            .max_tokens = 0,
            .state = start,
            .shortcut = state,
            .keep_state = true};
  }

  [[nodiscard]] bool ends_with_reply() const {
    return messages.size() >= opening + 2 && messages.back().role == Role::Assistant;
  }

  [[nodiscard]] bool has_system_prompt() const {
    return opening > 0 && messages.front().role == Role::System;
  }

  void forget_state_past(std::size_t count) {
    if (messages_in_state <= count) return;
    state.reset();
    messages_in_state = 0;
  }

  void close_turn() {
    const auto turn = std::exchange(open, nullptr);
    if (turn->reason == FinishReason::Error ||
        (turn->reason == FinishReason::Cancelled && turn->reply.empty()))
      return;
    unanswered.reset();
    messages = std::move(turn->earlier);
    messages.push_back({Role::User, std::move(turn->question)});
    messages.push_back({Role::Assistant, std::move(turn->reply)});
  }
};

namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;
constexpr std::array<std::string_view, 4> kRoles{"system", "user", "assistant", "tool"};

std::string write_note(const Conversation::Data& data) {
  Json note{{"conversation", kVersion}, {"opening", data.opening}};
  for (const Message& message : data.messages)
    note["messages"].push_back(
        {{"role", kRoles[static_cast<int>(message.role)]}, {"content", message.content}});
  return note.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Returns whether the note describes a conversation.
bool read_note(const std::string& text, Conversation::Data& data) try {
  const Json note = Json::parse(text);
  if (note.at("conversation") != kVersion) return false;
  for (const Json& message : note.at("messages")) {
    const auto role = std::ranges::find(kRoles, message.at("role").get<std::string>());
    if (role == kRoles.end()) return false;
    data.messages.push_back(
        {static_cast<Role>(role - kRoles.begin()), message.at("content").get<std::string>()});
  }
  data.opening = note.at("opening").get<std::size_t>();
  return data.opening <= data.messages.size();
} catch (const Json::exception&) {
  return false;
}

}  // namespace

Conversation::Conversation(std::vector<Message> opening) : data_(std::make_shared<Data>()) {
  data_->opening = opening.size();
  data_->messages = std::move(opening);
}

Turn Conversation::say(std::string text) const { return {*this, std::move(text)}; }

Turn Conversation::retry() const { return {*this, std::nullopt}; }

void Conversation::clear() {
  const std::lock_guard lock(data_->mutex);
  data_->messages.resize(data_->opening);
  data_->unanswered.reset();
  data_->open.reset();
  data_->forget_state_past(data_->opening);
}

std::vector<Message> Conversation::messages() const {
  const std::lock_guard lock(data_->mutex);
  return data_->messages;
}

void Conversation::save(const ModelAccessor<Engine>& engine,
                        const std::filesystem::path& file) const {
  std::unique_lock lock(data_->mutex);
  if (data_->messages.empty())
    fail(ErrorCode::InvalidArgument, "the conversation is empty, so there is nothing to save.");
  const Request request = data_->reading(data_->messages);
  const std::string note = write_note(*data_);
  lock.unlock();

  auto [model, reading] =
      engine.submit([&](Engine& own) { return std::pair(own.model(), own.submit(request)); });
  const Result result = reading.collect();
  result.check();
  if (result.outcome.reason == FinishReason::Cancelled)
    fail(ErrorCode::InvalidArgument, "the engine was destroyed before the conversation was saved.");
  model.save_state(*result.answers.front().end->state, file, note);
}

Conversation Conversation::load(const ModelAccessor<Engine>& engine,
                                const std::filesystem::path& file) {
  Conversation conversation;
  Data& data = *conversation.data_;
  data.state = engine.submit([](const Engine& own) { return own.model(); }).load_state(file);
  if (!read_note(data.state->note(), data)) {
    fail(ErrorCode::BadFormat,
         "{} holds a state, but no conversation that this version of Godwit can read. "
         "Name a saved conversation, or use this file as an initial state.",
         file.string());
  }
  data.messages_in_state = data.messages.size();
  return conversation;
}

std::optional<Message> undo(Conversation& conversation) {
  Conversation::Data& data = conversation.data();
  const std::lock_guard lock(data.mutex);
  if (auto text = std::exchange(data.unanswered, std::nullopt)) return Message{Role::User, *text};
  if (data.messages.size() == data.opening) return std::nullopt;
  if (data.ends_with_reply()) data.messages.pop_back();
  Message message = std::move(data.messages.back());
  data.messages.pop_back();
  data.forget_state_past(data.messages.size());
  return message;
}

std::string system_prompt(const Conversation& conversation) {
  Conversation::Data& data = conversation.data();
  const std::lock_guard lock(data.mutex);
  return data.has_system_prompt() ? data.messages.front().content : "";
}

void set_system_prompt(Conversation& conversation, std::string text) {
  Conversation::Data& data = conversation.data();
  const std::lock_guard lock(data.mutex);
  if (data.has_system_prompt()) {
    data.messages.erase(data.messages.begin());
    --data.opening;
  }
  if (!text.empty()) {
    data.messages.insert(data.messages.begin(), {Role::System, std::move(text)});
    ++data.opening;
  }
  data.forget_state_past(0);
}

Request prefill_with(const Conversation& conversation, const Message& message,
                     const ChatTemplate& format) {
  Conversation::Data& data = conversation.data();
  const std::lock_guard lock(data.mutex);
  Request request = data.reading(data.messages);
  Chat& chat = std::get<Chat>(request.prompt);
  chat.messages.push_back(message);
  chat.format = format;
  return request;
}

void append(Conversation& conversation, Message message, const ChatTemplate& format,
            const ModelState& state) {
  Conversation::Data& data = conversation.data();
  const std::lock_guard lock(data.mutex);
  data.messages.push_back(std::move(message));
  data.unanswered.reset();
  data.format = format;
  data.state = state;
  data.messages_in_state = data.messages.size();
}

OpenTurn::OpenTurn(const Turn& turn, Request& request, std::stop_token cancel)
    : conversation_(turn.conversation) {
  Conversation::Data& data = conversation_.data();
  const std::lock_guard lock(data.mutex);
  // A cancelled job may take one more step to end, which the next turn need not wait for.
  if (data.open && data.open->cancel.stop_requested()) data.close_turn();
  if (data.open) {
    fail(ErrorCode::Busy, "the conversation is still being answered. Join or cancel that job.");
  }

  Progress progress{.earlier = data.messages, .cancel = std::move(cancel)};
  if (turn.text) data.unanswered = turn.text;
  if (data.unanswered) {
    progress.question = *data.unanswered;
  } else if (data.ends_with_reply()) {
    progress.question = data.messages[data.messages.size() - 2].content;
    progress.earlier.resize(data.messages.size() - 2);
  } else {
    fail(ErrorCode::InvalidArgument, "there is nothing to retry. Say something first.");
  }

  data.forget_state_past(progress.earlier.size());
  Chat& chat = std::get<Chat>(request.prompt);
  chat.messages = progress.earlier;
  chat.messages.push_back({Role::User, progress.question});
  request.shortcut = data.state;
  data.format = chat.format;
  data.start = request.state;
  data.open = progress_ = std::make_shared<Progress>(std::move(progress));
}

OpenTurn::~OpenTurn() {
  Conversation::Data& data = conversation_.data();
  const std::lock_guard lock(data.mutex);
  if (data.open == progress_) data.close_turn();
}

std::optional<Request> OpenTurn::catch_up() const {
  Conversation::Data& data = conversation_.data();
  const std::lock_guard lock(data.mutex);
  const std::vector<Message>& earlier = progress_->earlier;
  if (data.open != progress_ || earlier.size() == data.messages_in_state) return std::nullopt;
  return data.reading(earlier);
}

void OpenTurn::remember(const ModelState& state) {
  Conversation::Data& data = conversation_.data();
  const std::lock_guard lock(data.mutex);
  if (data.open != progress_) return;
  data.state = state;
  data.messages_in_state = progress_->earlier.size();
}

void OpenTurn::add(std::string_view text) {
  const std::lock_guard lock(conversation_.data().mutex);
  progress_->reply += text;
}

void OpenTurn::take_back(std::size_t bytes) {
  Conversation::Data& data = conversation_.data();
  const std::lock_guard lock(data.mutex);
  if (data.open == progress_) progress_->reply.resize(progress_->reply.size() - bytes);
}

void OpenTurn::end(FinishReason reason) {
  const std::lock_guard lock(conversation_.data().mutex);
  progress_->reason = reason;
}

}  // namespace godwit::jobs
