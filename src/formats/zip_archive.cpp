#include "formats/zip_archive.hpp"

#include <algorithm>
#include <cerrno>
#include <exception>
#include <new>

#include <zip.h>

#include "base/quote.hpp"

namespace godwit {
namespace {

// An archive may end in thousands of records that each claim a directory, and libzip reads them
// all. The directory of kMostTensors members takes a quarter of this.
constexpr std::uint64_t kMostReadBytes = 32 << 20;

/// A ByteSource as the seekable stream that libzip reads.
class Stream {
 public:
  explicit Stream(const ByteSource& source) : source_(source) { zip_error_init(&error_); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { zip_error_fini(&error_); }

  [[nodiscard]] const ByteSource& source() const { return source_; }
  [[nodiscard]] std::uint64_t last_read_offset() const { return last_read_offset_; }

  /// An exception cannot cross libzip's C frames, so it waits here until the call has returned.
  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  static zip_int64_t callback(void* self, void* data, zip_uint64_t length,
                              zip_source_cmd_t command) {
    auto& stream = *static_cast<Stream*>(self);
    try {
      return stream.serve(data, length, command);
    } catch (...) {
      stream.failure_ = std::current_exception();
      zip_error_set(&stream.error_, ZIP_ER_READ, 0);
      return -1;
    }
  }

 private:
  zip_int64_t serve(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN: position_ = 0; return 0;
      case ZIP_SOURCE_CLOSE:
      case ZIP_SOURCE_FREE: return 0;
      case ZIP_SOURCE_TELL: return static_cast<zip_int64_t>(position_);
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&error_, data, length);
      case ZIP_SOURCE_STAT: {
        auto* stat = static_cast<zip_stat_t*>(data);
        zip_stat_init(stat);
        stat->size = source_.size();
        stat->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      }
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target =
            zip_source_seek_compute_offset(position_, source_.size(), data, length, &error_);
        if (target < 0) return -1;
        position_ = static_cast<std::uint64_t>(target);
        return 0;
      }
      case ZIP_SOURCE_READ: {
        const Bytes bytes =
            source_.read(position_, std::min<std::uint64_t>(length, source_.size() - position_));
        bytes_read_ += bytes.span.size();
        if (bytes_read_ > kMostReadBytes)
          fail_damaged(source_, "its ZIP directory takes more than {} bytes to read",
                       kMostReadBytes);
        std::ranges::copy(bytes.span, static_cast<std::byte*>(data));
        last_read_offset_ = position_;
        position_ += bytes.span.size();
        return static_cast<zip_int64_t>(bytes.span.size());
      }
      default: zip_error_set(&error_, ZIP_ER_OPNOTSUPP, 0); return -1;
    }
  }

  const ByteSource& source_;
  std::uint64_t position_ = 0;
  std::uint64_t last_read_offset_ = 0;
  std::uint64_t bytes_read_ = 0;
  zip_error_t error_{};
  std::exception_ptr failure_;
};

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Member = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

Archive open_archive(Stream& stream) {
  zip_error_t error;
  zip_error_init(&error);
  errno = 0;
  zip_source_t* input = zip_source_function_create(&Stream::callback, &stream, &error);
  Archive archive(input ? zip_open_from_source(input, ZIP_RDONLY, &error) : nullptr, &zip_discard);
  const int code = zip_error_code_zip(&error);
  // libzip reports some failed allocations as a missing directory.
  const bool lacked_memory = code == ZIP_ER_MEMORY || errno == ENOMEM;
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!archive) zip_source_free(input);
  stream.rethrow_failure();  // libzip may ignore a failed read and use another directory.
  if (archive) return archive;

  if (lacked_memory) throw std::bad_alloc();
  if (code == ZIP_ER_NOZIP) {
    fail(ErrorCode::BadFormat,
         "{} is truncated: it starts as a ZIP archive, as a .pth does, but its {} bytes do not end "
         "in the archive's directory. Download or copy it again.",
         stream.source().name(), stream.source().size());
  }
  fail_damaged(stream.source(), "its ZIP directory is truncated or unreadable ({})", cause);
}

}  // namespace

struct ZipArchive::State {
  explicit State(const ByteSource& source) : stream(source), archive(open_archive(stream)) {}

  Stream stream;
  Archive archive;
};

ZipArchive::ZipArchive(const ByteSource& source) : state_(std::make_unique<State>(source)) {}

ZipArchive::~ZipArchive() = default;

std::vector<std::string> ZipArchive::names() const {
  zip_t* archive = state_->archive.get();
  std::vector<std::string> result;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    if (const char* name = zip_get_name(archive, i, 0)) result.emplace_back(name);
  }
  return result;
}

std::optional<ZipMember> ZipArchive::locate(const std::string& name) {
  zip_t* archive = state_->archive.get();
  const Stream& stream = state_->stream;
  zip_stat_t stat;
  if (zip_stat(archive, name.c_str(), 0, &stat) != 0) return std::nullopt;
  if (stat.comp_method != ZIP_CM_STORE || stat.encryption_method != ZIP_EM_NONE) {
    fail(ErrorCode::Unsupported,
         "{} has been repacked: its member {} is {}, but torch.save stores members as they are. "
         "Use the original file, or unpack this one and pack it again with `zip -0 -r`.",
         stream.source().name(), quote(name),
         stat.comp_method != ZIP_CM_STORE ? "compressed" : "encrypted");
  }
  if (stat.size != stat.comp_size) {
    fail_damaged(stream.source(), "its member {} has both {} and {} bytes", quote(name), stat.size,
                 stat.comp_size);
  }
  if (stat.size == 0) return ZipMember{};

  // libzip has no call that gives a member's offset, but fetching its first byte shows it.
  const Member member(zip_fopen_index(archive, stat.index, 0), &zip_fclose);
  std::byte first{};
  if (!member || zip_fread(member.get(), &first, 1) != 1) {
    stream.rethrow_failure();
    const zip_error_t* error = member ? zip_file_get_error(member.get()) : zip_get_error(archive);
    if (zip_error_code_zip(error) == ZIP_ER_MEMORY) throw std::bad_alloc();
    fail_damaged(stream.source(), "its member {} cannot be read", quote(name));
  }
  const Extent extent{stream.last_read_offset(), stat.size};
  require_within(stream.source(), extent, "its member " + quote(name));
  return ZipMember{extent, stat.crc};
}

}  // namespace godwit
