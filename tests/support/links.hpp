#pragma once

#include "base/platform.hpp"
#include "support/files.hpp"

namespace godwit::test {

inline bool have_links() {
  const TemporaryFolder folder;
  return create_link("target", folder / "link") != std::errc::not_supported;
}

}  // namespace godwit::test

#define REQUIRE_LINKS() \
  if (!::godwit::test::have_links()) GTEST_SKIP() << "this system has no symbolic links"
