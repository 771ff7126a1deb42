#include "formats/pickle.hpp"

#include "support/errors.hpp"
#include "support/sources.hpp"

namespace godwit {
namespace {
using namespace std::string_view_literals;
using test::fails_with;
using Kind = PickleValue::Kind;

Pickle unpickle(std::string_view program) {
  return {*test::source_of(program), {0, program.size()}};
}

TEST(Pickle, ReadsIntegersOfEveryWidth) {
  const auto integer = [](std::string_view program) { return unpickle(program).root().integer; };
  EXPECT_EQ(integer("K\xff."), 255);
  EXPECT_EQ(integer("M\x01\xff."), 0xff01);
  EXPECT_EQ(integer("J\xfe\xff\xff\xff."), -2);
  EXPECT_EQ(integer("\x8a\x00."sv), 0);
  EXPECT_EQ(integer("\x8a\x05\x00\x00\x00\x80\x00."sv), std::int64_t{1} << 31);
  EXPECT_EQ(integer("\x8a\x02\x00\xff."sv), -256);
}

TEST(Pickle, SharesWhatItRecalls) {
  const Pickle pickle = unpickle(
      "]r\x00\x00\x00\xffj\x00\x00\x00\xff"
      "a."sv);
  ASSERT_EQ(pickle.root().items.size(), 1);
  EXPECT_EQ(pickle.root().items[0], &pickle.root());
}

TEST(Pickle, NestsDeeperThanTheCallStackCould) {
  constexpr int kDepth = 300'000;
  const Pickle pickle = unpickle("N" + std::string(kDepth, '\x85') + ".");
  int depth = 0;
  for (const PickleValue* v = &pickle.root(); v->kind == Kind::Tuple; v = v->items[0]) ++depth;
  EXPECT_EQ(depth, kDepth);
}

TEST(Pickle, MakesAnInertObjectOfAnyCall) {
  for (const std::string_view program :
       {"cmath\nsqrt\nK\x04\x85R."sv, "\x8c\x04math\x8c\x04sqrt\x93)\x81."sv}) {
    const Pickle pickle = unpickle(program);
    EXPECT_EQ(pickle.root().kind, Kind::Object);
    EXPECT_EQ(pickle.root().text, "sqrt");
  }
  EXPECT_EQ(unpickle("cmath\nOrderedDict\n)R.").root().kind, Kind::Object);
  EXPECT_EQ(unpickle("\x8a\x09..........").root().kind, Kind::Object);
}

TEST(Pickle, RefusesUnknownOpcodesAndTooMany) {
  const auto refuses = [](std::string_view program, std::string_view cause) {
    return fails_with([&] { unpickle(program); }, ErrorCode::Unsupported, {cause, "state_dict()"});
  };
  EXPECT_TRUE(refuses("N\x82.", "opcode 0x82 at byte 1"));
  EXPECT_TRUE(refuses(std::string(9 << 20, 'N'), "limit"));
}

TEST(Pickle, RefusesBrokenPrograms) {
  const auto refuses = [](std::string_view program, std::string_view cause) {
    return fails_with([&] { unpickle(program); }, ErrorCode::BadFormat, {"damaged", cause});
  };
  EXPECT_TRUE(refuses("N", "ends too early"));
  EXPECT_TRUE(refuses("X\xff\xff\xff\xff.", "ends too early"));
  EXPECT_TRUE(refuses("ctorch", "ends too early"));
  EXPECT_TRUE(refuses(".", "value that is not there"));
  EXPECT_TRUE(refuses("N(\x85.", "value that is not there"));
  EXPECT_TRUE(refuses("Nt.", "mark that is not there"));
  EXPECT_TRUE(refuses("h\x01.", "never stored"));
  EXPECT_TRUE(refuses("}(Nu.", "key without a value"));
  EXPECT_TRUE(refuses(")Na.", "wrong type"));
  EXPECT_TRUE(refuses("ctorch\nHalfStorage\nNR.", "wrong type"));
  EXPECT_TRUE(refuses("ctorch._utils\n_rebuild_parameter\n)R.", "without a tensor"));
}

}  // namespace
}  // namespace godwit
