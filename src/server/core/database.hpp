#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <variant>

#include "server/http/message.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace godwit::server {

/// The SQLite records of the data folder, as docs/formats.md describes them. Nothing is created
/// before the first write. Any number of threads and processes may use one folder.
///
/// A failure is an http::Refusal that names no path; the log has the rest. Its status is 507 if a
/// write failed.
class Database {
 public:
  static constexpr int kVersion = 1;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    [[nodiscard]] std::int64_t integer(int column) const;
    [[nodiscard]] std::string text(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  using Value = std::variant<std::int64_t, std::string_view>;
  using Values = std::initializer_list<Value>;
  using RowReader = std::function<void(const Row&)>;

  class Transaction {
   public:
    explicit Transaction(const Database& database) : database_(database) {}

    /// Runs one statement, with the values in place of its question marks.
    void run(const char* sql, Values values = {}, const RowReader& read = {}) const;
    /// The first column of the last row, or 0 if there is none.
    [[nodiscard]] std::int64_t integer(const char* sql, Values values = {}) const;

   private:
    const Database& database_;
  };

  /// With an empty path, it has no records and refuses to write any.
  explicit Database(std::filesystem::path folder);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  /// A query has no rows while nothing has been written.
  void read(const char* sql, Values values, const RowReader& read);
  /// Once this returns, all of the change is on disk. If it throws, none is.
  void write(const std::function<void(const Transaction&)>& change);
  /// Creates the folder and its records, unless they exist.
  void create();

 private:
  /// Returns whether there are records to use. The caller holds the lock.
  bool connect(bool may_create);
  void transact(const std::function<void(const Transaction&)>& change) const;
  void execute(const char* script) const;
  void check(int status) const;

  const std::filesystem::path folder_;
  std::mutex mutex_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

/// The refusal for a write to the data folder that failed.
struct NotStored : http::Refusal {
  NotStored(const Refusal& refusal, bool full) : Refusal(refusal), is_full(full) {}

  bool is_full;  ///< Whether it is known that more room would have helped.
};

/// Logs the cause, and throws NotStored.
[[noreturn]] void fail_to_store(std::string_view cause, bool is_full = false);

}  // namespace godwit::server
