#pragma once

#include "base/encoding.hpp"
#include "calibration/hessian.hpp"
#include "model/equalisation.hpp"

namespace godwit {

/// A matrix to be quantised.
struct FitProblem {
  TensorView weights;  ///< With a row for each output.
  ScalingFactors scaling;
  const ErrorModel* errors = nullptr;  ///< For the scaled inputs.
};

struct FittedMatrix {
  Encoding encoding = Encoding::F16;
  std::vector<std::byte> rows;  ///< Of the scaled weights.
  double error = 0;             ///< In proportion to the squared error of the outputs.
};

/// Quantises the first `rows` rows by GPTQ: inputs are rounded one after another, and the weights
/// of those that are left make up for each error as far as the inputs are correlated.
FittedMatrix fit_matrix(const FitProblem& problem, Encoding encoding, std::int64_t rows,
                        GemmPool& pool);

/// The true values that all rows stand for.
TensorView decoded(const FitProblem& problem, const FittedMatrix& fitted, ThreadPool& threads);

}  // namespace godwit
