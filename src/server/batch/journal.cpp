#include "server/batch/journal.hpp"

#include <algorithm>

#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "base/file_source.hpp"
#include "base/quote.hpp"
#include "server/batch/lines.hpp"
#include "server/batch/record.hpp"

namespace godwit::server::batch {

Journal::Journal(std::filesystem::path path, const Input& input)
    : path_(std::move(path)), input_(input), places_(input.size()) {
  std::error_code ignored;
  // A link such as /dev/stdout would go on naming the file that tidy() replaces.
  if (std::filesystem::is_symlink(path_, ignored)) path_ = std::filesystem::weakly_canonical(path_);
  // Locking would create the file, and a model that fails to load should leave nothing behind.
  if (!std::filesystem::exists(path_, ignored)) return;
  lock();
  read_earlier();
}

void Journal::lock() {
  if (lock_.emplace(path_).try_lock()) return;
  fail(ErrorCode::Busy, "another batch is writing {}. Wait for it, or name another output.",
       path_.string());
}

void Journal::read_earlier() {
  const auto refuse = [&](std::int64_t line, const std::string& complaint) {
    fail(ErrorCode::InvalidArgument, "{} cannot be resumed: its line {} {}. Name another output.",
         path_.string(), line, complaint);
  };
  std::optional<std::int64_t> torn;  // Only the last line may be cut short.
  visit_lines(*file_source(path_), [&](const Line& line) {
    const std::optional<Record> record = read_record(line.text);
    if (torn || (!record && !is_torn_record(line.text)))
      refuse(torn.value_or(line.number), "is not the result of a batch");
    if (!record) torn = line.number;
    if (!record || !record->answered) return;

    const auto refuse_answer = [&](const std::string& why) {
      refuse(line.number, fmt::format("answers {}{}", quote(record->custom_id), why));
    };
    const std::optional<std::size_t> entry = input_.find(record->custom_id);
    if (!entry) refuse_answer(", which is not in " + input_.name());
    if (!record->digest.empty() && record->digest != input_.entry(*entry).digest)
      refuse_answer(", which has since been changed in " + input_.name());
    if (has(*entry)) refuse_answer(" a second time");
    places_[*entry] = {line.offset, line.text.size()};
    if (!record->setup.empty()) earlier_setups_.insert(record->setup);
  });
}

void Journal::begin(const std::set<std::string>& setups) {
  if (!lock_) {
    lock();
    read_earlier();
  }
  if (!std::ranges::includes(setups, earlier_setups_)) {
    fail(ErrorCode::InvalidArgument,
         "{} holds answers of another model, LoRA, state or template. Resume with the same ones, "
         "or name another output.",
         path_.string());
  }
  tidy();
  file_.emplace(path_);
}

void Journal::add(std::size_t entry, std::string_view record) {
  file_->append(record);
  places_[entry] = {size_, record.size() - 1};
  size_ += record.size();
}

void Journal::finish() {
  file_->sync();
  file_.reset();
  tidy();
}

void Journal::tidy() {
  const std::shared_ptr<const ByteSource> file = file_source(path_);
  bool is_tidy = true;
  size_ = 0;
  for (const auto& [offset, length] : places_) {
    if (length == 0) continue;
    if (offset + length > file->size())
      fail(ErrorCode::Io, "{} was changed while the batch ran. Run it again.", path_.string());
    is_tidy = is_tidy && offset == size_ && offset + length < file->size() &&
              file->read(offset + length, 1).text() == "\n";
    size_ += length + 1;
  }
  if (is_tidy && size_ == file->size()) return;

  AtomicFile tidied(path_);
  std::uint64_t written = 0;
  for (auto& [offset, length] : places_) {
    if (length == 0) continue;
    const std::string line = std::string(file->read(offset, length).text()) + '\n';
    tidied.write(std::as_bytes(std::span(line)));
    offset = std::exchange(written, written + line.size());
  }
  tidied.commit();
  lock();  // The path now names a new file.
}

}  // namespace godwit::server::batch
