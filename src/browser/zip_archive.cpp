// formats/zip_archive.hpp without libzip, of which there is no build for WebAssembly. A
// checkpoint's members are stored as they are, so reading the directory is all that it takes.

#include "formats/zip_archive.hpp"

#include <algorithm>
#include <map>

#include "base/quote.hpp"

namespace godwit {
namespace {

constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kWideEndLocator = "PK\6\7";
constexpr std::string_view kWideEnd = "PK\6\6";
constexpr std::string_view kEntry = "PK\1\2";
constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::uint64_t kWideField = 1;         ///< The id of ZIP64's extra field.
constexpr std::uint64_t kTooWide = 0xFFFFFFFF;  ///< Says that a number is in that field.

/// Reads a record field by field.
class Cursor {
 public:
  Cursor(const ByteSource& source, std::uint64_t offset) : source_(source), offset_(offset) {}

  [[nodiscard]] std::uint64_t offset() const { return offset_; }

  Cursor& skip(std::uint64_t bytes) {
    offset_ += bytes;
    return *this;
  }
  std::string text(std::uint64_t bytes) {
    std::string result(source_.read(offset_, bytes).text());
    offset_ += bytes;
    return result;
  }
  std::uint64_t number(int bytes) {
    const std::string digits = text(bytes);
    std::uint64_t value = 0;
    while (bytes-- > 0) value = value << 8 | static_cast<unsigned char>(digits[bytes]);
    return value;
  }
  Cursor& expect(std::string_view signature) {
    if (text(signature.size()) != signature)
      fail_damaged(source_, "its ZIP directory is unreadable");
    return *this;
  }

 private:
  const ByteSource& source_;
  std::uint64_t offset_;
};

struct Member {
  bool plain = false;  ///< Neither compressed nor encrypted.
  std::uint32_t crc = 0;
  std::uint64_t packed_size = 0, size = 0, header = 0;
};

Extent find_directory(const ByteSource& source) {
  constexpr std::uint64_t kLongestEnd = 22 + 0xFFFF;
  constexpr std::uint64_t kLocatorBytes = 20;
  const std::uint64_t tail = source.size() - std::min(source.size(), kLongestEnd);
  const std::size_t found = source.read(tail, source.size() - tail).text().rfind(kEnd);
  if (found == std::string_view::npos) {
    fail(ErrorCode::BadFormat,
         "{} is truncated: it starts as a ZIP archive, as a .pth does, but its {} bytes do not end "
         "in the archive's directory. Download or copy it again.",
         source.name(), source.size());
  }
  const std::uint64_t end = tail + found;
  Cursor locator(source, end - std::min(end, kLocatorBytes));
  const bool wide = locator.text(4) == kWideEndLocator;
  Cursor record(source, wide ? locator.skip(4).number(8) : end);
  record.expect(wide ? kWideEnd : kEnd).skip(wide ? 36 : 8);
  const std::uint64_t length = record.number(wide ? 8 : 4);
  const Extent directory{record.number(wide ? 8 : 4), length};
  require_within(source, directory, "its ZIP directory");
  return directory;
}

void widen(Member& member, Cursor fields, std::uint64_t end) {
  while (fields.offset() + 4 <= end) {
    const std::uint64_t id = fields.number(2);
    const std::uint64_t length = fields.number(2);
    if (id == kWideField) {
      for (std::uint64_t* value : {&member.size, &member.packed_size, &member.header}) {
        if (*value == kTooWide) *value = fields.number(8);
      }
      return;
    }
    fields.skip(length);
  }
}

std::pair<std::string, Member> read_entry(Cursor& cursor) {
  const bool encrypted = (cursor.expect(kEntry).skip(4).number(2) & 1) != 0;
  Member member{.plain = cursor.number(2) == 0 && !encrypted,
                .crc = static_cast<std::uint32_t>(cursor.skip(4).number(4)),
                .packed_size = cursor.number(4),
                .size = cursor.number(4)};
  const std::uint64_t name_bytes = cursor.number(2);
  const std::uint64_t extra_bytes = cursor.number(2);
  const std::uint64_t comment_bytes = cursor.number(2);
  member.header = cursor.skip(8).number(4);
  std::string name = cursor.text(name_bytes);
  widen(member, cursor, cursor.offset() + extra_bytes);
  cursor.skip(extra_bytes + comment_bytes);
  return {std::move(name), member};
}

}  // namespace

struct ZipArchive::State {
  const ByteSource& source;
  std::map<std::string, Member> members;
};

ZipArchive::ZipArchive(const ByteSource& source) : state_(std::make_unique<State>(State{source})) {
  const Extent directory = find_directory(source);
  for (Cursor cursor(source, directory.offset);
       cursor.offset() < directory.offset + directory.length;) {
    state_->members.insert(read_entry(cursor));
  }
}

ZipArchive::~ZipArchive() = default;

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> result;
  result.reserve(state_->members.size());
  for (const auto& [name, member] : state_->members) result.push_back(name);
  return result;
}

std::optional<ZipMember> ZipArchive::locate(const std::string& name) {
  const ByteSource& source = state_->source;
  const auto found = state_->members.find(name);
  if (found == state_->members.end()) return std::nullopt;
  const Member& member = found->second;
  if (!member.plain || member.size != member.packed_size) {
    fail(ErrorCode::Unsupported,
         "{} has been repacked: its member {} is compressed or encrypted, but torch.save stores "
         "members as they are. Use the original file.",
         source.name(), quote(name));
  }
  Cursor header(source, member.header);
  const std::uint64_t name_bytes = header.expect(kLocalHeader).skip(22).number(2);
  const std::uint64_t extra_bytes = header.number(2);
  const Extent extent{header.skip(name_bytes + extra_bytes).offset(), member.size};
  require_within(source, extent, "its member " + quote(name));
  return ZipMember{extent, member.crc};
}

}  // namespace godwit
