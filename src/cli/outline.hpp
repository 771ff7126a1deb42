#pragma once

#include <string>
#include <vector>

namespace godwit::cli {

struct FlagOutline {
  std::vector<std::string> names;  ///< With their dashes.
  std::string help;
  bool takes_value = false;
  std::vector<std::string> choices;  ///< If empty, the value is completed as a file name.
};

struct CommandOutline {
  std::string name;
  std::string help;
  std::vector<FlagOutline> flags;
};

}  // namespace godwit::cli
