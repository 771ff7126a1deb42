#include <algorithm>
#include <fstream>
#include <thread>

#include "base/append_file.hpp"
#include "base/error.hpp"
#include "hub/checksum.hpp"
#include "hub/remote.hpp"
#include "hub/retry.hpp"

namespace godwit {
namespace {
namespace fs = std::filesystem;

/// A broken download is given up after this many requests in a row that bring nothing new.
constexpr int kFruitlessLimit = 4;
constexpr std::chrono::milliseconds kFirstPause{250};

/// The start of a remote file on disk, hashed as it grows so that it need not be read again.
class PartialFile {
 public:
  PartialFile(const RemoteFile& remote, const fs::path& path, const Progress& progress)
      : remote_(remote), path_(path), progress_(progress), file_(path) {
    if (fs::file_size(path) > remote.bytes) file_.clear();
    std::ifstream earlier(path, std::ios::binary);
    std::string block(std::size_t{1} << 20, '\0');
    do {
      earlier.read(block.data(), std::ssize(block));
      count({block.data(), static_cast<std::size_t>(earlier.gcount())});
    } while (earlier);
  }

  [[nodiscard]] std::uint64_t size() const { return size_; }

  void append(std::string_view bytes) {
    if (bytes.size() > remote_.bytes - size_) {
      clear();
      fail(ErrorCode::Network,
           "the server sent more than the {} bytes listed for {}. Try again, and check any proxy.",
           remote_.bytes, remote_.name);
    }
    file_.append(bytes);
    count(bytes);
  }

  void clear() {
    file_.clear();
    checksum_ = start_checksum();
    size_ = 0;
  }

  /// Whether the content is right. If so, it is now safe on disk.
  [[nodiscard]] bool verify() {
    // The size shows a second writer, on a file system where locks do nothing.
    if (checksum_.finish() != remote_.blob || fs::file_size(path_) != size_) return false;
    file_.sync();
    return true;
  }

 private:
  [[nodiscard]] Checksum start_checksum() const {
    return remote_.blob.size() == 64 ? Checksum::sha256() : Checksum::git_object(remote_.bytes);
  }

  void count(std::string_view bytes) {
    checksum_.add(bytes);
    size_ += bytes.size();
    if (progress_) progress_(size_, remote_.bytes);
  }

  const RemoteFile& remote_;
  const fs::path& path_;
  const Progress& progress_;
  AppendFile file_;
  Checksum checksum_ = start_checksum();
  std::uint64_t size_ = 0;
};

void receive_rest(const HubConfig& config, const RemoteFile& file, PartialFile& partial) {
  HttpRequest request{.path = fmt::format("/{}/resolve/{}/{}", file.repository, file.commit,
                                          escape_path(file.name)),
                      .subject = file.name,
                      .silence_limit = config.download_timeout,
                      .on_restart = [&] { partial.clear(); },
                      .on_content = [&](std::string_view bytes) { partial.append(bytes); }};
  std::uint64_t furthest = partial.size();
  // A server that has sent nothing yet gets one try, so that a blocked connection fails at once.
  int fruitless = kFruitlessLimit - 1;
  while (partial.size() < file.bytes) {
    request.offset = partial.size();
    const std::optional<HttpFailure> failure = http_send_with_retries(config, request);
    fruitless = partial.size() > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, partial.size());
    if (fruitless == 0) continue;
    if (fruitless < kFruitlessLimit && (!failure || failure->transient)) {
      std::this_thread::sleep_for(kFirstPause * (1 << (fruitless - 1)));
      continue;
    }
    if (!failure) {
      fail(ErrorCode::Network, "the server sent {} of the {} bytes of {}. Try again later.",
           partial.size(), file.bytes, file.name);
    }
    if (partial.size() == 0) throw Error(failure->error);
    fail(failure->error.code(), "{} The next try resumes after {} of {}.", failure->error.what(),
         format_bytes(partial.size()), format_bytes(file.bytes));
  }
}

}  // namespace

void download(const HubConfig& config, const RemoteFile& file, const fs::path& partial_path,
              const Progress& progress) {
  PartialFile partial(file, partial_path, progress);
  for (;;) {
    // The damage may lie in what an earlier process left, which is worth a fresh start.
    const bool resumed = partial.size() > 0;
    receive_rest(config, file, partial);
    if (partial.verify()) return;
    partial.clear();
    if (!resumed) {
      fail(ErrorCode::Network,
           "{} arrived damaged, without the checksum {}, and was discarded. Try again, and check "
           "any proxy or mirror.",
           file.name, file.blob);
    }
  }
}

}  // namespace godwit
