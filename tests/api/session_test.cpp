#include <thread>

#include "godwit/model.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit::test {
namespace {

TEST(Session, ResumesFromASavedStateAndResets) {
  const TemporaryFolder folder;
  const Model model("demo", {.token_chunk_size = 4});
  EXPECT_EQ(model.info().layers, 4);
  EXPECT_EQ(model.detokenize(model.tokenize("café")), "café");

  Session first(model);
  const std::vector<float> opening = first.feed(model.tokenize("A river"));
  first.save_state(folder / "state");
  Session second(model);
  second.load_state(folder / "state");
  EXPECT_EQ(second.feed(model.tokenize(" is")), first.feed(model.tokenize(" is")));
  first.reset();
  EXPECT_EQ(first.feed(model.tokenize("A river")), opening);
}

TEST(Session, ThreadsShareAModel) {
  const Model model("demo");
  const auto read = [&] {
    return Session(model).feed(model.tokenize("A river is a large natural stream"));
  };
  std::vector<float> elsewhere;
  std::thread other([&] { elsewhere = read(); });
  const std::vector<float> here = read();
  other.join();
  EXPECT_EQ(here, elsewhere);
}

TEST(Session, ABadTokenLeavesItAsItWas) {
  const Model model("demo", {.token_chunk_size = 1});
  Session session(model);
  EXPECT_TRUE(fails_with([&] { return session.feed(std::vector{1, 2, 256}); },
                         ErrorCode::InvalidArgument, {"token id 256"}));
  EXPECT_TRUE(
      fails_with([&] { return session.feed({}); }, ErrorCode::InvalidArgument, {"nothing"}));
  EXPECT_EQ(session.feed(std::vector{5}), Session(model).feed(std::vector{5}));
  EXPECT_TRUE(fails_with([] { return Model("demo", {.gpu_layers = -1}); },
                         ErrorCode::InvalidArgument, {"gpu_layers"}));
}

}  // namespace
}  // namespace godwit::test
