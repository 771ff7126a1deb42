#include "formats/pth.hpp"

#include <algorithm>
#include <initializer_list>
#include <set>

#include "base/quote.hpp"
#include "formats/crc32.hpp"
#include "formats/pickle.hpp"
#include "formats/placement.hpp"
#include "formats/storage_checksum.hpp"
#include "formats/zip_archive.hpp"

namespace godwit {
namespace {

using Kind = PickleValue::Kind;

// A pickle can use one long string many times over, so what is copied out of it needs a bound.
constexpr std::size_t kMaxTextBytes = 1024;

// A pickled module has two levels of containers for each level of its tensors' names.
constexpr int kMostNesting = 32;

constexpr std::size_t kMostMetadata = 4096;

// Tensors that all share one storage could ask for any amount of memory. Tied weights stay below
// this limit.
constexpr std::uint64_t kMostElementsPerByte = 2;

constexpr std::string_view kPickleName = "data.pkl";

/// The one folder that holds everything, with its slash. It is named after the file as first saved.
std::string top_folder(const ByteSource& source, const ZipArchive& archive) {
  const std::vector<std::string> names = archive.names();
  for (const std::string& name : names) {
    const std::size_t slash = name.find('/');
    const std::size_t length = slash == std::string::npos ? 0 : slash + 1;
    if (name.substr(length) == kPickleName) return name.substr(0, length);
  }
  fail(ErrorCode::BadFormat,
       "{} is a ZIP archive but no PyTorch checkpoint: it holds {} and no {}. "
       "If the model is inside it, unpack it first.",
       source.name(), names.empty() ? "no files" : quote(names.front()), kPickleName);
}

/// Whether `value` is a tuple whose first items are of these kinds.
bool starts_with(const PickleValue& value, std::initializer_list<Kind> kinds) {
  return value.kind == Kind::Tuple && value.items.size() >= kinds.size() &&
         std::equal(kinds.begin(), kinds.end(), value.items.begin(),
                    [](Kind kind, const PickleValue* item) { return item->kind == kind; });
}

std::string describe(const PickleValue& value) {
  switch (value.kind) {
    case Kind::None: return "None";
    case Kind::Bool: return value.integer != 0 ? "True" : "False";
    case Kind::Integer: return std::to_string(value.integer);
    case Kind::Real: return fmt::format("{}", value.real);
    case Kind::String: return std::string(value.text.substr(0, kMaxTextBytes));
    default: return "<object>";
  }
}

bool is_container(const PickleValue& value) {
  return value.kind == Kind::Dict || value.kind == Kind::Object || value.kind == Kind::List ||
         value.kind == Kind::Tuple;
}

bool is_integer_list(const PickleValue& value) {
  constexpr std::size_t kLongestList = 512;
  return (value.kind == Kind::List || value.kind == Kind::Tuple) &&
         value.items.size() <= kLongestList &&
         std::ranges::all_of(value.items,
                             [](const PickleValue* item) { return item->kind == Kind::Integer; });
}

class PthReader {
 public:
  explicit PthReader(TensorFile& file)
      : file_(file),
        source_(*file.source),
        archive_(source_),
        top_(top_folder(source_, archive_)) {}

  void read() {
    check_byte_order();
    const Pickle pickle(source_, checked_pickle());
    if (is_container(pickle.root())) add_contents(pickle.root(), "", 0);
    if (file_.tensors.empty() && file_.unreadable.empty()) {
      fail(ErrorCode::BadFormat,
           "{} was written by torch.save, but holds no dictionary of tensors. Save the weights "
           "with torch.save(model.state_dict(), path).",
           source_.name());
    }
  }

 private:
  ZipMember member(std::string_view name) {
    const std::string path = top_ + std::string(name);
    const std::optional<ZipMember> found = archive_.locate(path);
    if (!found) fail_damaged(source_, "its member {} is missing", quote(path));
    return *found;
  }

  /// torch.save can be told to write 0 in place of checksums.
  Extent checked_pickle() {
    const auto [extent, crc] = member(kPickleName);
    if (crc != 0 && extent.length <= Pickle::kMostBytes &&
        crc != crc32_of(source_.read(extent.offset, extent.length).span)) {
      fail_damaged(source_, "its member {} does not match its checksum", kPickleName);
    }
    return extent;
  }

  void check_byte_order() {
    const std::optional<ZipMember> order = archive_.locate(top_ + "byteorder");
    if (order && order->extent.length == 3 &&
        source_.read(order->extent.offset, 3).text() == "big") {
      fail(ErrorCode::Unsupported,
           "{} was saved on a big-endian machine. Load it with PyTorch on a little-endian one and "
           "save it again.",
           source_.name());
    }
  }

