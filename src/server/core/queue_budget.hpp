#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace godwit::server {

/// Bounds the memory of the calls that wait or run. Thread-safe.
class QueueBudget {
  struct Totals;

 public:
  /// One call's part of the budget, which returns when this is destroyed.
  class Charge {
   public:
    Charge(std::shared_ptr<Totals> totals, std::string tenant);
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;
    ~Charge();

    /// Throws an http::Refusal: with 503 if there is no room now, or 400 if there never could be.
    void add(std::uint64_t bytes);
    /// The same for something that several calls may hold, which counts once for each tenant.
    /// `address` identifies it.
    void add_shared(const void* address, std::uint64_t bytes);

   private:
    /// The caller holds the lock.
    void take(std::uint64_t more);

    std::shared_ptr<Totals> totals_;
    std::string tenant_;
    std::uint64_t bytes_ = 0;  ///< Without what is shared.
    std::uint64_t alone_ = 0;  ///< All that it has added to the totals.
    std::vector<const void*> shared_;
  };

  /// With `several_tenants`, none may hold more than it leaves free, so none can shut the others
  /// out.
  QueueBudget(std::uint64_t most_bytes, bool several_tenants);

  [[nodiscard]] std::unique_ptr<Charge> open(const std::string& tenant) const;
  [[nodiscard]] std::uint64_t used() const;

 private:
  std::shared_ptr<Totals> totals_;
};

}  // namespace godwit::server
