#include <chrono>
#include <map>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "base/system.hpp"
#include "cli/chat_input.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/grammar_flags.hpp"
#include "cli/model_flags.hpp"
#include "cli/outputs.hpp"
#include "cli/prompt_file.hpp"
#include "cli/sampling_flags.hpp"
#include "engine/advised_sampling.hpp"
#include "godwit/jobs/text.hpp"
#include "text/unicode.hpp"

namespace godwit::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHelp = R"(+            Answer the last message again
/clear       Start over
/stats       Show the last answer's tokens, speed and accepted guesses
/save FILE   Save the conversation with its state
/load FILE   Go on with a saved one
/exit        Leave; so do - and Ctrl-D
Ctrl-C stops an answer. For several lines, paste them, press Alt-Enter,
end a line with \, or put them between """ and """.)";

struct ChatFlags {
  ModelFlags model;
  /// The conversation keeps its own state, so the prefix cache only saves the prefill of the last
  /// turn.
  EngineOptions engine{.max_batch = 1, .device_cache_bytes = 0, .host_cache_bytes = 256 << 20};
  /// What the flags that are not given stand for, once one is.
  SamplingFlags sampling{.max_tokens = 4096,
                         .sampling = {.penalties = {.decay = 0.996F}, .top_p = 0.5F}};
  GrammarFlags grammar;
  std::string system;
  std::string prompt_file;
  Reasoning reasoning = Reasoning::Off;
};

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

/// Unquotes a path and expands a leading ~, since no shell has done so.
fs::path typed_path(std::string_view command, std::string_view text) {
  if (text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0])
    text = text.substr(1, text.size() - 2);
  if (text.empty()) fail(ErrorCode::InvalidArgument, "name a file, as in {} chat.state", command);
  const std::optional<std::string> home = environment("HOME");
  return home && text.starts_with("~/") ? fs::path(*home) / text.substr(2) : fs::path(text);
}

class ChatSession {
 public:
  ChatSession(const Model& model, const EngineOptions& engine, jobs::TextSettings settings,
              std::vector<Message> opening, bool penalises_history)
      : model_(model),
        jobs_(jobs::text_jobs(Engine(model, engine), {.workers = 1})),
        settings_(std::move(settings)),
        penalises_history_(penalises_history),
        conversation_(std::move(opening)) {}

