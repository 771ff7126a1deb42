#include "text/text_file.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include "base/error.hpp"

namespace godwit {
namespace {

/// RapidJSON's decoder reads the byte order mark itself.
struct TextDecoder {
  explicit TextDecoder(std::string_view bytes) : padded(std::string(bytes) + "    ") {}

  std::string padded;  ///< The decoder looks up to four bytes ahead.
  rapidjson::MemoryStream memory{padded.data(), padded.size()};
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input{memory};
};

Bytes transcode_to_utf8(const ByteSource& source) {
  using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  TextDecoder decoder(source.read_all().text());
  rapidjson::StringBuffer text;
  bool valid = source.size() % 2 == 0;
  while (valid && decoder.input.Tell() <= source.size())
    valid = Transcoder::Transcode(decoder.input, text);
  if (!valid) {
    fail(ErrorCode::BadFormat, "{} is damaged UTF-16. Save it again, as UTF-8.", source.name());
  }
  return Bytes::own(std::vector(text.GetString(), text.GetString() + text.GetSize()));
}

}  // namespace

std::shared_ptr<const ByteSource> as_utf8(std::shared_ptr<const ByteSource> source) {
  const TextDecoder head(source->read(0, std::min<std::uint64_t>(source->size(), 4)).text());
  if (!head.input.HasBOM()) return source;
  if (head.input.GetType() == rapidjson::kUTF8) return suffix_source(std::move(source), 3);
  return memory_source(source->name(), transcode_to_utf8(*source));
}

std::string read_text(const ByteSource& source) {
  return std::string(as_utf8(memory_source(source.name(), source.read_all()))->read_all().text());
}

}  // namespace godwit
