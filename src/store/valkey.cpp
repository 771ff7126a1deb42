// Entries are strings. A sorted set holds their last uses and a hash their sizes, so the budget
// holds even on a server that has other work, whatever its own eviction policy.

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <vector>

#include <hiredis/hiredis.h>

#include "base/error.hpp"
#include "store/store.hpp"

namespace godwit::store {
namespace {

constexpr std::string_view kPrefix = "godwit:";

constexpr std::string_view kLibrary = R"lua(
local uses, sizes = 'godwit:uses', 'godwit:sizes'
local function use(key)
  redis.call('ZADD', uses, redis.call('HINCRBY', sizes, 'clock', 1), key)
end
local function forget(key)
  local size = redis.call('HGET', sizes, key)
  if size then redis.call('HINCRBY', sizes, 'total', '-' .. size) end
  redis.call('HDEL', sizes, key)
  redis.call('ZREM', uses, key)
  redis.call('UNLINK', key)
end
)lua";

constexpr std::string_view kFind = R"lua(
for i, key in ipairs(KEYS) do
  if redis.call('EXISTS', key) == 1 then
    if redis.call('HEXISTS', sizes, key) == 1 then use(key) end
    return i
  end
end
return 0
)lua";

/// The bytes do not pass through a script, which would copy them twice. This script makes room for
/// them first, so a writer that dies in between leaves no entry that is not counted.
constexpr std::string_view kMakeRoom = R"lua(
forget(KEYS[1])
while tonumber(redis.call('HGET', sizes, 'total') or 0) + ARGV[1] > tonumber(ARGV[2]) do
  local oldest = redis.call('ZRANGE', uses, 0, 0)[1]
  if oldest then forget(oldest) else redis.call('DEL', sizes) break end
end
redis.call('HSET', sizes, KEYS[1], ARGV[1])
redis.call('HINCRBY', sizes, 'total', ARGV[1])
use(KEYS[1])
)lua";

/// Another process may have evicted an entry whose bytes were still being written.
constexpr std::string_view kDropIfUncounted = R"lua(
if redis.call('HEXISTS', sizes, KEYS[1]) == 0 then forget(KEYS[1]) end
)lua";

using Words = std::vector<std::string_view>;
using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

class Valkey final : public Store {
 public:
  Valkey(ServerAddress address, std::uint64_t budget, double patience)
      : address_(std::move(address)), budget_(budget) {
    patience_.tv_sec = static_cast<decltype(patience_.tv_sec)>(patience);
    patience_.tv_usec = static_cast<decltype(patience_.tv_usec)>(std::fmod(patience, 1) * 1e6);
  }

  std::optional<std::size_t> find(std::span<const std::string> keys) override {
    const Reply reply = script(kFind, keys);
    if (reply->integer < 1 || reply->integer > std::ssize(keys)) return std::nullopt;
    return reply->integer - 1;
  }

  // Reading in chunks lets both ends reuse cached memory, and lets other clients take turns.
  std::optional<std::string_view> get(const std::string& key, std::span<char> buffer) override {
    constexpr std::size_t kPieceBytes = 1 << 20;
    std::size_t size = 0;
    for (bool more = true; more && size < buffer.size();) {
      const std::size_t wanted = std::min(kPieceBytes, buffer.size() - size);
      const Reply reply =
          call({"GETRANGE", name_of(key), std::to_string(size), std::to_string(size + wanted - 1)});
      std::copy_n(reply->str, std::min(reply->len, wanted), &buffer[size]);
      size += std::min(reply->len, wanted);
      more = reply->len == wanted;
    }
    if (size == 0) return std::nullopt;
    return std::string_view(buffer.data(), size);
  }

  void put(const std::string& key, std::string_view bytes) override {
    script(kMakeRoom, {&key, 1}, {std::to_string(bytes.size()), std::to_string(budget_)});
    call({"SET", name_of(key), bytes});
    script(kDropIfUncounted, {&key, 1});
  }

  void erase(const std::string& key) override { script("forget(KEYS[1])", {&key, 1}); }

 private:
  static std::string name_of(const std::string& key) { return std::string(kPrefix) + key; }

  Reply script(std::string_view body, std::span<const std::string> keys,
               const Words& arguments = {}) {
    std::vector<std::string> texts{std::string(kLibrary).append(body), std::to_string(keys.size())};
    for (const std::string& key : keys) texts.push_back(name_of(key));
    Words words{"EVAL"};
    words.insert(words.end(), texts.begin(), texts.end());
    words.insert(words.end(), arguments.begin(), arguments.end());
    return call(words);
  }

  /// The server may have closed an idle connection, which does not count as a failure.
  Reply call(const Words& words) {
    if (connection_) {
      if (Reply reply = exchange(words)) return checked(std::move(reply));
    }
    connect();
    return checked(exchange(words));
  }

  void connect() {
    connection_.reset(redisConnectWithTimeout(address_.host.c_str(), address_.port, patience_));
    if (!connection_) throw std::bad_alloc();
    if (connection_->err != 0 || redisSetTimeout(connection_.get(), patience_) != REDIS_OK)
      give_up(connection_->errstr);
    connection_->reader->maxbuf = 0;  // Otherwise hiredis frees its buffer after each reply.
    if (!address_.user.empty()) {
      checked(exchange({"AUTH", address_.user, address_.password}));
    } else if (!address_.password.empty()) {
      checked(exchange({"AUTH", address_.password}));
    }
    if (address_.database != 0) checked(exchange({"SELECT", std::to_string(address_.database)}));
  }

  /// Null if the connection has failed.
  Reply exchange(const Words& words) {
    std::vector<const char*> starts;
    std::vector<std::size_t> lengths;
    for (const std::string_view word : words) {
      starts.push_back(word.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
      lengths.push_back(word.size());
    }
    return {static_cast<redisReply*>(redisCommandArgv(
                connection_.get(), static_cast<int>(words.size()), starts.data(), lengths.data())),
            freeReplyObject};
  }

  Reply checked(Reply reply) {
    if (!reply) {
      const bool late = connection_->err == REDIS_ERR_IO && errno == EAGAIN;
      give_up(late ? "it did not answer in time" : connection_->errstr);
    }
    if (reply->type == REDIS_REPLY_ERROR) give_up({reply->str, reply->len});
    return reply;
  }

  [[noreturn]] void give_up(const std::string& cause) {
    connection_.reset();
    fail(ErrorCode::Network, "{}", cause);
  }

  ServerAddress address_;
  std::uint64_t budget_;
  timeval patience_{};
  std::unique_ptr<redisContext, decltype(&redisFree)> connection_{nullptr, redisFree};
};

}  // namespace

std::unique_ptr<Store> open_valkey(const ServerAddress& address, std::uint64_t budget,
                                   double patience) {
  return std::make_unique<Valkey>(address, budget, patience);
}

}  // namespace godwit::store