  void run() {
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

 private:
  void obey(const ChatInput::Entry& entry) {
    const std::string_view text = entry.text;
    if (!entry.literal && text == "+") return answer(conversation_.retry());
    if (entry.literal || !text.starts_with('/')) return answer(conversation_.say(entry.text));

    const std::string_view command = text.substr(0, text.find_first_of(" \t"));
    const std::string_view rest = trim_start(text.substr(command.size()));
    if (command == "/save") return save(typed_path(command, rest));
    if (command == "/load") return load(typed_path(command, rest));
    if (text == "/stats") return show_stats();
    if (text == "/help" || text == "/?") return note(kHelp);
    if (text != "/clear") {
      fail(ErrorCode::InvalidArgument,
           R"({} is no command; /help lists them. To say it, put it between """ and """.)",
           quote(text));
    }
    conversation_.clear();
    note("Cleared.");
  }

  /// The tokens of the latest replies. Penalising them keeps the next reply from repeating them.
  [[nodiscard]] Tokens recent_replies() const {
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

  void answer(const jobs::Turn& turn) {
    jobs::TextSettings settings = settings_;
    if (penalises_history_) settings.sampling.penalties.history = recent_replies();
    // With the same seed, a retry would sample the same reply.
    if (settings_.sampling.seed) ++*settings_.sampling.seed;
    auto job = jobs_.infer(turn, settings).spawn(ShowAnswer());
    while (!job.join(std::chrono::milliseconds(20))) {
      if (input_.interrupted()) job.cancel();
    }
    job.result().check();
    last_ = job.join();
    if (last_->reason == FinishReason::Cancelled) note("[Stopped]");
    if (last_->reason == FinishReason::Length)
      note(fmt::format("[Cut off at {} tokens; -n allows more]", settings.max_tokens));
  }

  void show_stats() const {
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

  void save(const fs::path& file) const {
    check_output(file, {});
    // Nothing asks before overwriting, so a mistyped name must not cost the user another file.
    try {
      std::error_code ignored;
      if (fs::exists(file, ignored) && !fs::is_empty(file, ignored))
        (void)jobs::Conversation::load(jobs_.model(), file);
    } catch (const Error&) {
      fail(ErrorCode::InvalidArgument,
           "{} exists, and is not a conversation with this model. Name another file.",
           file.string());
    }
    conversation_.save(jobs_.model(), file);
    note(fmt::format("Saved {} messages to {}.", conversation_.messages().size(), file.string()));
  }

  void load(const fs::path& file) {
    conversation_ = jobs::Conversation::load(jobs_.model(), file);
    last_.reset();
    note(
        fmt::format("Loaded {} messages from {}.", conversation_.messages().size(), file.string()));
  }

  Model model_;
  jobs::TextJobs jobs_;
  jobs::TextSettings settings_;
  bool penalises_history_;
  jobs::Conversation conversation_;
  std::optional<Outcome> last_;
  ChatInput input_;
};

Sampling sampling_of(const ChatFlags& flags, const Model& model, bool constrained) {
  const int vocabulary = model.info().vocabulary;
  if (flags.sampling.sets_sampler()) {
    const Sampling usual = advised_sampling(ChatTemplate::world(), vocabulary);
    return flags.sampling.chosen(usual.penalties.presence);
  }
  Sampling sampling =
      advised_sampling(model.chat_template(), vocabulary,
                       {.reasons = flags.reasoning != Reasoning::Off, .constrained = constrained});
  sampling.seed = flags.sampling.sampling.seed;
  return sampling;
}

void chat(const ChatFlags& flags) {
  const auto prompt_file = flags.prompt_file.empty() ? nullptr : open_input(flags.prompt_file);
  if (prompt_file) read_prompt_file(*prompt_file, {});  // Validate the file before the slow load.
  const std::optional<Grammar> grammar = flags.grammar.chosen();
  const std::shared_ptr<Device> device = choose_device(flags.model);
  const Model model =
      load_for_text(open_source(with_demo_fallback(flags.model)), device, flags.model);

  // Validate the grammar before the user types anything.
  if (grammar) make_constraint(model, *grammar);

  ChatTemplate format = model.chat_template();
  if (flags.reasoning != Reasoning::Off && !format.reasons) {
    throw UsageError("--reasoning needs a G1 model. If this is one, add --template g1.");
  }
  std::vector<Message> opening;
  if (!flags.system.empty()) opening.push_back({Role::System, flags.system});
  if (prompt_file) {
    const PromptFile file = read_prompt_file(*prompt_file, format);
    for (const std::string& field : file.ignored)
      note(fmt::format("Ignoring the field {} of {}.", quote(field), prompt_file->name()));
    format.user = file.user;
    format.assistant = file.bot;
    opening.insert(opening.end(), file.messages.begin(), file.messages.end());
  }
  const jobs::TextSettings settings{.sampling = sampling_of(flags, model, grammar.has_value()),
                                    .max_tokens = flags.sampling.max_tokens,
                                    .stop = flags.sampling.stop,
                                    .grammar = grammar,
                                    .format = format,
                                    .reasoning = flags.reasoning};
  // G1's advised penalties are meant for one reply.
  const bool penalises_history = flags.sampling.sets_sampler() || !format.reasons;
  ChatSession(model, flags.engine, settings, std::move(opening), penalises_history).run();
}

}  // namespace

void add_chat(Command program) {
  Command command = program.subcommand("chat", "Talk with a model");
  ChatFlags& flags = command.runs(chat);
  command.text("-s,--system", flags.system, "A system prompt");
  command.name("-p,--prompt", flags.prompt_file,
               "A JSON file with names, an introduction and examples, as for web-rwkv");
  const auto set_reasoning = [&](const std::string& text) {
    flags.reasoning = std::map<std::string, Reasoning>{{"off", Reasoning::Off},
                                                       {"on", Reasoning::On},
                                                       {"low", Reasoning::Low},
                                                       {"high", Reasoning::High}}[text];
  };
  command
      .choice("--reasoning", {"off", "on", "low", "high"}, set_reasoning,
              "Whether a G1 model thinks before it answers, and how much")
      .shows_default("off");
  add_template_flag(command, flags.model);
  add_sampling_flags(command, flags.sampling);
  add_grammar_flags(command, flags.grammar);
  add_model_flags(command, flags.model);
  add_speculation_flags(command, flags.model, flags.engine.speculate);
}

}  // namespace godwit::cli
