#include "cli/chat_session.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "api/conversation_edits.hpp"
#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "cli/chat_files.hpp"
#include "cli/console.hpp"
#include "cli/outputs.hpp"
#include "text/unicode.hpp"

namespace godwit::cli {
namespace {

constexpr const char* kChatHelp = R"(+                Answer the last message again
/undo            Take back the last message and its answer, or the last file
/clear           Start over
/read FILE       Read a text file, to ask questions of
/system [TEXT]   Show or change the system prompt; "" removes it
/set [NAME X]    Show the settings, or change one, as in /set temperature 0.7
/stats           Show the last answer's tokens, speed and accepted guesses
/save FILE       Save the conversation with its state
/load FILE       Go on with a saved one
/exit            Leave; so do - and Ctrl-D
Ctrl-C stops an answer. For several lines, paste them, press Alt-Enter,
end a line with \, or put them between """ and """.)";

constexpr std::chrono::milliseconds kInterruptCheck(20);

/// A listener that keeps standard output for the answer, and dims the reasoning on standard error.
class ShowAnswer {
 public:
  void on_reasoning(std::string_view text) {
    reasoning_ = true;
    remark(dim_ ? fmt::format("\x1b[2m{}\x1b[0m", text) : std::string(text));
  }
  void on_text(std::string_view text) {
    end_reasoning();
    print(text);
    printed_ = true;
  }
  void on_finished(const Outcome& outcome) {
    end_reasoning();
    if (printed_ || !outcome.error) print("\n");
  }

 private:
  void end_reasoning() {
    if (std::exchange(reasoning_, false)) remark("\n\n");
  }

  bool dim_ = takes_escapes(StandardStream::Error);
  bool reasoning_ = false;
  bool printed_ = false;
};

/// The first words of a message, safe for a terminal.
std::string first_words(std::string_view text) {
  constexpr std::size_t kMostBytes = 60;
  std::string_view words = text.substr(0, kMostBytes);
  words = {words.begin(), std::ranges::find_if(words, is_control)};
  words = words.substr(0, valid_utf8_length(words));
  return fmt::format("{}{}", words, words.size() < text.size() ? " ..." : "");
}

}  // namespace

ChatSession::ChatSession(const Model& model, const EngineOptions& engine, ChatSettings settings,
                         std::vector<Message> opening)
    : model_(model),
      jobs_(jobs::text_jobs(Engine(model, engine), {.workers = 1})),
      settings_(std::move(settings)),
      conversation_(std::move(opening)) {}

void ChatSession::run() {
  if (input_.interactive()) note("Type a message, or /help.\n");
  while (const auto entry = input_.read()) {
    if (!entry->literal && (entry->text == "/exit" || entry->text == "-")) return;
    try {
      obey(*entry);
    } catch (const Error& error) {
      // A script cannot see that a step failed, so it must not continue.
      if (!input_.interactive()) throw;
      note(fmt::format("godwit: {}", error.what()));
    }
    if (input_.interactive()) remark("\n");
  }
}