  /// A container is visited only once, since it may be referenced from many places or from itself.
  void add_contents(const PickleValue& container, const std::string& prefix, int depth) {
    if (depth > kMostNesting || prefix.size() > kMaxTextBytes ||
        !visited_.insert(&container).second)
      return;
    const std::vector<const PickleValue*>& items = container.items;
    if (container.kind == Kind::List || container.kind == Kind::Tuple) {
      for (std::size_t i = 0; i < items.size(); ++i) {
        if (items[i]->kind == Kind::Tensor || is_container(*items[i]))
          add_value(prefix + std::to_string(i), *items[i], depth);
      }
      return;
    }
    for (std::size_t i = 0; i < items.size(); i += 2) {
      if (items[i]->kind == Kind::String || items[i]->kind == Kind::Integer)
        add_value(prefix + describe(*items[i]), *items[i + 1], depth);
    }
    if (container.attributes != nullptr && is_container(*container.attributes))
      add_contents(*container.attributes, prefix, depth + 1);
  }

  void add_value(const std::string& name, const PickleValue& value, int depth) {
    if (value.kind == Kind::Tensor) {
      add_tensor(file_, name, [&] { return tensor(name, value); });
    } else if (is_integer_list(value)) {
      if (file_.lists.size() >= kMostMetadata) return;
      std::vector<std::string>& list = file_.lists[name];
      list.clear();
      for (const PickleValue* item : value.items) list.push_back(describe(*item));
    } else if (is_container(value)) {
      add_contents(value, name + '.', depth + 1);
    } else if (file_.metadata.size() < kMostMetadata) {
      file_.metadata[name] = describe(value);
    }
  }

  /// Its arguments are (storage, offset, shape, strides, ...), and a storage's id is
  /// ("storage", type, key, device, element count).
  TensorEntry tensor(const std::string& name, const PickleValue& value) {
    if (value.items.empty()) fail_element_type(source_, name, value.text);
    const PickleValue& arguments = *value.items[0];
    require(starts_with(arguments, {Kind::Storage, Kind::Integer, Kind::Tuple, Kind::Tuple}), name);
    const PickleValue& id = *arguments.items[0]->items[0];
    require(
        starts_with(id, {Kind::String, Kind::Global, Kind::String, Kind::String, Kind::Integer}),
        name);
    const std::int64_t first = arguments.items[1]->integer;
    require(first >= 0, name);

    const DType dtype = element_type(name, id.items[1]->text);
    const auto [storage, crc] = member("data/" + describe(*id.items[2]));
    const std::int64_t count = id.items[4]->integer;
    if (storage.length / size_of(dtype) != static_cast<std::uint64_t>(count)) {
      fail_damaged(source_,
                   "the storage of the tensor {} should hold {} {} elements but has {} bytes",
                   quote(name), count, name_of(dtype), storage.length);
    }
    TensorEntry entry = place_tensor(source_, name, dtype, sizes(name, *arguments.items[2]),
                                     sizes(name, *arguments.items[3]), storage, first);
    if (crc == 0) return entry;
    std::shared_ptr<StorageChecksum>& checksum = checksums_[{storage.offset, storage.length}];
    if (!checksum) checksum = std::make_shared<StorageChecksum>(storage, crc, name);
    entry.checksum = checksum;
    return entry;
  }

  [[nodiscard]] DType element_type(std::string_view name, std::string_view storage_type) const {
    if (storage_type == "BFloat16Storage") return DType::BF16;
    if (storage_type == "HalfStorage") return DType::F16;
    if (storage_type == "FloatStorage") return DType::F32;
    if (storage_type == "IntStorage") return DType::I32;
    fail_element_type(source_, name, storage_type);
  }

  [[nodiscard]] Shape sizes(std::string_view name, const PickleValue& tuple) const {
    Shape result;
    for (const PickleValue* item : tuple.items) {
      require(item->kind == Kind::Integer, name);
      result.push_back(item->integer);
    }
    return result;
  }

  void require(bool condition, std::string_view name) const {
    if (!condition) fail_damaged(source_, "the record of the tensor {} is malformed", quote(name));
  }

  TensorFile& file_;
  const ByteSource& source_;
  ZipArchive archive_;
  std::string top_;
  std::set<const PickleValue*> visited_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::shared_ptr<StorageChecksum>> checksums_;
};

void check_sharing(const TensorFile& file) {
  std::uint64_t left = kMostElementsPerByte * file.source->size();
  for (const auto& [name, entry] : file.tensors) {
    const auto count = static_cast<std::uint64_t>(element_count(entry.shape));
    if (count > left) {
      fail(ErrorCode::Unsupported,
           "{} has tensors that share their storage, and hold more than {} elements for each of "
           "its bytes. Call clone() on each tensor and save them again.",
           file.source->name(), kMostElementsPerByte);
    }
    left -= count;
  }
}

}  // namespace

TensorFile read_pth(std::shared_ptr<const ByteSource> source) {
  TensorFile file{.container = Container::Pth, .source = std::move(source)};
  PthReader(file).read();
  check_sharing(file);
  return file;
}

}  // namespace godwit
