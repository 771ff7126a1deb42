#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_source.hpp"
#include "godwit/model.hpp"
#include "server/core/database.hpp"

namespace godwit::server {

/// A stored state belongs to one API key and one model.
struct StateKey {
  std::string tenant, id, model;
};

struct StateRecord {
  StateKey key;
  std::string kind;  ///< What it was made from: "text", "chat" or "file".
  std::int64_t tokens = 0, bytes = 0, created = 0;
  std::string file;  ///< Its content's random name, which no other content ever has.
  std::string digest;
};

/// The states that clients keep by name: a file for each, and its record in the database. A file
/// is whole and on disk before its record is, and outlives it. Thread-safe.
class StateStore {
 public:
  enum class IfTaken { Refuse, Replace };
  /// Writes a state's file atomically.
  using Writer = std::function<void(const std::filesystem::path&)>;

  /// Each tenant's files may have `quota` bytes.
  StateStore(Database& database, std::uint64_t quota) : database_(database), quota_(quota) {}

  /// Throws as add() would for a file of this size, so that a long text is not read in vain.
  void check_room(const StateKey& key, std::uint64_t bytes, IfTaken if_taken);
  /// Fills in the record from `bytes` on. Throws a Refusal with 409 for an id that is taken, and
  /// with 507 if the quota or the disk is full. Nothing has changed then.
  StateRecord add(StateRecord record, IfTaken if_taken, const Writer& write);
  /// Returns whether it was there. It works on a full disk.
  bool remove(const StateKey& key);

  std::optional<StateRecord> find(const StateKey& key);
  /// In the order of their ids.
  std::vector<StateRecord> list(const std::string& tenant);
  /// Those with this id, of any model.
  std::vector<StateRecord> list(const std::string& tenant, const std::string& id);

  /// Its file, checked against the record's digest.
  std::optional<Bytes> content(const StateKey& key);
  /// A state in use stays in memory, so that the prefix cache knows it again.
  std::optional<ModelState> load(const StateKey& key, const Model& model);

  /// Deletes the files that a killed process left without a record.
  void remove_orphans();

 private:
  struct Loaded {
    std::string file, weights;
    ModelState state;
  };

  [[nodiscard]] std::filesystem::path folder() const { return database_.folder() / "states"; }
  void check_room(const Database::Transaction& records, const StateKey& key, std::uint64_t bytes,
                  IfTaken if_taken) const;
  /// Follows the record if the state is replaced meanwhile, and unsets it if that is deleted.
  Bytes read_file(std::optional<StateRecord>& record);
  void remove_file(const std::string& file);

  Database& database_;
  const std::uint64_t quota_;
  std::mutex mutex_;
  std::list<Loaded> loaded_;  ///< The most recently used first.
};

/// Reads a saved or tuned state. An error calls it `name`.
ModelState parse_state(const Model& model, std::string name, Bytes content);

}  // namespace godwit::server
