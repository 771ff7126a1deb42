// A file for each entry. Its modification time records its last use.

#include <algorithm>
#include <fstream>
#include <vector>

#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "store/keys.hpp"
#include "store/store.hpp"

namespace godwit::store {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExtension = ".godwit-cache";

class Folder final : public Store {
 public:
  Folder(fs::path folder, std::uint64_t budget)
      : folder_(std::move(folder)), budget_(budget), unlisted_(budget) {}

  std::optional<std::size_t> find(std::span<const std::string> keys) override {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const fs::path file = file_of(keys[i]);
      std::error_code ignored;  // A read-only folder can still be used.
      if (!fs::is_regular_file(file, ignored)) continue;
      fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
      return i;
    }
    return std::nullopt;
  }

  std::optional<std::string_view> get(const std::string& key, std::span<char> buffer) override {
    std::ifstream file(file_of(key), std::ios::binary);
    if (!file) return std::nullopt;
    file.read(buffer.data(), std::ssize(buffer));
    return std::string_view(buffer.data(), file.gcount());
  }

  void put(const std::string& key, std::string_view bytes) override {
    std::error_code error;
    fs::create_directories(folder_, error);
    if (error) fail(ErrorCode::Io, "cannot make {}: {}", folder_.string(), error.message());
    // Listing a large folder is slow, so a writer lists it only after writing a fraction of the
    // budget, and frees room for that fraction.
    const std::uint64_t share = std::max<std::uint64_t>(budget_ / 32, bytes.size());
    if (unlisted_ + bytes.size() > share) {
      shrink_to(budget_ - std::min(budget_, share));
      unlisted_ = 0;
    }
    AtomicFile file(file_of(key));
    file.write(std::as_bytes(std::span(bytes)));
    file.commit();
    unlisted_ += bytes.size();
    // The file system's own clock is too coarse for LRU order.
    fs::last_write_time(file_of(key), fs::file_time_type::clock::now(), error);
  }

  void erase(const std::string& key) override {
    std::error_code ignored;
    fs::remove(file_of(key), ignored);
  }

 private:
  [[nodiscard]] fs::path file_of(const std::string& key) const {
    return folder_ / (key + kExtension);
  }

  /// Removes only Godwit's files, including those that a killed writer left. Other processes may be
  /// removing them too.
  void shrink_to(std::uint64_t most) const {
    struct Entry {
      fs::file_time_type used;
      std::uint64_t bytes;
      fs::path file;
    };
    std::vector<Entry> entries;
    std::uint64_t total = 0;
    std::error_code gone;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      const std::string name = entry.path().filename().string();
      if (!is_key(name.substr(0, name.rfind(kExtension))) || is_key(name)) continue;
      const std::uint64_t bytes = entry.file_size(gone);
      if (gone) continue;
      entries.push_back({entry.last_write_time(gone), bytes, entry.path()});
      total += bytes;
    }
    std::ranges::sort(entries, {}, &Entry::used);
    for (auto next = entries.begin(); total > most; total -= next++->bytes) {
      fs::remove(next->file, gone);
      if (gone) fail(ErrorCode::Io, "cannot remove {}: {}", next->file.string(), gone.message());
    }
  }

  fs::path folder_;
  std::uint64_t budget_;
  std::uint64_t unlisted_;  ///< The bytes written since the last listing.
};

}  // namespace

std::unique_ptr<Store> open_folder(const fs::path& folder, std::uint64_t budget) {
  return std::make_unique<Folder>(folder, budget);
}

}  // namespace godwit::store
