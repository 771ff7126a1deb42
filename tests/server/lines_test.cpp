#include "server/batch/lines.hpp"

#include <tuple>

#include <gtest/gtest.h>

#include "support/sources.hpp"

namespace godwit::server::batch {
namespace {

TEST(BatchLines, AreTheSameWhereverABlockEnds) {
  using Found = std::vector<std::tuple<std::int64_t, std::uint64_t, std::string>>;
  const Found expected{{1, 0, "#a"}, {3, 6, "longer"}, {5, 15, "c"}, {6, 18, "last"}};
  for (const std::string ending : {"", "\n", "\r", "\r\n", "\n \n"}) {
    const auto source = test::source_of("#a\r\n\r\nlonger\r \nc\r\nlast" + ending);
    for (std::uint64_t block = 1; block <= source->size(); ++block) {
      Found found;
      const auto keep = [&](const Line& line) {
        found.emplace_back(line.number, line.offset, line.text);
      };
      visit_lines(*source, keep, block);
      EXPECT_EQ(found, expected) << "in blocks of " << block;
    }
  }
}

}  // namespace
}  // namespace godwit::server::batch
