#include "server/core/state_store.hpp"

#include <algorithm>
#include <chrono>
#include <set>

#include <spdlog/spdlog.h>

#include "api/model_parts.hpp"
#include "base/file_source.hpp"
#include "base/quote.hpp"
#include "base/user_folders.hpp"
#include "engine/model_state.hpp"
#include "formats/own_file.hpp"
#include "server/core/stamps.hpp"
#include "server/http/message.hpp"

namespace godwit::server {
namespace {

constexpr std::uint64_t kMostLoadedBytes = 512 << 20;
constexpr std::size_t kMostLoadedStates = 256;
constexpr const char* kStateFileEnding = ".state";

Database::RowReader append_records_to(std::vector<StateRecord>& records) {
  return [&records](const Database::Row& row) {
    records.push_back({{row.text(0), row.text(1), row.text(2)},
                       row.text(3),
                       row.integer(4),
                       row.integer(5),
                       row.integer(6),
                       row.text(7),
                       row.text(8)});
  };
}

/// The user may keep files of their own in the folder.
bool has_stores_name(std::string_view name) {
  constexpr std::size_t kDigits = 32;
  if (name.find_first_not_of("0123456789abcdef") != kDigits) return false;
  const std::string_view rest = name.substr(kDigits);
  return rest == kStateFileEnding || (rest.starts_with(kStateFileEnding) && rest.ends_with(".tmp"));
}

/// Returns the name of its file, or nothing if there was no such record.
std::string remove_record(const Database::Transaction& records, const StateKey& key) {
  std::string file;
  records.run("SELECT file FROM states WHERE tenant = ? AND id = ? AND model = ?",
              {key.tenant, key.id, key.model},
              [&](const Database::Row& row) { file = row.text(0); });
  records.run("DELETE FROM states WHERE tenant = ? AND id = ? AND model = ?",
              {key.tenant, key.id, key.model});
  return file;
}

}  // namespace

ModelState parse_state(const Model& model, std::string name, Bytes content) {
  return read_model_state(open_tensor_file(memory_source(std::move(name), std::move(content))),
                          model.parts().model.definition.program, model.parts().fingerprint);
}

void StateStore::check_room(const StateKey& key, std::uint64_t bytes, IfTaken if_taken) {
  database_.write(
      [&](const Database::Transaction& records) { check_room(records, key, bytes, if_taken); });
}

void StateStore::check_room(const Database::Transaction& records, const StateKey& key,
                            std::uint64_t bytes, IfTaken if_taken) const {
  const std::int64_t replaced =
      records.integer("SELECT bytes FROM states WHERE tenant = ? AND id = ? AND model = ?",
                      {key.tenant, key.id, key.model});
  if (replaced > 0 && if_taken == IfTaken::Refuse) {
    throw http::Refusal(
        409, fmt::format("the state {} exists. Choose another id, or set replace.", quote(key.id)),
        "id", "state_exists");
  }
  const std::uint64_t used =
      records.integer("SELECT sum(bytes) FROM states WHERE tenant = ?", {key.tenant}) - replaced;
  if (used + bytes <= quota_) return;
  throw http::Refusal(507,
                      fmt::format("the state needs {}, and this key's states take {} of its quota "
                                  "of {} (--max-state-bytes). Delete some.",
                                  format_bytes(bytes), format_bytes(used), format_bytes(quota_)),
                      {}, "state_quota_exceeded");
}

StateRecord StateStore::add(StateRecord record, IfTaken if_taken, const Writer& write) {
  namespace fs = std::filesystem;
  database_.create();
  record.file = new_id("") + kStateFileEnding;
  record.created = unix_time();
  const fs::path path = folder() / record.file;
  std::string replaced;
  try {
    create_private_folder(folder());
    write(path);
    std::error_code ignored;
    fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write, ignored);
    const Bytes content = file_source(path)->read_all();
    record.bytes = std::ssize(content.span);
    record.digest = digest_of(content.span);
    database_.write([&](const Database::Transaction& records) {
      const StateKey& key = record.key;
      check_room(records, key, record.bytes, if_taken);
      replaced = remove_record(records, key);
      records.run("INSERT INTO states VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  {key.tenant, key.id, key.model, record.kind, record.tokens, record.bytes,
                   record.created, record.file, record.digest});
    });
  } catch (const std::exception& error) {
    // A commit can report a failure after it has taken effect, and then the file must stay.
    const std::optional<StateRecord> stored = find(record.key);
    if (!stored || stored->file != record.file) remove_file(record.file);
    const auto* ours = dynamic_cast<const Error*>(&error);
    if (ours != nullptr && ours->code() == ErrorCode::Io) fail_to_store(error.what());
    throw;
  }
  if (!replaced.empty()) remove_file(replaced);
  return record;
}

