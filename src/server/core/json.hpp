#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "server/core/ignored_fields.hpp"

namespace godwit::server {

using Json = nlohmann::ordered_json;
using Names = std::vector<std::string_view>;

Names operator+(Names first, const Names& second);

/// A field of a Document, which must outlive it. The field may be absent, and null counts as
/// absent. Reading it as the wrong type throws an http::Refusal with 400 that names the field.
class Field {
 public:
  static constexpr int kMostInt = std::numeric_limits<int>::max();
  static constexpr float kMostFloat = std::numeric_limits<float>::max();

  /// check_names() and pass_over() need `ignored`.
  Field(const Json* value, std::string path, IgnoredFields* ignored = nullptr);

  /// The same value, whose members are named without its own path.
  [[nodiscard]] Field as_root() const { return {value_, "", ignored_}; }

  explicit operator bool() const { return value_ != nullptr; }
  [[nodiscard]] bool is_string() const;
  [[nodiscard]] bool is_boolean() const;
  [[nodiscard]] bool is_number() const;
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] bool is_object() const;
  /// Whether it is absent, "", [] or {}.
  [[nodiscard]] bool empty() const;

  /// A member of this object; absent if this field is absent.
  [[nodiscard]] Field operator[](std::string_view key) const;
  /// The member with either name. Giving both is refused.
  [[nodiscard]] Field either(std::string_view key, std::string_view alias) const;
  /// An item of this array; absent if the index is out of range or this is not an array.
  [[nodiscard]] Field item(std::size_t index) const;
  /// Unlike operator[], this treats a null member as present.
  [[nodiscard]] bool has(std::string_view key) const;
  /// The first that is given of a member's several names. Any others must have the same value.
  [[nodiscard]] Field any_of(const Names& keys) const;
  /// Passes over each member of another name that is not null, but refuses a near miss of one.
  void check_names(const Names& known) const;
  /// The same, for a protocol that refuses no name. A value that is no object has none.
  void pass_over_others(const Names& known) const;
  /// Notes that this field, if it is given, has no effect.
  void pass_over() const;

  // These are for required fields: they refuse an absent one.
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] bool boolean() const;
  /// 3.0 counts as an integer.
  [[nodiscard]] int integer(int least = 0, int most = kMostInt) const;
  [[nodiscard]] float number(float least = -kMostFloat, float most = kMostFloat) const;
  /// Any integer of 64 bits, signed or not.
  [[nodiscard]] std::uint64_t bits() const;
  /// The index of its value in `words`.
  [[nodiscard]] std::size_t one_of(std::initializer_list<std::string_view> words) const;
  [[nodiscard]] std::vector<float> floats() const;
  [[nodiscard]] std::vector<std::int32_t> tokens(int vocabulary) const;
  [[nodiscard]] const Json& json() const;
  [[nodiscard]] const std::string& path() const { return path_; }

  [[nodiscard]] std::string string_or(std::string_view otherwise) const;
  [[nodiscard]] bool boolean_or(bool otherwise) const;
  [[nodiscard]] int integer_or(int otherwise, int least = 0, int most = kMostInt) const;
  [[nodiscard]] float number_or(float otherwise, float least = -kMostFloat,
                                float most = kMostFloat) const;

  // These treat an absent field as empty.
  [[nodiscard]] std::vector<Field> items() const;
  /// As items(), but a value that is not an array is a list of one.
  [[nodiscard]] std::vector<Field> list() const;
  [[nodiscard]] std::vector<std::pair<std::string, Field>> members() const;
  /// An object from token ids to numbers between -`most` and `most`.
  [[nodiscard]] std::map<std::int32_t, float> token_numbers(int vocabulary, float most) const;

  /// The message is the field's name followed by `complaint`, such as "must be positive".
  [[noreturn]] void refuse(std::string_view complaint, std::string code = {}) const;
  /// Refuses the field, saying what was expected and what came.
  [[noreturn]] void expected(std::string_view what) const;

 private:
  const Json* value_;
  std::string path_;
  IgnoredFields* ignored_;
};

/// Refuses the field unless it is empty. `why` follows "is not supported".
void refuse_given(const Field& field, std::string_view why);
/// Refuses the field unless it is missing or has this value.
void refuse_unless(const Field& field, std::string_view only);

/// A parsed JSON object.
class Document {
 public:
  // In memory, a value takes many times the bytes of its text.
  static constexpr std::size_t kMostValues = 1 << 25;
  static constexpr std::size_t kMostParts = 1 << 20;  ///< Keys, strings, arrays and objects.

  /// Throws an http::Refusal with 400 if the text is malformed, is nested too deeply or repeats a
  /// key. Error messages refer to the text as `name`.
  Document(std::string_view text, std::int64_t most_depth, std::string_view name = "the body");

  [[nodiscard]] Field root() const;
  /// What its fields have passed over so far.
  [[nodiscard]] const IgnoredFields& ignored() const { return *ignored_; }

 private:
  std::shared_ptr<const Json> value_;
  std::shared_ptr<IgnoredFields> ignored_ = std::make_shared<IgnoredFields>();
};

}  // namespace godwit::server
