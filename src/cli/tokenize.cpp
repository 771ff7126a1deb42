#include <fmt/format.h>

#include "base/file_source.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/model_flags.hpp"
#include "cli/token_list.hpp"

namespace godwit::cli {
namespace {

struct TokenizeFlags {
  ModelFlags model;
  bool decode = false;
};

void tokenize(const TokenizeFlags& flags) {
  const std::filesystem::path& file = flags.model.tokenizer;
  std::shared_ptr<const Tokenizer> tokenizer;
  int vocabulary = 0;
  if (flags.model.name.empty()) {
    tokenizer = file.empty() ? world_tokenizer() : load_tokenizer(*file_source(file));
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

}  // namespace

void add_tokenize(Command program) {
  Command command =
      program.subcommand("tokenize", "Turn standard input into a JSON array of token ids");
  TokenizeFlags& flags = command.runs(tokenize);
  command.toggle("--decode", flags.decode, "Turn ids back into bytes");
  add_file_flags(command, flags.model);
}

}  // namespace godwit::cli
