#include <fmt/format.h>

#include "base/mapped_file.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/token_list.hpp"

namespace godwit::cli {

void tokenize(const TokenizeFlags& flags) {
  const std::filesystem::path& file = flags.model.tokenizer;
  std::shared_ptr<const Tokenizer> tokenizer;
  int vocabulary = 0;
  if (flags.model.name.empty()) {
    tokenizer = file.empty() ? world_tokenizer() : load_tokenizer(*map_file(file));
    vocabulary = tokenizer->size();
  } else {
    const ModelSource source = open_source(flags.model);
    const ModelInfo info = define_model(source.checkpoint).info;
    tokenizer = choose_tokenizer(source, info, file);
    vocabulary = info.vocabulary;
  }

  const auto input = open_input("-");
  if (flags.decode) {
    print(tokenizer->decode(read_token_list(*input, vocabulary)));
  } else {
    print(fmt::format("[{}]\n", fmt::join(tokenizer->encode(input->read_all().text()), ", ")));
  }
}

}  // namespace godwit::cli
