#include <algorithm>
#include <array>
#include <csignal>
#include <future>
#include <random>

#include <fmt/format.h>
#ifndef _WIN32
#include <sys/resource.h>
#endif

#include "hub/hub.hpp"
#include "hub/mock_hub.hpp"
#include "hub/retry.hpp"
#include "hub/scoped_environment.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/links.hpp"

namespace godwit {
namespace {
namespace fs = std::filesystem;
using namespace std::chrono_literals;
using test::fails_with;
using test::MockHub;
using Request = MockHub::Request;
using Reply = MockHub::Reply;
using Ranges = std::vector<std::string>;

constexpr auto kFile = "rwkv7-g1a-0.1b-20250728-ctx4096.pth";
constexpr std::size_t kSize = 3'000'000;

class Download : public testing::Test {
 protected:
  Download() {
    std::ranges::generate(content, [random = std::minstd_rand(1)]() mutable {
      return static_cast<char>(random() >> 8);
    });
    server.put(kFile, content);
  }

  fs::path fetch(std::string_view name = kDefaultModel, const Progress& progress = {}) const {
    return Hub(config).fetch(name, progress);
  }

  bool arrives_intact() const { return test::read_file(fetch()) == content; }

  testing::AssertionResult fails(ErrorCode code,
                                 std::initializer_list<std::string_view> parts) const {
    return fails_with([&] { return fetch(); }, code, parts);
  }

  /// Applies a fault to the requests for files alone.
  void spoil_downloads(const MockHub::Fault& fault) {
    server.set_fault([fault](const Request& request, Reply& reply) {
      if (request.is_download()) fault(request, reply);
    });
  }

  /// Leaves an unfinished download as an interrupted process would, and returns its entry.
  CachedModel interrupt() const {
    struct Interrupted {};
    const auto stop = [](std::uint64_t done, std::uint64_t) {
      if (done > kSize / 2) throw Interrupted{};
    };
    EXPECT_THROW(fetch(kDefaultModel, stop), Interrupted);
    return Hub(config).cached().at(0);
  }

