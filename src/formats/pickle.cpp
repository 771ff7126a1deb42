#include "formats/pickle.hpp"

#include <algorithm>
#include <bit>
#include <map>

namespace godwit {
namespace {

using Kind = PickleValue::Kind;

// A tensor needs fewer than 50 opcodes. Each opcode can make a value of about 100 bytes.
constexpr std::size_t kMostOpcodes = 1 << 21;

/// What torch.save writes with protocol 2, its default, and with protocols 3 to 5. The names are
/// those of Python's pickletools.
enum class Opcode : std::uint8_t {
  Mark = 0x28,
  EmptyTuple = 0x29,
  Stop = 0x2e,
  Pop = 0x30,
  PopMark = 0x31,
  BinBytes = 0x42,
  ShortBinBytes = 0x43,
  BinFloat = 0x47,
  BinInt = 0x4a,
  BinInt1 = 0x4b,
  BinInt2 = 0x4d,
  None = 0x4e,
  BinPersId = 0x51,
  Reduce = 0x52,
  BinUnicode = 0x58,
  EmptyList = 0x5d,
  Append = 0x61,
  Build = 0x62,
  Global = 0x63,
  Appends = 0x65,
  BinGet = 0x68,
  LongBinGet = 0x6a,
  BinPut = 0x71,
  LongBinPut = 0x72,
  SetItem = 0x73,
  Tuple = 0x74,
  SetItems = 0x75,
  EmptyDict = 0x7d,
  Proto = 0x80,
  NewObj = 0x81,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
  Long4 = 0x8b,
  ShortBinUnicode = 0x8c,
  EmptySet = 0x8f,
  AddItems = 0x90,
  FrozenSet = 0x91,
  NewObjEx = 0x92,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
  ByteArray8 = 0x96,
};

bool is_global(const PickleValue& value, std::string_view module, std::string_view name) {
  return value.kind == Kind::Global && value.module == module && value.text == name;
}

class Machine {
 public:
  Machine(const ByteSource& source, std::string_view program, std::deque<PickleValue>& values)
      : source_(source), program_(program), values_(values) {}

  const PickleValue* run() {
    for (std::size_t done = 0;; ++done) {
      if (done == kMostOpcodes) refuse(fmt::format("more than the limit of {} opcodes", done));
      const auto opcode = static_cast<Opcode>(take_unsigned(1));
      if (opcode == Opcode::Stop) return pop();
      step(opcode);
    }
  }

 private:
  using Items = std::vector<const PickleValue*>;

