#pragma once

#include <optional>

#include <gtest/gtest.h>

#include "engine/rig.hpp"

namespace godwit::test {

/// A scheduler whose steps the test lets go one by one. The parameter is whether it looks ahead.
class GatedTest : public testing::TestWithParam<bool> {
 protected:
  void TearDown() override { gate.open(); }

  /// The first request's first step is then being held, so that others arrive together.
  Generation start(RigOptions options, const Request& first) {
    options.look_ahead = GetParam();
    rig.emplace(tiny_language({gate.hook()}), options);
    Generation generation = rig->submit(first);
    gate.pass(0);
    return generation;
  }

  Gate gate;
  std::optional<Rig> rig;
};

}  // namespace godwit::test
