#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>

#include "graph/device.hpp"

namespace godwit {

/// The memory of one device, which all of a process's models share. An engine takes what it needs
/// while the device has it, and gives back what it can spare when another engine or a load is
/// short. Thread-safe.
class MemoryBudget {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// Devices with one id have one budget.
  static MemoryBudget& of(const Device& device);

  /// An engine's part in a budget.
  class Share {
   public:
    /// `weights` tells models apart. `wake` is called on any thread, when wanted() has risen.
    Share(const Device& device, const Weight* weights, std::uint64_t weight_bytes,
          std::function<void()> wake);
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    /// Says how much it holds beside its weights, and how much of that for its batch's states.
    void set_held(std::uint64_t bytes, std::uint64_t batch_bytes) {
      held_ = bytes;
      batch_ = batch_bytes;
    }
    /// How much more must be free for so much to be left beside the loads' claims, or 0.
    [[nodiscard]] std::uint64_t lacking(std::uint64_t bytes) const;

    /// Asks every engine, this one too, to make so much free. It counts as short until `until`.
    void ask(std::uint64_t bytes, Time until);
    /// How much it has been asked to leave beside the claims, or 0. It must then call answer().
    [[nodiscard]] std::uint64_t wanted() const { return wanted_; }
    void answer(std::uint64_t wanted);

    [[nodiscard]] bool anyone_is_short() const;
    /// Whether an engine is short whose batch holds less than this one's, by more than `margin`.
    [[nodiscard]] bool exceeds_one_short(std::uint64_t margin) const;

   private:
    friend class MemoryBudget;

    const Device& device_;
    MemoryBudget& budget_;
    const Weight* weights_;
    std::uint64_t weight_bytes_;
    std::function<void()> wake_;
    std::atomic<std::uint64_t> held_ = 0, batch_ = 0, wanted_ = 0;
    Time short_until_;
  };

  /// Memory that a load is about to take, and that engines leave alone meanwhile.
  class Claim {
   public:
    /// If too little is free and the engines hold enough, waits until they have given what they
    /// can.
    Claim(const Device& device, std::uint64_t bytes);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { took(left_); }

    void took(std::uint64_t bytes);

   private:
    MemoryBudget& budget_;
    std::uint64_t left_;
  };

  /// What the engines hold beside their weights.
  [[nodiscard]] std::uint64_t held() const;
  /// The weights of the engines' models, but for this one.
  [[nodiscard]] std::uint64_t weights_beside(const Weight* weights) const;

 private:
  /// The caller holds the lock.
  void ask_all(std::uint64_t bytes);

  mutable std::mutex mutex_;
  std::condition_variable answered_;
  std::list<Share*> shares_;
  std::atomic<std::uint64_t> claimed_ = 0;
};

}  // namespace godwit
