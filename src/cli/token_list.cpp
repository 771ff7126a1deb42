#include "cli/token_list.hpp"

#include "base/error.hpp"
#include "base/quote.hpp"
#include "cli/json_file.hpp"

namespace godwit::cli {

std::vector<TokenId> read_token_list(const ByteSource& source, int vocabulary) {
  constexpr const char* kRemedy = "Give a JSON array of token ids, such as [1, 2, 3].";
  const nlohmann::json list = read_json(source, kRemedy);
  if (!list.is_array()) {
    fail(ErrorCode::BadFormat, "{} holds a JSON {}. {}", source.name(), list.type_name(), kRemedy);
  }

  std::vector<TokenId> tokens;
  for (const nlohmann::json& item : list) {
    if (!item.is_number_integer()) {
      fail(ErrorCode::BadFormat, "{}: item {} is {}, not a whole number. {}", source.name(),
           tokens.size() + 1,
           item.is_structured() ? fmt::format("an {}", item.type_name())
           : item.is_string()   ? quote(item.get<std::string>())
                                : item.dump(),
           kRemedy);
    }
    if (item.get<std::uint64_t>() >= static_cast<std::uint64_t>(vocabulary)) {
      fail(ErrorCode::InvalidArgument,
           "{}: token id {} (item {}) is out of range: the vocabulary has the ids 0 to {}. "
           "Use ids from the matching tokenizer.",
           source.name(), item.dump(), tokens.size() + 1, vocabulary - 1);
    }
    tokens.push_back(item.get<TokenId>());
  }
  return tokens;
}

}  // namespace godwit::cli
