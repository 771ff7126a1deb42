#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "cli/chat_input.hpp"
#include "cli/chat_settings.hpp"
#include "godwit/jobs/text.hpp"

namespace godwit::cli {

/// Answers the user's messages and obeys the commands, until the input ends.
class ChatSession {
 public:
  /// `opening` is what /clear leaves.
  ChatSession(const Model& model, const EngineOptions& engine, ChatSettings settings,
              std::vector<Message> opening);

  void run();

 private:
  void obey(const ChatInput::Entry& entry);
  [[nodiscard]] Tokens recent_replies() const;
  void answer(const jobs::Turn& turn);
  void read(const std::filesystem::path& file);
  void undo();
  void system(std::string_view text);
  void show_stats() const;
  void save(const std::filesystem::path& file) const;
  void load(const std::filesystem::path& file);

  Model model_;
  jobs::TextJobs jobs_;
  ChatSettings settings_;
  jobs::Conversation conversation_;
  std::optional<Outcome> last_;
  ChatInput input_;
};

}  // namespace godwit::cli
