#include "server/core/database.hpp"

#include <spdlog/spdlog.h>
#include <sqlite3.h>

#include "base/user_folders.hpp"
#include "godwit/error.hpp"

namespace godwit::server {
namespace {

constexpr const char* kRecordsFile = "records.sqlite";
constexpr int kBusyMilliseconds = 30'000;

constexpr const char* kTables = R"(
  CREATE TABLE states (
    tenant TEXT NOT NULL, id TEXT NOT NULL, model TEXT NOT NULL, kind TEXT NOT NULL,
    tokens INTEGER NOT NULL, bytes INTEGER NOT NULL, created INTEGER NOT NULL,
    file TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (tenant, id, model)) WITHOUT ROWID;
  CREATE TABLE responses (
    tenant TEXT NOT NULL, id TEXT NOT NULL, bytes INTEGER NOT NULL, reply TEXT NOT NULL,
    body TEXT NOT NULL, history TEXT NOT NULL, UNIQUE (tenant, id));
  CREATE INDEX responses_by_age ON responses (tenant);
  CREATE TABLE response_totals (tenant TEXT PRIMARY KEY, bytes INTEGER NOT NULL);
  CREATE TRIGGER response_added AFTER INSERT ON responses BEGIN
    INSERT INTO response_totals VALUES (new.tenant, new.bytes)
      ON CONFLICT (tenant) DO UPDATE SET bytes = bytes + new.bytes;
  END;
  CREATE TRIGGER response_removed AFTER DELETE ON responses BEGIN
    UPDATE response_totals SET bytes = bytes - old.bytes WHERE tenant = old.tenant;
  END;
  CREATE TABLE downloads (name TEXT PRIMARY KEY);
)";

}  // namespace

void fail_to_store(std::string_view cause, bool is_full) {
  spdlog::error("Cannot write to the data folder: {}", cause);
  throw NotStored({507,
                   "nothing was changed: the server's disk is full, or it may not write to its "
                   "--data-dir. The server's log says which.",
                   {},
                   "insufficient_storage"},
                  is_full);
}

std::int64_t Database::Row::integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string Database::Row::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, bytes + sqlite3_column_bytes(statement_, column)};
}

void Database::Transaction::run(const char* sql, Values values, const RowReader& read) const {
  sqlite3_stmt* statement = nullptr;
  database_.check(sqlite3_prepare_v2(database_.connection_.get(), sql, -1, &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  int place = 0;
  for (const Value& value : values) {
    ++place;
    if (const auto* text = std::get_if<std::string_view>(&value)) {
      database_.check(sqlite3_bind_text64(statement, place, text->empty() ? "" : text->data(),
                                          text->size(), SQLITE_STATIC, SQLITE_UTF8));
    } else {
      database_.check(sqlite3_bind_int64(statement, place, std::get<std::int64_t>(value)));
    }
  }
  int status = sqlite3_step(statement);
  for (; status == SQLITE_ROW; status = sqlite3_step(statement)) {
    if (read) read(Row(statement));
  }
  database_.check(status);
}

std::int64_t Database::Transaction::integer(const char* sql, Values values) const {
  std::int64_t result = 0;
  run(sql, values, [&](const Row& row) { result = row.integer(0); });
  return result;
}

Database::Database(std::filesystem::path folder)
    : folder_(std::move(folder)), connection_(nullptr, sqlite3_close) {}

Database::~Database() = default;

void Database::read(const char* sql, Values values, const RowReader& read) {
  const std::lock_guard lock(mutex_);
  if (connect(false)) Transaction(*this).run(sql, values, read);
}

void Database::write(const std::function<void(const Transaction&)>& change) {
  const std::lock_guard lock(mutex_);
  connect(true);
  transact(change);
}

void Database::create() {
  const std::lock_guard lock(mutex_);
  connect(true);
}

bool Database::connect(bool may_create) try {
  namespace fs = std::filesystem;
  if (connection_) return true;
  const fs::path file = folder_ / kRecordsFile;
  std::error_code ignored;
  const bool is_new = folder_.empty() || !fs::exists(file, ignored);
  if (is_new && !may_create) return false;
  if (folder_.empty()) fail_to_store("this user has no home. Name a folder with --data-dir.");
  if (is_new) create_private_folder(folder_);

  sqlite3* opened = nullptr;
  const int status = sqlite3_open(reinterpret_cast<const char*>(file.u8string().c_str()), &opened);
  connection_.reset(opened);
  check(status);
  // The folder may have been there, and open to others. SQLite gives its journal the same rights.
  if (is_new) fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write, ignored);
  sqlite3_busy_timeout(opened, kBusyMilliseconds);
  // Unlike a write-ahead log, the rollback journal lets a full disk be read.
  execute("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON");

  const auto version = [&] { return Transaction(*this).integer("PRAGMA user_version"); };
  if (version() == 0) {
    transact([&](const Transaction&) {
      if (version() != 0) return;  // Another process came first.
      execute(fmt::format("{} PRAGMA user_version = {}", kTables, kVersion).c_str());
    });
  }
  if (version() == kVersion) return true;
  throw http::Refusal(500, fmt::format("the records in the server's --data-dir have version {}, "
                                       "and this Godwit knows up to {}. Update it.",
                                       version(), kVersion));
} catch (const Error& error) {
  fail_to_store(error.what());
} catch (...) {
  connection_.reset();
  throw;
}

void Database::transact(const std::function<void(const Transaction&)>& change) const {
  execute("BEGIN IMMEDIATE");
  try {
    change(Transaction(*this));
    execute("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Database::execute(const char* script) const {
  check(sqlite3_exec(connection_.get(), script, nullptr, nullptr, nullptr));
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_DONE) return;
  if (status == SQLITE_NOMEM) throw std::bad_alloc();
  const std::string cause =
      fmt::format("{}: {}", (folder_ / kRecordsFile).string(), sqlite3_errmsg(connection_.get()));
  // A write beyond a user's disk quota is an I/O error.
  const bool is_full =
      status == SQLITE_FULL || sqlite3_extended_errcode(connection_.get()) == SQLITE_IOERR_WRITE;
  if (is_full || status == SQLITE_READONLY || status == SQLITE_CANTOPEN)
    fail_to_store(cause, is_full);
  spdlog::error("Cannot use {}", cause);
  throw http::Refusal(status == SQLITE_BUSY ? 503 : 500,
                      fmt::format("the records in the server's --data-dir cannot be used: {}.",
                                  sqlite3_errstr(status)));
}

}  // namespace godwit::server
