#pragma once

#include <string>
#include <vector>

namespace godwit::cli {

struct FlagOutline {
  std::vector<std::string> names;  ///< With their dashes.
  std::string help;
  bool takes_value = false;
  std::vector<std::string> choices;  ///< With none, a value is completed as a file.
};

struct CommandOutline {
  std::string name;
  std::string help;
  std::vector<FlagOutline> flags;
};

}  // namespace godwit::cli