bool StateStore::remove(const StateKey& key) {
  const std::optional<StateRecord> record = find(key);
  if (!record) return false;
  std::string file;
  const auto change = [&](const Database::Transaction& records) {
    file = remove_record(records, key);
  };
  try {
    database_.write(change);
  } catch (const NotStored& refusal) {
    if (!refusal.is_full) throw;
    remove_file(record->file);  // That makes room for the journal.
    database_.write(change);
  }
  if (!file.empty()) remove_file(file);
  return !file.empty();
}

void StateStore::remove_file(const std::string& file) {
  std::error_code ignored;  // What stays is an orphan.
  std::filesystem::remove(folder() / file, ignored);
  const std::lock_guard lock(mutex_);
  loaded_.remove_if([&](const Loaded& loaded) { return loaded.file == file; });
}

std::optional<StateRecord> StateStore::find(const StateKey& key) {
  for (StateRecord& record : list(key.tenant, key.id)) {
    if (record.key.model == key.model) return std::move(record);
  }
  return std::nullopt;
}

std::vector<StateRecord> StateStore::list(const std::string& tenant) {
  std::vector<StateRecord> records;
  database_.read("SELECT * FROM states WHERE tenant = ? ORDER BY id, model", {tenant},
                 append_records_to(records));
  return records;
}

std::vector<StateRecord> StateStore::list(const std::string& tenant, const std::string& id) {
  std::vector<StateRecord> records;
  database_.read("SELECT * FROM states WHERE tenant = ? AND id = ? ORDER BY model", {tenant, id},
                 append_records_to(records));
  return records;
}

Bytes StateStore::read_file(std::optional<StateRecord>& record) {
  while (record) {
    const StateRecord tried = *record;
    std::string cause = "its digest is not that of its record";
    try {
      Bytes content = file_source(folder() / tried.file)->read_all();
      if (digest_of(content.span) == tried.digest) return content;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::OutOfMemory) throw;
      cause = error.what();
    }
    record = find(tried.key);
    if (!record || record->file != tried.file) continue;
    spdlog::error("Cannot read the state in {}: {}", (folder() / tried.file).string(), cause);
    throw http::Refusal(
        500,
        fmt::format("the file of the state {} is missing or damaged. Make it again.",
                    quote(tried.key.id)),
        {}, "state_damaged");
  }
  return {};
}

std::optional<Bytes> StateStore::content(const StateKey& key) {
  std::optional<StateRecord> record = find(key);
  Bytes bytes = read_file(record);
  return record ? std::optional(std::move(bytes)) : std::nullopt;
}

std::optional<ModelState> StateStore::load(const StateKey& key, const Model& model) {
  std::optional<StateRecord> record = find(key);
  if (!record) return std::nullopt;
  const std::string weights = model.parts().fingerprint.digest();
  const auto bring_forward = [&] {
    const auto found = std::ranges::find_if(loaded_, [&](const Loaded& loaded) {
      return loaded.file == record->file && loaded.weights == weights;
    });
    if (found == loaded_.end()) return false;
    loaded_.splice(loaded_.begin(), loaded_, found);
    return true;
  };
  std::unique_lock lock(mutex_);
  if (bring_forward()) return loaded_.front().state;
  lock.unlock();

  Bytes bytes = read_file(record);
  if (!record) return std::nullopt;
  ModelState state = parse_state(model, "the state " + quote(key.id), std::move(bytes));
  lock.lock();
  if (!bring_forward()) loaded_.push_front({record->file, weights, std::move(state)});
  std::uint64_t total = 0;
  std::size_t count = 0;
  loaded_.remove_if([&](const Loaded& loaded) {
    total += loaded.state.values().size_bytes() + loaded.state.tokens().size_bytes();
    ++count;
    return count > 1 && (count > kMostLoadedStates || total > kMostLoadedBytes);
  });
  return loaded_.front().state;
}

void StateStore::remove_orphans() {
  namespace fs = std::filesystem;
  // A younger file may be another process's, about to get its record.
  const auto old = fs::file_time_type::clock::now() - std::chrono::hours(1);
  std::set<fs::path> recorded;
  database_.read("SELECT file FROM states", {},
                 [&](const Database::Row& row) { recorded.emplace(row.text(0)); });
  // Records that were begun anew say nothing of the files from before.
  std::optional<fs::file_time_type> first;
  std::error_code error;
  for (const fs::path& file : recorded) {
    const fs::file_time_type written = fs::last_write_time(folder() / file, error);
    if (!error) first = std::min(first.value_or(written), written);
  }
  if (!first) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder(), error)) {
    const fs::path name = entry.path().filename();
    if (recorded.contains(name) || !has_stores_name(name.string())) continue;
    const fs::file_time_type written = entry.last_write_time(error);
    if (!error && written > *first && written < old) fs::remove(entry.path(), error);
  }
}

}  // namespace godwit::server