  test::ScopedEnvironment variables{"http_proxy", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"};
  test::TemporaryFolder folder;
  MockHub server;
  std::string content = std::string(kSize, '\0');
  HubConfig config{.endpoint = server.url(), .cache = folder / "hub", .retry_pause = 1ms};
};

TEST(Checksum, MatchesSha256AndGit) {
  EXPECT_EQ(test::blob_name("a.pth", "abc"),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(test::blob_name("a.txt", "hello\n"), "ce013625030ba8dba906f756967f9e9ca394464a");
}

TEST_F(Download, FillsTheUsualLayoutAndReportsProgress) {
  std::vector<std::uint64_t> steps;
  const fs::path path = fetch(kDefaultModel, [&](std::uint64_t done, std::uint64_t total) {
    EXPECT_EQ(total, kSize);
    steps.push_back(done);
  });
  const fs::path repository = config.cache / "models--BlinkDL--rwkv7-g1";
  EXPECT_EQ(path, repository / "snapshots" / server.commit() / kFile);
  if (test::have_links()) {
    EXPECT_EQ(fs::read_symlink(path), "../../blobs/" + test::blob_name(kFile, content));
  }
  EXPECT_EQ(test::read_file(repository / "refs/main"), server.commit());
  EXPECT_TRUE(test::read_file(path) == content);
  ASSERT_GT(steps.size(), 2);
  EXPECT_TRUE(std::ranges::is_sorted(steps));
  EXPECT_EQ(steps.back(), kSize);
}

TEST_F(Download, FetchKeepsToTheCacheAndPullAsksAgain) {
  const fs::path first = fetch();
  const std::size_t requests = server.requests().size();
  server.put("rwkv7-g1d-0.1b-20260129-ctx8192.pth", "newer");
  EXPECT_EQ(fetch(), first);
  EXPECT_EQ(server.requests().size(), requests);
  EXPECT_EQ(test::read_file(Hub(config).pull(kDefaultModel)), "newer");
  EXPECT_EQ(test::read_file(fetch()), "newer");
}

TEST_F(Download, ANewCommitWithTheSameContentDownloadsNothing) {
  const fs::path first = fetch();
  server.put("README.md", "news");
  EXPECT_TRUE(fs::equivalent(Hub(config).pull(kDefaultModel), first));
  EXPECT_EQ(server.downloads().size(), 1);
}

TEST_F(Download, PullRepairsATruncatedBlob) {
  fs::resize_file(fetch(), 10);
  EXPECT_TRUE(test::read_file(Hub(config).pull(kDefaultModel)) == content);
}

TEST_F(Download, AnyFileCanBeNamedListedAndRemoved) {
  server.put("my files/naïve #1.txt", "small");
  server.put("empty.txt", "");
  EXPECT_EQ(test::read_file(fetch("hf:a/b/my files/naïve #1.txt")), "small");
  EXPECT_EQ(fs::file_size(fetch("hf:a/b/empty.txt")), 0);
  const Hub hub(config);
  ASSERT_EQ(hub.cached().size(), 2);
  std::uint64_t freed = 0;
  for (const CachedModel& model : hub.cached()) freed += hub.remove(model.name).bytes_freed;
  EXPECT_EQ(freed, 5);
  EXPECT_FALSE(fs::exists(config.cache / "models--a--b"));
}

TEST_F(Download, AWrongFileNameIsAnsweredWithTheRightOnes) {
  EXPECT_TRUE(fails_with([&] { return fetch("hf:a/b/typo.pth"); }, ErrorCode::NotFound,
                         {"typo.pth", full_name("a/b", kFile)}));
}

TEST_F(Download, ResumesAfterDroppedConnections) {
  spoil_downloads([](const Request&, Reply& reply) { reply.cut = 1'100'000; });
  EXPECT_TRUE(arrives_intact());
  EXPECT_EQ(server.downloads(), (Ranges{"", "bytes=1100000-", "bytes=2200000-"}));
}

TEST_F(Download, OutlastsABriefOutage) {
  spoil_downloads([count = 0](const Request&, Reply& reply) mutable {
    if (++count == 1) reply.cut = 1000;
    if (count == 2) reply = {503};
  });
  EXPECT_TRUE(arrives_intact());
  EXPECT_EQ(server.downloads(), (Ranges{"", "bytes=1000-", "bytes=1000-"}));
}

TEST_F(Download, GivesUpOnAServerThatNeverGetsFurther) {
  spoil_downloads([&](const Request&, Reply& reply) { reply = {.body = content, .cut = 1000}; });
  EXPECT_TRUE(fails(ErrorCode::Network, {kFile, "resumes after 1.0 kB of 3.0 MB"}));
}

TEST_F(Download, ResumesWhatAnotherProcessLeft) {
  const CachedModel left = interrupt();
  EXPECT_EQ(left.name, kDefaultModel);
  EXPECT_FALSE(left.complete);
  EXPECT_TRUE(arrives_intact());
  EXPECT_EQ(server.downloads(), (Ranges{"", fmt::format("bytes={}-", left.bytes)}));
  ASSERT_EQ(Hub(config).cached().size(), 1);
  EXPECT_TRUE(Hub(config).cached()[0].complete);
}

#ifndef _WIN32
TEST_F(Download, GoesOnAfterAKillOrAFullDisk) {
  const auto fetch_until = [&](rlim_t bytes, bool killed) {
    const rlimit limit{bytes, bytes};
    ::setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, killed ? +[](int) { std::raise(SIGKILL); } : SIG_IGN);
    std::_Exit(fails(ErrorCode::Io, {"File too large"}) ? 0 : 1);
  };
  EXPECT_EXIT(fetch_until(1'000'000, true), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EXIT(fetch_until(2'000'000, false), testing::ExitedWithCode(0), "");
  EXPECT_FALSE(Hub(config).cached().at(0).complete);
  EXPECT_TRUE(arrives_intact());
  EXPECT_EQ(server.downloads(), (Ranges{"", "bytes=1000000-", "bytes=2000000-"}));
}
#endif

TEST_F(Download, StartsOverIfTheServerIgnoresTheRange) {
  interrupt();
  spoil_downloads([&](const Request&, Reply& reply) { reply = {.body = content}; });
  EXPECT_TRUE(arrives_intact());
  EXPECT_EQ(server.downloads().size(), 2);
}

TEST_F(Download, StartsOverIfWhatWasLeftIsDamaged) {
  test::write_file(interrupt().path, "rubbish");
  EXPECT_TRUE(arrives_intact());
  EXPECT_EQ(server.downloads(), (Ranges{"", "bytes=7-", ""}));
}

TEST_F(Download, AnUnfinishedDownloadCanBeRemoved) {
  const CachedModel left = interrupt();
  EXPECT_EQ(Hub(config).remove(left.name).bytes_freed, left.bytes);
  EXPECT_FALSE(fs::exists(config.cache / "models--BlinkDL--rwkv7-g1"));
}

TEST_F(Download, DropsTheUnfinishedPartOfAReplacedFile) {
  const CachedModel left = interrupt();
  server.put(kFile, "replaced");
  EXPECT_EQ(test::read_file(fetch()), "replaced");
  EXPECT_FALSE(fs::exists(left.path));
}

TEST_F(Download, WrongContentIsDiscarded) {
  spoil_downloads([](const Request&, Reply& reply) { reply.body[kSize / 2] ^= 1; });
  EXPECT_TRUE(fails(ErrorCode::Network, {kFile, "checksum"}));
  spoil_downloads([](const Request&, Reply& reply) { reply.body += "more"; });
  EXPECT_TRUE(fails(ErrorCode::Network, {kFile, "more than the 3000000 bytes"}));
  server.set_fault({});
  EXPECT_TRUE(arrives_intact());
  EXPECT_EQ(server.downloads(), (Ranges{"", "", ""}));
}

TEST_F(Download, ASecondDownloaderWaitsForTheFirst) {
  std::promise<void> waiting;
  std::once_flag told;
  const Progress tell = [&](std::uint64_t, std::uint64_t) {
    std::call_once(told, [&] { waiting.set_value(); });
  };
  std::future<fs::path> second;
  const fs::path first = fetch(kDefaultModel, [&](std::uint64_t done, std::uint64_t) {
    if (done == 0 || second.valid()) return;
    second = std::async(std::launch::async, [&] { return fetch(kDefaultModel, tell); });
    waiting.get_future().wait();
    EXPECT_TRUE(fails_with([&] { return Hub(config).remove(kDefaultModel); }, ErrorCode::Io,
                           {"being downloaded"}));
  });
  EXPECT_EQ(second.get(), first);
  EXPECT_TRUE(arrives_intact());
  EXPECT_EQ(server.downloads().size(), 1);
}

TEST_F(Download, ChecksForRoomFirst) {
  server.set_fault(
      [](const Request&, Reply& reply) { reply.headers += "X-Linked-Size: 9000000000000000\r\n"; });
  EXPECT_TRUE(fails(ErrorCode::Io, {"9.0 PB of disk space", "HF_HUB_CACHE"}));
  EXPECT_EQ(server.downloads(), Ranges{});
}

TEST_F(Download, SaysWhenTheCacheCannotBeWritten) {
  test::write_file(config.cache, "a file");
  EXPECT_TRUE(fails(ErrorCode::Io, {config.cache.string(), "HF_HUB_CACHE"}));
}

TEST_F(Download, TheTokenDoesNotFollowARedirectToAnotherHost) {
  MockHub storage;
  storage.put(kFile, content);
  config.token = "secret";
  server.set_fault([&](const Request& request, Reply& reply) {
    if (!request.target.ends_with(kFile)) return;
    reply = {302, "moved",
             fmt::format("Location: {}{}\r\nX-Repo-Commit: {}\r\nETag: \"of the redirect\"\r\n"
                         "X-Linked-ETag: \"{}\"\r\nX-Linked-Size: {}\r\n",
                         storage.url("localhost"), request.target, server.commit(),
                         test::blob_name(kFile, content), kSize)};
  });
  storage.set_fault([](const Request&, Reply& reply) { reply.cut = 2'000'000; });
  EXPECT_TRUE(arrives_intact());
  EXPECT_EQ(storage.downloads(), (Ranges{"", "bytes=2000000-"}));
  for (const Request& request : server.requests())
    EXPECT_EQ(request.authorization, "Bearer secret");
  for (const Request& request : storage.requests()) EXPECT_EQ(request.authorization, "");
}

TEST_F(Download, FollowsARenamedRepository) {
  server.set_fault([](const Request& request, Reply& reply) {
    const std::size_t name = request.target.find("/old/");
    if (name == std::string::npos) return;
    reply = {307, "moved",
             fmt::format("Location: {}/new/{}\r\n", request.target.substr(0, name),
                         request.target.substr(name + 5))};
  });
  config.token = "secret";
  EXPECT_TRUE(test::read_file(fetch("hf:a/old")) == content);
  EXPECT_EQ(server.requests().back().authorization, "Bearer secret");
}

TEST_F(Download, GoesThroughAProxy) {
  const MockHub unused;
  config.endpoint = unused.url();
  variables.set("http_proxy", server.url());
  EXPECT_TRUE(arrives_intact());
  EXPECT_TRUE(unused.requests().empty());
}

TEST_F(Download, EachRefusalHasACauseAndARemedy) {
  const auto refuse = [&](const Reply& refusal) {
    server.set_fault([refusal](const Request&, Reply& reply) { reply = refusal; });
  };
  refuse({401, R"({"error":"Invalid username or password."})"});
  EXPECT_TRUE(fails(ErrorCode::Network, {"401 for BlinkDL/rwkv7-g1", "set HF_TOKEN",
                                         R"(("Invalid username or password."))"}));
  config.token = "stale";
  EXPECT_TRUE(fails(ErrorCode::Network, {"401", "token was refused"}));
  refuse({403, "ignored", "x-error-message: Gated \x1b[31mrepo\r\n"});
  EXPECT_TRUE(fails(ErrorCode::Network, {"403", "Gated \\x1b[31mrepo", "accept its terms"}));
  refuse({404, "Repository not found\n"});
  EXPECT_TRUE(fails(ErrorCode::NotFound, {"404", "Repository not found", "Check the name"}));
  refuse({429});
  EXPECT_TRUE(fails(ErrorCode::Network, {"429", "wait"}));
  refuse({502, "<html>" + std::string(100'000, 'x')});
  EXPECT_TRUE(fails(ErrorCode::Network, {"502 for BlinkDL/rwkv7-g1. ", "try again later"}));
}

TEST_F(Download, AFileThatIsRefusedIsAskedForOnceAndLeavesNoModel) {
  spoil_downloads([](const Request&, Reply& reply) { reply = {403}; });
  EXPECT_TRUE(fails(ErrorCode::Network, {"403", kFile}));
  EXPECT_EQ(server.downloads().size(), 1);
  EXPECT_TRUE(Hub(config).cached().empty());
}

TEST_F(Download, RetriesEachKindOfRequest) {
  server.set_fault([count = 0](const Request&, Reply& reply) mutable {
    constexpr std::array kStatuses = {408, 429, 500, 502, 504};
    if (const int turn = count++ % 6; turn < 5) reply = {kStatuses[turn], "busy"};
  });
  EXPECT_TRUE(arrives_intact());
  EXPECT_EQ(server.requests().size(), 18);
}

TEST_F(Download, GivesUpAfterFiveRetriesWithGrowingPauses) {
  std::vector<std::string> pauses;
  config.notify = [&](const std::string& line) {
    pauses.push_back(line.substr(line.find(" in ") + 4));
  };
  spoil_downloads([](const Request&, Reply& reply) { reply = {503}; });
  EXPECT_TRUE(fails(ErrorCode::Network, {"503", kFile}));
  EXPECT_EQ(server.downloads().size(), 6);
  EXPECT_EQ(fmt::to_string(fmt::join(pauses, " ")), "0.001 s. 0.002 s. 0.004 s. 0.008 s. 0.008 s.");
}

TEST_F(Download, WaitsAsLongAsTheHubAsksWithinReason) {
  struct Stopped {};
  config.notify = [](const std::string& line) {
    EXPECT_TRUE(line.ends_with("in 55.001 s.")) << line;
    throw Stopped{};
  };
  server.set_fault(
      [](const Request&, Reply& reply) { reply = {429, "", "RateLimit: \"api\";r=0;t=55\r\n"}; });
  EXPECT_THROW(fetch(), Stopped);
  server.set_fault(
      [](const Request&, Reply& reply) { reply = {503, "", "Retry-After: 86400\r\n"}; });
  EXPECT_TRUE(fails(ErrorCode::Network, {"503", "a wait of 86400 s"}));
}

TEST(RequestedWait, ComesFromAnExhaustedLimitOrElseFromRetryAfter) {
  const HttpHeaders both = {{"ratelimit", R"("api" ; r = 0 ; t = 55)"}, {"retry-after", "7"}};
  EXPECT_EQ(requested_wait(429, both), 55s);
  EXPECT_EQ(requested_wait(503, both), 7s);
  EXPECT_EQ(requested_wait(429, {{"ratelimit", R"("api";r=3;t=55)"}}), std::nullopt);
  EXPECT_EQ(requested_wait(429, {{"retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"}}), std::nullopt);
  EXPECT_EQ(requested_wait(429, {{"retry-after", "-1"}}), std::nullopt);
}

TEST_F(Download, AnExpiredTokenDoesNotBlockAPublicModel) {
  config.token = "expired";
  server.set_fault([](const Request& request, Reply& reply) {
    if (!request.authorization.empty()) reply = {401};
  });
  EXPECT_TRUE(arrives_intact());
}

TEST_F(Download, ACachedPreviewServesOnlyWithoutTheHub) {
  const std::string preview = "rwkv7-g1i_preview3260-0.1b-20260716-ctx12288.pth";
  server.put(preview, "preview");
  fetch(full_name("BlinkDL/rwkv7-g1", preview));
  config.offline = true;
  EXPECT_EQ(fetch().filename(), preview);
  config.offline = false;
  EXPECT_TRUE(arrives_intact());
}

TEST_F(Download, WhatAnotherProgramFinishedIsNotGodwitsToRemove) {
  fs::path blob = interrupt().path;
  fs::remove(blob);
  test::write_file(blob.replace_extension(), content);
  const fs::path path = fetch();
  EXPECT_TRUE(fails_with([&] { return Hub(config).remove(kDefaultModel); }, ErrorCode::NotFound,
                         {full_name("BlinkDL/rwkv7-g1", kFile)}));
  EXPECT_TRUE(fs::exists(path));
}

TEST_F(Download, AModelsFolderBringsItsTokenizerAndChatTemplate) {
  const std::vector<std::string> names = {"model.safetensors", "config.json", "tokenizer.json",
                                          "tokenizer_config.json", "chat_template.jinja"};
  for (const std::string& name : names) {
    server.put(name, "top " + name);
    server.put("small/" + name, "small " + name);
  }
  const fs::path top = fetch("hf:a/b").parent_path();
  const fs::path small = fetch("hf:a/b/small").parent_path();
  for (const std::string& name : names) {
    EXPECT_EQ(test::read_file(top / name), "top " + name);
    EXPECT_EQ(test::read_file(small / name), "small " + name);
  }
  EXPECT_EQ(Hub(config).cached().size(), 2);
  Hub(config).remove("hf:a/b/small");
  Hub(config).remove("hf:a/b");
  EXPECT_FALSE(fs::exists(config.cache / "models--a--b"));
}

TEST_F(Download, SaysWhenTheHubIsUnreachable) {
  config.endpoint = MockHub().url("user:password@127.0.0.1");
  EXPECT_TRUE(fails(ErrorCode::Network, {"BlinkDL/rwkv7-g1 from 127.0.0.1:", "connection"}));
  config.endpoint = server.url().substr(7);
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, {"https://", "HF_ENDPOINT"}));
}

TEST_F(Download, SaysWhenTheHubIsSilent) {
  config.download_timeout = 200ms;
  spoil_downloads([](const Request&, Reply& reply) { reply.silent = true; });
  EXPECT_TRUE(fails(ErrorCode::Network, {kFile, "silent for 0.2 s"}));
  config.answer_timeout = 500ms;
  server.set_fault([](const Request&, Reply& reply) { reply.silent = true; });
  EXPECT_TRUE(fails(ErrorCode::Network, {"BlinkDL/rwkv7-g1", "silent for 0.5 s"}));
}

TEST_F(Download, RefusesAnswersThatAreMalformedOrLeadOutOfTheCache) {
  for (const char* body : {"<html>Log in</html>", "[]", R"({"siblings":[{"rfilename":1}]})"}) {
    server.set_fault([=](const Request&, Reply& reply) { reply.body = body; });
    EXPECT_TRUE(fails(ErrorCode::Network, {"a list of files"})) << body;
  }
  for (const char* header :
       {"X-Repo-Commit: ../../..\r\n", "ETag: \"../../../x\"\r\n", "X-Linked-Size: -1\r\n"}) {
    server.set_fault([=](const Request&, Reply& reply) { reply.headers += header; });
    EXPECT_TRUE(fails(ErrorCode::Network, {kFile, "commit, checksum and size"})) << header;
  }
  server.set_fault({});
  server.put("../../../../x.pth", "outside");
  EXPECT_TRUE(fs::is_empty(folder.path()));
  EXPECT_EQ(fetch("hf:a/b").filename(), kFile);
}

}  // namespace
}  // namespace godwit
