#include "server/batch/runner.hpp"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>

#include <spdlog/spdlog.h>

#include "server/batch/record.hpp"
#include "server/core/call_limits.hpp"

namespace godwit::server::batch {
namespace {

/// One of the requests of an entry.
struct RequestIndex {
  std::size_t entry = 0, request = 0;
};

/// The requests that have events, as posted by the engine's threads.
class ReadyQueue {
 public:
  void post(RequestIndex ready) {
    const std::scoped_lock lock(mutex_);
    ready_.push_back(ready);
    posted_.notify_one();
  }

  std::vector<RequestIndex> wait() {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [&] { return !ready_.empty(); });
    return std::exchange(ready_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<RequestIndex> ready_;
};

class Runner {
 public:
  Runner(const CallContext& context, const std::string& setup, const Input& input,
         const std::function<void(Finished)>& report)
      : context_(context), setup_(setup), input_(input), report_(report) {}

  void run(std::span<const std::size_t> entries) {
    // With a second batch queued, a slot that becomes free is filled in the same step.
    const std::size_t most_open = std::max(2 * context_.served->stats().max_batch, 64);
    while (!entries.empty() || !open_.empty()) {
      for (; !entries.empty() && requests_ < most_open; entries = entries.subspan(1))
        start(entries.front());
      if (open_.empty()) continue;
      for (const RequestIndex& ready : ready_queue_->wait()) take_events(ready);
    }
  }

 private:
  struct Open {
    Entry entry;
    Call::Render render;
    std::vector<Generation> generations;
    std::vector<Completed> completed;
    std::size_t unfinished = 0;
  };

  void start(std::size_t index) {
    Entry entry = input_.entry(index);
    if (entry.fault) return report_(failed(index, entry, *entry.fault));
    try {
      const Document line = std::exchange(entry.document, std::nullopt).value();
      const Field body = line.root()["body"].as_root();
      // A file may be written for another service, so `model` can be any name.
      std::ignore = body["model"].string_or("");
      Call call = entry.endpoint->read(body, context_);
      for (const std::string& notice : line.ignored().take_notices()) spdlog::warn("{}", notice);
      if (call.writer) body["stream"].refuse("cannot be true in a batch", "unsupported_value");
      Open open{.entry = entry, .render = std::move(call.render)};
      // As one call, the lines run in order, and none is preempted for another.
      open.generations = submit_call(call, context_, 0).generations;
      open.unfinished = open.generations.size();
      for (const Generation& each : open.generations)
        open.completed.push_back({each.prompt_tokens()});
      for (std::size_t i = 0; i < open.unfinished; ++i) ready_queue_->post({index, i});
      requests_ += open.unfinished;
      open_.emplace(index, std::move(open));
    } catch (const std::exception& error) {
      report_(failed(index, entry, error));
    }
  }

  void take_events(RequestIndex ready) {
    const auto found = open_.find(ready.entry);
    if (found == open_.end()) return;  // Another of its requests has failed.
    Open& open = found->second;
    Generation& generation = open.generations[ready.request];
    Result& result = open.completed[ready.request].result;
    for (bool ended = false; !ended;) {
      std::optional<Event> event = generation.poll();
      if (!event)
        return generation.when_ready([queue = ready_queue_, ready] { queue->post(ready); });
      ended = std::holds_alternative<Outcome>(*event);
      result.add(std::move(*event));
    }
    if (--open.unfinished > 0 && !result.outcome.error) return;
    Finished finished = conclude(ready.entry, open, result);
    requests_ -= open.generations.size();
    open_.erase(found);
    report_(std::move(finished));
  }

  Finished conclude(std::size_t index, Open& open, const Result& last) const {
    try {
      last.check();
      return {index, open.entry.line,
              answer_record(open.entry, setup_, open.render(std::move(open.completed)))};
    } catch (const std::exception& error) {
      return failed(index, open.entry, error);
    }
  }

  [[nodiscard]] Finished failed(std::size_t index, const Entry& entry,
                                const std::exception& error) const {
    const auto refusal = http::Refusal::of(error);
    return {index, entry.line, failure_record(entry, refusal, input_.dialect()), refusal.what()};
  }

  const CallContext& context_;
  const std::string& setup_;
  const Input& input_;
  const std::function<void(Finished)>& report_;
  std::shared_ptr<ReadyQueue> ready_queue_ = std::make_shared<ReadyQueue>();
  std::map<std::size_t, Open> open_;
  std::size_t requests_ = 0;  ///< The requests of all open entries.
};

}  // namespace

void run(const CallContext& context, const std::string& setup, const Input& input,
         std::span<const std::size_t> entries, const std::function<void(Finished)>& report) {
  Runner(context, setup, input, report).run(entries);
}

}  // namespace godwit::server::batch
