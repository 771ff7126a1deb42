#include "server/core/queue_budget.hpp"

#include <map>
#include <mutex>
#include <utility>

#include <fmt/core.h>

#include "base/progress.hpp"
#include "server/http/message.hpp"

namespace godwit::server {

struct QueueBudget::Totals {
  struct Shared {
    std::uint64_t bytes = 0;
    int holders = 0;
  };
  struct Tenant {
    std::uint64_t bytes = 0;
    std::map<const void*, Shared> shared;
  };

  std::uint64_t most = 0;
  bool several_tenants = false;

  std::mutex mutex;
  std::uint64_t bytes = 0;
  std::map<std::string, Tenant> tenants;
};

QueueBudget::Charge::Charge(std::shared_ptr<Totals> totals, std::string tenant)
    : totals_(std::move(totals)), tenant_(std::move(tenant)) {
  const std::lock_guard lock(totals_->mutex);
  totals_->tenants.try_emplace(tenant_);
}

QueueBudget::Charge::~Charge() {
  const std::lock_guard lock(totals_->mutex);
  Totals::Tenant& tenant = totals_->tenants.find(tenant_)->second;
  std::uint64_t freed = bytes_;
  for (const void* address : shared_) {
    const auto shared = tenant.shared.find(address);
    if (--shared->second.holders > 0) continue;
    freed += shared->second.bytes;
    tenant.shared.erase(shared);
  }
  tenant.bytes -= freed;
  totals_->bytes -= freed;
}

void QueueBudget::Charge::take(std::uint64_t more) {
  const std::uint64_t most_for_one = totals_->several_tenants ? totals_->most / 2 : totals_->most;
  if (alone_ + more > most_for_one) {
    throw http::Refusal(400,
                        fmt::format("the call would take more than the {} of memory that one may "
                                    "hold while it waits (--max-queue-bytes). Send it in parts.",
                                    format_bytes(most_for_one)));
  }
  std::uint64_t& own = totals_->tenants.at(tenant_).bytes;
  if (totals_->bytes + more + (totals_->several_tenants ? own + more : 0) > totals_->most) {
    throw http::Refusal(503,
                        fmt::format("the calls that wait or run fill the budget of {} "
                                    "(--max-queue-bytes). Try again shortly.",
                                    format_bytes(totals_->most)),
                        {}, "queue_full");
  }
  alone_ += more;
  own += more;
  totals_->bytes += more;
}

void QueueBudget::Charge::add(std::uint64_t bytes) {
  const std::lock_guard lock(totals_->mutex);
  take(bytes);
  bytes_ += bytes;
}

void QueueBudget::Charge::add_shared(const void* address, std::uint64_t bytes) {
  const std::lock_guard lock(totals_->mutex);
  auto& shared = totals_->tenants.at(tenant_).shared;
  shared_.reserve(shared_.size() + 1);
  if (!shared.contains(address)) {
    take(bytes);
    shared[address].bytes = bytes;
  }
  ++shared.at(address).holders;
  shared_.push_back(address);
}

QueueBudget::QueueBudget(std::uint64_t most_bytes, bool several_tenants)
    : totals_(std::make_shared<Totals>()) {
  totals_->most = most_bytes;
  totals_->several_tenants = several_tenants;
}

std::unique_ptr<QueueBudget::Charge> QueueBudget::open(const std::string& tenant) const {
  return std::make_unique<Charge>(totals_, tenant);
}

std::uint64_t QueueBudget::used() const {
  const std::lock_guard lock(totals_->mutex);
  return totals_->bytes;
}

}  // namespace godwit::server
