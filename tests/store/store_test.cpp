#include "store/store.hpp"

#include "store/keys.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit::store {
namespace {

std::string key_of(int number) {
  KeyMaker maker;
  maker.add(std::to_string(number));
  return maker.key();
}

TEST(Keys, AreSha256OfAllSoFar) {
  KeyMaker maker;
  maker.add("a");
  EXPECT_TRUE(is_key(maker.key()));
  maker.add("bc");
  EXPECT_EQ(maker.key(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Addresses, NameAFolderOrAServer) {
  EXPECT_EQ(parse_address("states"), Address(std::filesystem::current_path() / "states"));
  EXPECT_EQ(parse_address("/states/10:30"), Address(std::filesystem::absolute("/states/10:30")));
  EXPECT_EQ(parse_address("valkey://cache/"), Address(ServerAddress{"cache"}));
  EXPECT_EQ(parse_address("redis://[::1]"), Address(ServerAddress{"::1"}));
  EXPECT_EQ(parse_address("redis://secret@h"), Address(ServerAddress{"h", 6379, "", "secret"}));
  const Address full = parse_address("redis://me:p%40ss:/@[::1]:7000/3");
  EXPECT_EQ(full, Address(ServerAddress{"::1", 7000, "me", "p@ss:/", 3}));
  EXPECT_EQ(to_string(full), "[::1]:7000");
  for (const auto& [text, cause] : {std::pair("redis://", "no host"),
                                    {"redis://h:0", "port"},
                                    {"redis://h:63x", "port"},
                                    {"redis://h/x", "database"},
                                    {"redis://:a%4@h", "hexadecimal"},
                                    {"redis://:%-0@h", "hexadecimal"},
                                    {"cache:6379", "colon"},
                                    {"redis:/:secret@h", "colon"},
                                    {"rediss://h", "TLS"},
                                    {"http://h", "scheme"}}) {
    const std::string_view address = text;
    EXPECT_TRUE(test::fails_with([&] { return parse_address(address); }, ErrorCode::InvalidArgument,
                                 {cause}));
  }
}

TEST(Folders, KeepTheEntriesUsedLastWithinTheBudgetAndTouchNothingElse) {
  const test::TemporaryFolder folder;
  const std::vector<std::string> foreign{"notes.godwit-cache", key_of(99), key_of(98) + ".pth"};
  for (const std::string& name : foreign) test::write_file(folder / name, std::string(900, 'x'));
  const std::array writers{open_folder(folder.path(), 450), open_folder(folder.path(), 450)};
  const std::string first = key_of(0);
  for (int number = 0; number < 20; ++number) {
    writers[number % 2]->put(key_of(number), std::string(100, static_cast<char>(number)));
    ASSERT_EQ(writers[0]->find({&first, 1}), 0U);
  }

  const std::unique_ptr<Store> later = open_folder(folder.path(), 450);
  std::array<char, 200> buffer{};
  for (int number = 0; number < 20; ++number)
    EXPECT_EQ(later->get(key_of(number), buffer).has_value(), number == 0 || number > 16) << number;
  EXPECT_EQ(later->find(std::vector{key_of(5), key_of(18), key_of(19)}), 1U);
  EXPECT_EQ(later->get(key_of(19), buffer), std::string(100, 19));
  EXPECT_EQ(later->get(key_of(19), std::span(buffer).first(10))->size(), 10U);
  later->erase(key_of(19));
  EXPECT_FALSE(later->get(key_of(19), buffer));
  for (const std::string& name : foreign) EXPECT_TRUE(std::filesystem::exists(folder / name));
}

}  // namespace
}  // namespace godwit::store