  void step(Opcode opcode) {
    switch (opcode) {
      case Opcode::Proto: take(1); break;
      case Opcode::Frame: take(8); break;
      case Opcode::Mark: marks_.push_back(stack_.size()); break;
      case Opcode::Pop: pop(); break;
      case Opcode::PopMark:
      case Opcode::AddItems: pop_items(pop_mark()); break;

      case Opcode::None: push(Kind::None); break;
      case Opcode::NewFalse: push(Kind::Bool).integer = 0; break;
      case Opcode::NewTrue: push(Kind::Bool).integer = 1; break;
      case Opcode::BinInt1: push(Kind::Integer).integer = take_unsigned(1); break;
      case Opcode::BinInt2: push(Kind::Integer).integer = take_unsigned(2); break;
      case Opcode::BinInt: push(Kind::Integer).integer = take_signed(4); break;
      case Opcode::Long1: push_long(take_unsigned(1)); break;
      case Opcode::Long4: push_long(take_unsigned(4)); break;
      case Opcode::BinFloat: push(Kind::Real).real = take_real(); break;
      case Opcode::ShortBinUnicode: push(Kind::String).text = take(take_unsigned(1)); break;
      case Opcode::BinUnicode: push(Kind::String).text = take(take_unsigned(4)); break;
      case Opcode::ShortBinBytes: push_bytes(take_unsigned(1)); break;
      case Opcode::BinBytes: push_bytes(take_unsigned(4)); break;
      case Opcode::ByteArray8: push_bytes(shift_in(0, take(8))); break;

      case Opcode::EmptyTuple: collect(Kind::Tuple, 0); break;
      case Opcode::Tuple1: collect(Kind::Tuple, 1); break;
      case Opcode::Tuple2: collect(Kind::Tuple, 2); break;
      case Opcode::Tuple3: collect(Kind::Tuple, 3); break;
      case Opcode::Tuple:
      case Opcode::FrozenSet: collect(Kind::Tuple, pop_mark()); break;
      case Opcode::EmptySet: push(Kind::Object).text = "set"; break;
      case Opcode::EmptyList: push(Kind::List); break;
      case Opcode::Append: extend(Kind::List, 1); break;
      case Opcode::Appends: extend(Kind::List, pop_mark()); break;
      case Opcode::EmptyDict: push(Kind::Dict); break;
      case Opcode::SetItem: extend(Kind::Dict, 2); break;
      case Opcode::SetItems: extend(Kind::Dict, pop_mark()); break;

      case Opcode::BinPut: remember(take_unsigned(1)); break;
      case Opcode::LongBinPut: remember(take_unsigned(4)); break;
      case Opcode::Memoize: remember(static_cast<std::uint32_t>(memo_.size())); break;
      case Opcode::BinGet: recall(take_unsigned(1)); break;
      case Opcode::LongBinGet: recall(take_unsigned(4)); break;

      case Opcode::Global: {
        const std::string_view module = take_line();
        push_global(module, take_line());
        break;
      }
      case Opcode::StackGlobal: {
        const std::string_view name = pop(Kind::String)->text;
        push_global(pop(Kind::String)->text, name);
        break;
      }
      case Opcode::BinPersId: collect(Kind::Storage, 1); break;
      case Opcode::NewObjEx: pop(); [[fallthrough]];
      case Opcode::NewObj:
      case Opcode::Reduce: reduce(); break;
      case Opcode::Build: build(); break;

      default:
        refuse(
            fmt::format("the opcode 0x{:02x} at byte {}", static_cast<int>(opcode), position_ - 1));
    }
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail(
        ErrorCode::Unsupported,
        "{} is more than a dictionary of tensors: its pickle uses {}, and Godwit runs no code from "
        "a checkpoint. If you trust the file, load it in Python and save the weights alone with "
        "torch.save(model.state_dict(), path).",
        source_.name(), what);
  }

  void require(bool condition, std::string_view otherwise) const {
    if (!condition) fail_damaged(source_, "its pickle {} at byte {}", otherwise, position_);
  }

  std::string_view take(std::uint64_t length) {
    require(length <= program_.size() - position_, "ends too early");
    position_ += length;
    return program_.substr(position_ - length, length);
  }

  std::string_view take_line() {
    const std::string_view line = take(program_.substr(position_).find('\n'));
    take(1);
    return line;
  }

  std::uint32_t take_unsigned(std::size_t length) {
    return static_cast<std::uint32_t>(shift_in(0, take(length)));
  }

  std::int64_t take_signed(std::size_t length) {
    const std::string_view bytes = take(length);
    const bool negative = !bytes.empty() && (bytes.back() & 0x80) != 0;
    return static_cast<std::int64_t>(shift_in(negative ? ~std::uint64_t{0} : 0, bytes));
  }

  /// The one big-endian operand.
  double take_real() {
    std::uint64_t bits = 0;
    for (const char byte : take(8)) bits = bits << 8 | static_cast<unsigned char>(byte);
    return std::bit_cast<double>(bits);
  }

  static std::uint64_t shift_in(std::uint64_t bits, std::string_view little_endian) {
    for (std::size_t i = little_endian.size(); i-- > 0;) {
      bits = bits << 8 | static_cast<unsigned char>(little_endian[i]);
    }
    return bits;
  }

  PickleValue& push(Kind kind) {
    values_.push_back({.kind = kind});
    stack_.push_back(&values_.back());
    return values_.back();
  }

  void push_bytes(std::uint64_t length) {
    take(length);
    push(Kind::Object).text = "bytes";
  }

  /// The states of random generators have integers of more than 64 bits.
  void push_long(std::size_t length) {
    if (length > 8) return push_bytes(length);
    push(Kind::Integer).integer = take_signed(length);
  }

  /// How many values lie above the last mark. The values below it cannot be popped.
  [[nodiscard]] std::size_t depth() const {
    return stack_.size() - (marks_.empty() ? 0 : marks_.back());
  }