void ChatSession::obey(const ChatInput::Entry& entry) {
  const std::string_view text = entry.text;
  if (!entry.literal && text == "+") return answer(conversation_.retry());
  if (entry.literal || !text.starts_with('/')) return answer(conversation_.say(entry.text));

  const std::string_view command = text.substr(0, text.find_first_of(" \t"));
  const std::string_view rest = trim_start(text.substr(command.size()));
  const auto file = [&](const char* example) {
    std::filesystem::path path = typed_path(rest);
    if (path.empty())
      fail(ErrorCode::InvalidArgument, "name a file, as in {} {}", command, example);
    return path;
  };
  if (command == "/read") return read(file("notes.txt"));
  if (command == "/save") return save(file("chat.state"));
  if (command == "/load") return load(file("chat.state"));
  if (command == "/system") return system(rest);
  if (command == "/set") return note(rest.empty() ? settings_.describe() : settings_.set(rest));
  if (text == "/undo") return undo();
  if (text == "/stats") return show_stats();
  if (text == "/help" || text == "/?") return note(kChatHelp);
  if (text != "/clear") {
    fail(ErrorCode::InvalidArgument,
         R"({} is no command; /help lists them. To say it, put it between """ and """.)",
         quote(text));
  }
  conversation_.clear();
  note("Cleared.");
}

/// The tokens of the latest replies. Penalising them keeps the next reply from repeating them.
Tokens ChatSession::recent_replies() const {
  constexpr std::size_t kMost = 1024;
  Tokens tokens;
  const std::vector<Message> messages = conversation_.messages();
  for (auto at = messages.rbegin(); at != messages.rend() && tokens.size() < kMost; ++at) {
    if (at->role != Role::Assistant) continue;
    const Tokens reply = model_.tokenize(at->content);
    tokens.insert(tokens.begin(), reply.begin(), reply.end());
  }
  return tokens;
}

void ChatSession::answer(const jobs::Turn& turn) {
  jobs::TextSettings settings = settings_.current();
  if (settings_.penalises_history()) settings.sampling.penalties.history = recent_replies();
  settings_.count_answer();
  auto job = jobs_.infer(turn, settings).spawn(ShowAnswer());
  while (!job.join(kInterruptCheck)) {
    if (input_.interrupted()) job.cancel();
  }
  job.result().check();
  last_ = job.join();
  if (last_->reason == FinishReason::Cancelled) note("[Stopped]");
  if (last_->reason == FinishReason::Length)
    note(fmt::format("[Cut off at {} tokens; /set max_tokens allows more]", settings.max_tokens));
}

void ChatSession::read(const std::filesystem::path& file) {
  Message document = read_document(file);
  const ChatTemplate format = *settings_.current().format;
  const auto prefilled = [&] {
    const EngineStats stats = jobs_.model().submit([](Engine& own) { return own.stats(); });
    return stats.read_tokens + stats.cached_tokens;
  };
  const std::int64_t before = prefilled();
  const Request request = jobs::prefill_with(conversation_, document, format);
  Generation prefill = jobs_.model().submit([&](Engine& own) { return own.submit(request); });
  Result result;
  for (bool ended = false; !ended;) {
    if (std::optional<Event> event = prefill.poll()) {
      ended = std::holds_alternative<Outcome>(*event);
      result.add(std::move(*event));
      continue;
    }
    if (input_.interrupted()) prefill.cancel();
    if (takes_escapes(StandardStream::Error)) {
      show_status(fmt::format("Reading: {} of {} tokens", prefilled() - before,
                              prefill.prompt_tokens().size()));
    }
    std::this_thread::sleep_for(kInterruptCheck);
  }
  result.check();
  if (result.outcome.reason == FinishReason::Cancelled) return note("[Stopped; nothing was added]");
  jobs::append(conversation_, std::move(document), format, *result.answers.front().end->state);
  const Usage& usage = result.outcome.usage;
  note(fmt::format("Read {}. The conversation has {} tokens, {} of them new.", file.string(),
                   usage.prompt_tokens, usage.prompt_tokens - usage.cached_tokens));
}

void ChatSession::undo() {
  const std::optional<Message> message = jobs::undo(conversation_);
  if (!message) fail(ErrorCode::InvalidArgument, "there is nothing to undo.");
  last_.reset();
  note("Took back: " + first_words(message->content));
}

void ChatSession::system(std::string_view text) {
  if (text.empty()) {
    const std::string prompt = jobs::system_prompt(conversation_);
    return note(prompt.empty() ? "There is no system prompt." : prompt);
  }
  if (text.size() >= 2 && text.starts_with('"') && text.find('"', 1) == text.size() - 1)
    text = text.substr(1, text.size() - 2);
  jobs::set_system_prompt(conversation_, std::string(text));
  note(text.empty() ? "Removed the system prompt." : "Set the system prompt.");
}

void ChatSession::show_stats() const {
  note(fmt::format("{} messages.", conversation_.messages().size()));
  if (!last_) return;
  const Usage& usage = last_->usage;
  note(
      fmt::format("Last answer: {} tokens, {} of them reasoning, after a prompt of {}, {} of "
                  "them remembered.\n{}",
                  usage.generated_tokens, usage.reasoning_tokens, usage.prompt_tokens,
                  usage.cached_tokens, describe(*last_)));
  note(fmt::format("Speculation: {} of {} guessed tokens accepted.", usage.accepted_tokens,
                   usage.proposed_tokens));
}

void ChatSession::save(const std::filesystem::path& file) const {
  check_output(file, {});
  // Nothing asks before overwriting, so a mistyped name must not cost the user another file.
  try {
    std::error_code ignored;
    if (std::filesystem::exists(file, ignored) && !std::filesystem::is_empty(file, ignored))
      (void)jobs::Conversation::load(jobs_.model(), file);
  } catch (const Error&) {
    fail(ErrorCode::InvalidArgument,
         "{} exists, and is not a conversation with this model. Name another file.", file.string());
  }
  conversation_.save(jobs_.model(), file);
  note(fmt::format("Saved {} messages to {}.", conversation_.messages().size(), file.string()));
}

void ChatSession::load(const std::filesystem::path& file) {
  conversation_ = jobs::Conversation::load(jobs_.model(), file);
  last_.reset();
  note(fmt::format("Loaded {} messages from {}.", conversation_.messages().size(), file.string()));
}

}  // namespace godwit::cli
