#include "hub/hub.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit {
namespace {

TEST(WithoutDownloads, NamesTheBuildOption) {
  const test::TemporaryFolder folder;
  const Hub hub({.cache = folder.path()});
  EXPECT_TRUE(test::fails_with([&] { return hub.fetch(kDefaultModel); }, ErrorCode::Network,
                               {"-DGODWIT_DOWNLOADS=ON"}));
}

}  // namespace
}  // namespace godwit
