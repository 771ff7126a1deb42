#include "server/batch/journal.hpp"

#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/quote.hpp"
#include "server/batch/record.hpp"

namespace godwit::server::batch {

Journal::Journal(std::filesystem::path path, const Input& input)
    : path_(std::move(path)), input_(input), places_(input.entries().size()) {
  std::error_code ignored;
  // A link such as /dev/stdout would go on naming the file that tidy() replaces.
  if (std::filesystem::is_symlink(path_, ignored)) path_ = std::filesystem::weakly_canonical(path_);
  // The lock would create it, and a model that fails to load should leave nothing behind.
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
  const Bytes bytes = map_file(path_)->read_all();
  const std::vector<Line> lines = split_lines(bytes.text());
  for (const Line& line : lines) {
    const auto refuse = [&](const std::string& complaint) {
      fail(ErrorCode::InvalidArgument, "{} cannot be resumed: its line {} {}. Name another output.",
           path_.string(), line.number, complaint);
    };
    const std::optional<Record> record = read_record(line.text);
    if (!record && (&line != &lines.back() || !is_torn_record(line.text)))
      refuse("is not the result of a batch");
    if (!record || !record->answered) continue;

    const std::string id = quote(record->custom_id);
    const std::optional<std::size_t> entry = input_.find(record->custom_id);
    if (!entry) refuse(fmt::format("answers {}, which is not in {}", id, input_.name()));
    if (!record->digest.empty() && record->digest != input_.entries()[*entry].digest)
      refuse(fmt::format("answers {}, which has since been changed in {}", id, input_.name()));
    if (has(*entry)) refuse(fmt::format("answers {} a second time", id));
    places_[*entry] = {static_cast<std::uint64_t>(line.text.data() - bytes.text().data()),
                       line.text.size()};
    if (!record->setup.empty()) earlier_setup_ = record->setup;
  }
}

void Journal::begin(const std::string& setup) {
  if (!lock_) {
    lock();
    read_earlier();
  }
  if (!earlier_setup_.empty() && earlier_setup_ != setup) {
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
  const Bytes bytes = map_file(path_)->read_all();
  const std::string_view text = bytes.text();
  bool is_tidy = true;
  size_ = 0;
  for (const auto& [offset, length] : places_) {
    if (length == 0) continue;
    if (offset + length > text.size())
      fail(ErrorCode::Io, "{} was changed while the batch ran. Run it again.", path_.string());
    is_tidy &= offset == size_ && text.substr(offset + length).starts_with('\n');
    size_ += length + 1;
  }
  if (is_tidy && size_ == text.size()) return;

  AtomicFile tidied(path_);
  std::uint64_t written = 0;
  for (auto& [offset, length] : places_) {
    if (length == 0) continue;
    const std::string line = std::string(text.substr(offset, length)) + '\n';
    tidied.write(std::as_bytes(std::span(line)));
    offset = std::exchange(written, written + line.size());
  }
  tidied.commit();
  lock();  // The name is another file's now.
}

}  // namespace godwit::server::batch
