#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "reference/random_model.hpp"
#include "runtime/runtime.hpp"

namespace godwit::test {

/// Small, but with the head size of the fused kernels.
inline constexpr reference::Sizes kSmallSizes{100, 128, 2, 64, 192, 16, 24, 8, 32};

inline constexpr std::array kVersions{reference::Version::V4,     reference::Version::V5NoGate,
                                      reference::Version::V5Gate, reference::Version::V52,
                                      reference::Version::V6,     reference::Version::V7};

Checkpoint checkpoint_of(const reference::Tensors& tensors);
Checkpoint checkpoint_at(const std::filesystem::path& path);
LoadedModel small_model(std::shared_ptr<Device> device, Precision precision = Precision::Fp32);

std::vector<TokenId> random_tokens(int count, int vocabulary, std::uint64_t seed);
SlotInput sequence_of(int slot, std::span<const TokenId> tokens, Outputs outputs = Outputs::Full);

/// Steps until the input is exhausted, and gives each sequence's rows of scores, end to end.
std::vector<std::vector<float>> run_all(Runtime& runtime, Input input);

/// For EXPECT_TRUE: the sizes are equal and not zero, and no value is NaN or off by more than
/// `limit`.
testing::AssertionResult all_near(std::span<const float> actual, std::span<const float> expected,
                                  double limit);

/// What a model must give for some tokens from the empty state.
struct Expected {
  std::vector<TokenId> tokens;
  std::vector<int> positions;  ///< Those that `logits` has rows for, rising.
  std::vector<float> logits;
  std::map<std::string, std::vector<float>> state;

  static Expected from_model(const LoadedModel& model, const std::vector<TokenId>& tokens);
  static Expected from_golden(const std::filesystem::path& path);
  static Expected from_reference(const reference::Tensors& tensors, std::vector<TokenId> tokens);
};

struct Tolerance {
  double logits;
  double state;  ///< As a share of each tensor's largest magnitude.

  static Tolerance of(Precision precision) {
    return precision == Precision::Fp32 ? Tolerance{2e-4, 1e-4} : Tolerance{5e-2, 1e-2};
  }
};

/// Checks the logits and the final state at each chunk size, alone and among shorter sequences.
void expect_agreement(const LoadedModel& model, const Expected& expected,
                      const Tolerance& tolerance,
                      const std::vector<int>& chunk_sizes = {1, 7, 256, 1024});

}  // namespace godwit::test