  [[nodiscard]] PickleValue* top() const {
    require(depth() > 0, "uses a value that is not there");
    return stack_.back();
  }

  [[nodiscard]] PickleValue* top(Kind kind) const {
    require(top()->kind == kind, "uses a value of the wrong type");
    return stack_.back();
  }

  PickleValue* pop() {
    PickleValue* value = top();
    stack_.pop_back();
    return value;
  }

  PickleValue* pop(Kind kind) {
    PickleValue* value = top(kind);
    stack_.pop_back();
    return value;
  }

  /// Removes the last mark, and gives the number of values that were above it.
  std::size_t pop_mark() {
    require(!marks_.empty(), "uses a mark that is not there");
    const std::size_t count = depth();
    marks_.pop_back();
    return count;
  }

  Items pop_items(std::size_t count) {
    Items items(count);
    std::generate(items.rbegin(), items.rend(), [&] { return pop(); });
    return items;
  }

  void collect(Kind kind, std::size_t count) {
    Items items = pop_items(count);
    push(kind).items = std::move(items);
  }

  void extend(Kind kind, std::size_t count) {
    require(kind != Kind::Dict || count % 2 == 0, "has a key without a value");
    const Items added = pop_items(count);
    // An object may be of a class derived from list or dict.
    const bool object = top()->kind == Kind::Object;
    if (object && kind == Kind::List) return;
    Items& items = top(object ? Kind::Object : kind)->items;
    items.insert(items.end(), added.begin(), added.end());
  }

  void remember(std::uint32_t slot) { memo_[slot] = top(); }

  void recall(std::uint32_t slot) {
    const auto found = memo_.find(slot);
    require(found != memo_.end(), "recalls a value that it never stored");
    stack_.push_back(found->second);
  }

  void push_global(std::string_view module, std::string_view name) {
    PickleValue& global = push(Kind::Global);
    global.module = module;
    global.text = name;
  }

  /// Stands in for the call of a function or class.
  void reduce() {
    const PickleValue* arguments = pop(Kind::Tuple);
    const PickleValue* function = pop();
    // A tensor with attributes of its own: (function, class, arguments, attributes).
    if (is_global(*function, "torch._tensor", "_rebuild_from_type_v2")) {
      require(arguments->items.size() > 2 && arguments->items[2]->kind == Kind::Tuple,
              "makes a tensor without arguments");
      function = arguments->items[0];
      arguments = arguments->items[2];
    }
    if (is_global(*function, "collections", "OrderedDict")) {
      require(arguments->items.empty(), "gives arguments to OrderedDict");
      push(Kind::Dict);
    } else if (function->module != "torch._utils" || !function->text.starts_with("_rebuild_")) {
      push(Kind::Object).text = function->text;
    } else if (function->text == "_rebuild_tensor_v2") {
      push(Kind::Tensor).items = {arguments};
    } else if (function->text.starts_with("_rebuild_parameter")) {
      require(!arguments->items.empty() && arguments->items[0]->kind == Kind::Tensor,
              "makes a parameter without a tensor");
      push(Kind::Tensor) = *arguments->items[0];
    } else {
      push(Kind::Tensor).text = function->text;
    }
  }

  /// Gives an object its attributes. Those of a state_dict hold no weights, and are dropped.
  void build() {
    const PickleValue* attributes = pop();
    if (top()->kind == Kind::Object) top()->attributes = attributes;
  }

  const ByteSource& source_;
  std::string_view program_;
  std::size_t position_ = 0;
  std::deque<PickleValue>& values_;
  std::vector<PickleValue*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint32_t, PickleValue*> memo_;
};

}  // namespace

Pickle::Pickle(const ByteSource& source, Extent program) {
  if (program.length > kMostBytes) {
    fail(
        ErrorCode::Unsupported,
        "{} has a pickle of {} bytes, but a dictionary of weights needs far less than the limit of "
        "{}. Save the weights alone with torch.save(model.state_dict(), path).",
        source.name(), program.length, kMostBytes);
  }
  program_ = source.read(program.offset, program.length);
  root_ = Machine(source, program_.text(), values_).run();
}

}  // namespace godwit
