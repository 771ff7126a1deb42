#include "backend/cuda/kernels/chunks.cuh"

// The prepare kernel of RWKV-5 and RWKV-6. They remove nothing from the state, so
//
//   Read = receptance · P[t - 1]      Key = key · P[16] / P[t]
//   C[t, j] = Σ receptance[t] · key[j] · P[t - 1] / P[j] for j < t, with the bonus on its diagonal
//
// Their decays can be arbitrarily close to 0. So each quotient is taken as a product of the decays
// between its two tokens, and C is summed in fp32 and not on the tensor cores.

namespace godwit::cuda {
namespace {

using Piece = Floats<kPiece>;
constexpr int kLanes = kHead / kPiece;

struct ChunkMemory {
  Floats<kHead> receptances[kChunk], decays[kChunk];
  Floats<kChunk> couplings[kChunk];
};

__device__ float dot(const Piece& left, const Piece& right) {
  float sum = 0;
  for (int i = 0; i < kPiece; ++i) sum += left[i] * right[i];
  return warp_sum<kLanes>(sum);
}

__device__ void prepare_chunk(const Scan6Args& args, const ChunkScratch& scratch, int first_row,
                              int tokens, ChunkMemory& space) {
  const auto [token, column] = Place();
  const int channel = blockIdx.x * kHead + column;
  const bool real = token < tokens;
  const int row = first_row + min(token, tokens - 1);
  Piece read = load<kPiece>(at<float>(args.receptance, row, channel));
  Piece key = load<kPiece>(at<float>(args.key, row, channel));
  Piece decay = load<kPiece>(at<float>(args.decay, row, channel));
  Piece bonus = load<kPiece>(args.bonus + channel);
  const Piece value = load<kPiece>(at<float>(args.value, row, channel));
  for (int i = 0; i < kPiece; ++i) {
    decay[i] = real ? decay[i] : 1;
    bonus[i] *= key[i];
  }
  store(space.receptances[token].lane + column, read);
  store(space.decays[token].lane + column, decay);
  const float diagonal = dot(read, bonus);
  __syncthreads();

#pragma unroll 4
  for (int t = 0; t < kChunk; ++t) {
    const float coupling = dot(load<kPiece>(space.receptances[t].lane + column), key);
    if (column == 0) space.couplings[t][token] = t > token ? coupling : t == token ? diagonal : 0;
    decay = load<kPiece>(space.decays[t].lane + column);
    for (int i = 0; i < kPiece; ++i) {
      if (t < token) read[i] *= decay[i];
      if (t > token) key[i] *= decay[i];
    }
  }
  if (threadIdx.x < kHead) {
    float product = 1;
    for (const Floats<kHead>& each : space.decays) product *= each[threadIdx.x];
    *at<float>(scratch.decays, first_row, blockIdx.x * kHead + threadIdx.x) = product;
  }
  __syncthreads();
  if (!real) return;

  PreparedToken& prepared = PreparedToken::of(scratch, row);
  store(prepared.factors[kReadFactor] + column, read);
  store(prepared.factors[kKeyFactor] + column, key);
  store(prepared.factors[kValueFactor] + column, value);
  if (column < kChunk)
    store(prepared.couplings.values + column, load<kPiece>(space.couplings[token].lane + column));
}

__global__ void __launch_bounds__(kTeam)
    prepare_kernel(StepView step, int rows, const __grid_constant__ Scan6Args args,
                   const ChunkScratch scratch) {
  __shared__ ChunkMemory space;
  for_each_chunk(step, rows, [&](int first_row, int tokens) {
    prepare_chunk(args, scratch, first_row, tokens, space);
  });
}

}  // namespace

void prepare_chunks(Queue queue, StepView step, int rows, const Scan6Args& args,
                    const ChunkScratch& scratch) {
  launch(queue, prepare_kernel, dim3(args.out.width / kHead, ceil_div(rows, kChunk)), kTeam, step,
         rows, args, scratch);
}

}  // namespace godwit::cuda
