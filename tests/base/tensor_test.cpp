#include <cmath>
#include <numeric>

#include "base/tensor_view.hpp"
#include "support/property.hpp"

namespace godwit {
namespace {

TEST(Half, WidensEveryValueExactly) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const int fraction = bits & 0x3FF;
    const double expected =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    ASSERT_EQ(to_float(static_cast<Half>(bits)), expected);
    ASSERT_EQ(to_float(static_cast<Half>(bits | 0x8000)), -expected);
  }
  EXPECT_EQ(to_float(Half{0x7C00}), INFINITY);
  EXPECT_TRUE(std::isnan(to_float(Half{0x7E00})));
}

TEST(Half, RoundsToNearestEvenAtEveryBoundary) {
  for (int bits = 0; bits < 0x7BFF; ++bits) {
    const auto low = static_cast<Half>(bits);
    const auto high = static_cast<Half>(bits + 1);
    const float middle = (to_float(low) + to_float(high)) / 2;
    ASSERT_EQ(to_half(to_float(low)), low);
    ASSERT_EQ(to_half(std::nextafter(middle, 0.0F)), low);
    ASSERT_EQ(to_half(middle), bits % 2 == 0 ? low : high);
    ASSERT_EQ(to_half(std::nextafter(middle, INFINITY)), high);
  }
  EXPECT_EQ(to_float(to_half(std::nextafter(kHalfOverflow, 0.0F))), 65504.0F);
  EXPECT_EQ(to_float(to_half(-kHalfOverflow)), -INFINITY);
  EXPECT_EQ(to_float(to_half(1e30F)), INFINITY);
  EXPECT_TRUE(std::isnan(to_float(to_half(NAN))));
}

TEST(TensorView, ReadsAnyRangeOfAnyStridedView) {
  std::vector<float> storage(8192);
  std::iota(storage.begin(), storage.end(), 0.0F);
  const Bytes bytes = Bytes::own(storage);
  EXPECT_TRUE(test::holds([&] {
    const auto draw = [](std::int64_t low, std::int64_t end) {
      return *rc::gen::resize(100, rc::gen::inRange(low, end));
    };
    const std::int64_t rows = draw(1, 40);
    const std::int64_t columns = draw(1, 40);
    const TensorView view{DType::F32, {rows, columns}, {draw(0, 3), draw(0, 50)}, bytes};
    const std::int64_t unit = draw(0, 2) == 0 ? 1 : columns;
    const std::int64_t first = draw(0, rows * columns / unit) * unit;
    std::vector<float> out(draw(0, (rows * columns - first) / unit + 1) * unit);
    view.read(first, out);
    for (std::int64_t i = 0; i < std::ssize(out); ++i) {
      const std::int64_t at = first + i;
      RC_ASSERT(out[i] == storage[at / columns * view.strides[0] + at % columns * view.strides[1]]);
    }
  }));
}

TEST(TensorView, TransposesUnalignedElements) {
  const Bytes raw = Bytes::own<std::uint8_t>({0, 0x80, 0x3F, 0, 0x40, 0x40, 0x40, 0x80, 0x40});
  const auto view =
      TensorView::contiguous(DType::BF16, {1, 2, 2}, {raw.span.subspan(1), raw.owner});
  EXPECT_EQ(view.transposed().to_floats(), (std::vector<float>{1, 3, 2, 4}));
}

}  // namespace
}  // namespace godwit
