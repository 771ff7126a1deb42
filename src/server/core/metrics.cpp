#include "server/core/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "server/core/model_registry.hpp"

namespace godwit::server {
namespace {

using prometheus::Counter;
using prometheus::Histogram;
using prometheus::MetricFamily;

constexpr const char* kPrefix = "godwit_";

/// From half a millisecond to over two minutes.
Histogram::BucketBoundaries time_buckets() {
  Histogram::BucketBoundaries bounds;
  for (const double decade : {1, 10, 100, 1'000, 10'000, 100'000}) {
    for (const double step : {5, 10, 25}) bounds.push_back(decade * step / 10'000);
  }
  return bounds;
}

/// The engines keep these figures themselves, so they are read when asked for.
void add_engines(const RegistryStats& models, std::uint64_t queue_bytes,
                 std::vector<MetricFamily>& families) {
  const EngineStats& stats = models.engines;
  const auto add = [&](const std::string& name, const char* help, auto value) {
    const bool counts = name.ends_with("_total");
    prometheus::ClientMetric metric;
    (counts ? metric.counter.value : metric.gauge.value) = static_cast<double>(value);
    families.push_back({kPrefix + name,
                        help,
                        counts ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge,
                        {metric}});
  };
  add("model_ready", "1 while a model is in service.", models.ready);
  add("loaded_models", "Models in memory.", models.loaded);
  add("model_loads_total", "Times that a model has been loaded.", models.loads);
  add("model_evictions_total", "Times that an idle one has made room.", models.evictions);
  add("queued_requests", "Requests that wait for room in the batch.", stats.queued);
  add("running_answers", "Answers in the batch.", stats.running);
  add("queue_bytes", "The memory charged to the calls that wait or run.", queue_bytes);
  add("parked_answers", "Answers that have yielded their slots, with their states kept.",
      stats.parked);
  add("max_parked", "The most answers that can be parked.", stats.max_parked);
  add("preemptions_total", "Times that an answer has yielded its slot.", stats.preemptions);
  add("max_batch", "The most answers that the batch holds.", stats.max_batch);
  add("cache_snapshots", "States in the cache.", stats.snapshots);
  add("cache_device_bytes", "Cached states on the device.", stats.device_cache_bytes);
  add("cache_device_budget_bytes", "The limit on those.", stats.device_cache_budget);
  add("cache_host_bytes", "Cached states in host memory.", stats.host_cache_bytes);
  add("cache_host_budget_bytes", "The limit on those.", stats.host_cache_budget);
  add("steps_total", "Steps of the model.", stats.steps);
  add("read_tokens_total", "Prompt tokens that were read.", stats.read_tokens);
  add("cached_tokens_total", "Prompt tokens that the cache saved reading.", stats.cached_tokens);
  add("generated_tokens_total", "Tokens generated.", stats.generated_tokens);
  add("speculation_steps_total", "Steps that verified guessed tokens.", stats.speculation.steps);
  add("draft_read_tokens_total", "Tokens that the draft model read, but for its guesses.",
      stats.speculation.draft_read_tokens);
  const auto add_by_proposer = [&](const char* name, const char* help, auto field) {
    MetricFamily& family = families.emplace_back(
        MetricFamily{std::string(kPrefix) + name, help, prometheus::MetricType::Counter});
    stats.speculation.for_each_proposer([&](const char* proposer, const ProposerStats& counts) {
      prometheus::ClientMetric& metric = family.metric.emplace_back();
      metric.label = {{"proposer", proposer}};
      metric.counter.value = static_cast<double>(counts.*field);
    });
  };
  add_by_proposer("speculation_proposed_tokens_total", "Guessed tokens that steps verified.",
                  &ProposerStats::proposed_tokens);
  add_by_proposer("speculation_accepted_tokens_total", "Those that were right.",
                  &ProposerStats::accepted_tokens);
  const SharedCacheStats& shared = stats.shared;
  add("shared_cache_hits_total", "States that came from the shared cache.", shared.hits);
  add("shared_cache_misses_total", "Looks in it that gave none.", shared.misses);
  add("shared_cache_writes_total", "States written to it.", shared.writes);
  add("shared_cache_dropped_writes_total", "States that it was too slow or down to take.",
      shared.dropped_writes);
  add("shared_cache_damaged_total", "Its entries that failed their checks.", shared.damaged);
  add("shared_cache_failures_total", "Its errors and timeouts.", shared.failures);
}

}  // namespace

struct Metrics::Parts {
  prometheus::Family<Counter>& counters(const std::string& name, const char* help) {
    return prometheus::BuildCounter().Name(kPrefix + name).Help(help).Register(registry);
  }
  Histogram& histogram(const std::string& name, const char* help) {
    auto& family = prometheus::BuildHistogram().Name(kPrefix + name).Help(help).Register(registry);
    return family.Add({}, time_buckets());
  }

  prometheus::Registry registry;
  prometheus::Family<Counter>& responses =
      counters("http_responses_total", "Responses, by route and status.");
  Counter& hang_ups = counters("hang_ups_total", "Calls whose client left early.").Add({});
  Counter& failures = counters("failed_requests_total", "Requests that failed running.").Add({});
  Histogram& queued = histogram("queue_seconds", "A request's wait for room in the batch.");
  Histogram& whole = histogram("request_seconds", "From a request's submission to its end.");
  Histogram& first_token =
      histogram("time_to_first_token_seconds", "From submission to an answer's first token.");
  Histogram& next_token =
      histogram("time_between_tokens_seconds", "From one token of an answer to the next.");
};

Metrics::Metrics() : parts_(std::make_unique<Parts>()) {}

Metrics::~Metrics() = default;

void Metrics::count_response(const std::string& route, int status) {
  parts_->responses.Add({{"route", route}, {"status", std::to_string(status)}}).Increment();
}

void Metrics::count_outcome(const Outcome& outcome) {
  const Timings& timings = outcome.timings;
  if (outcome.error) parts_->failures.Increment();
  parts_->queued.Observe(timings.queued);
  parts_->whole.Observe(timings.queued + timings.prompt + timings.generation);
}

void Metrics::count_hang_up() { parts_->hang_ups.Increment(); }

void Metrics::observe_ttft(double seconds) { parts_->first_token.Observe(seconds); }

void Metrics::observe_inter_token_latency(double seconds) { parts_->next_token.Observe(seconds); }

std::string Metrics::report(const RegistryStats& models, std::uint64_t queue_bytes) const {
  std::vector<MetricFamily> families = parts_->registry.Collect();
  add_engines(models, queue_bytes, families);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace godwit::server
