#include "formats/placement.hpp"

#include <limits>

#include "support/errors.hpp"
#include "support/sources.hpp"

namespace godwit {
namespace {
using test::fails_with;

constexpr std::int64_t kHuge = std::int64_t{1} << 62;

/// In a storage of 12 elements that starts at byte 100.
TensorEntry place(const Shape& shape, const Shape& strides, std::uint64_t first = 0) {
  return place_tensor(*test::source_of(std::string(124, '\0')), "w", DType::F16, shape, strides,
                      {100, 24}, first);
}

testing::AssertionResult refuses_placement(const Shape& shape, const Shape& strides,
                                           std::uint64_t first, std::string_view cause) {
  return fails_with([&] { return place(shape, strides, first); }, ErrorCode::BadFormat,
                    {"\"w\"", cause});
}

TEST(Placement, SpansFromTheFirstElementToTheLast) {
  const TensorEntry entry = place({2, 3}, {1, 4}, 2);
  EXPECT_EQ(entry.offset, 104);
  EXPECT_EQ(entry.length, 20);
  EXPECT_TRUE(refuses_placement({2, 3}, {1, 4}, 3, "does not fit in the 12 elements"));
}

TEST(Placement, RefusesArithmeticThatWouldWrap) {
  EXPECT_TRUE(refuses_placement({5}, {kHuge}, 0, "does not fit"));
  EXPECT_TRUE(refuses_placement({3, 3}, {kHuge, kHuge}, 0, "does not fit"));
  EXPECT_TRUE(refuses_placement({2}, {-1}, 1, "does not fit"));
  EXPECT_TRUE(refuses_placement({}, {}, std::numeric_limits<std::uint64_t>::max(), "does not fit"));
  EXPECT_TRUE(refuses_placement({kHuge, 4}, {0, 0}, 0, "impossible shape"));
  EXPECT_TRUE(refuses_placement({0, kHuge, 4}, {0, 0, 0}, 0, "impossible shape"));
  EXPECT_TRUE(refuses_placement({-1, -1}, {1, 1}, 0, "impossible shape"));
}

TEST(Placement, RefusesImpossibleRanks) {
  EXPECT_TRUE(refuses_placement({2, 2}, {1}, 0, "2 dimensions but 1 strides"));
  EXPECT_TRUE(refuses_placement(Shape(17, 1), Shape(17, 1), 0, "17 dimensions"));
}

TEST(Placement, BoundsRepetitionByTheSizeOfTheFile) {
  EXPECT_EQ(place({100}, {0}).length, 2);
  EXPECT_TRUE(
      fails_with([] { return place({kHuge}, {0}); }, ErrorCode::Unsupported, {"contiguous()"}));
}

}  // namespace
}  // namespace godwit
