#include <algorithm>

#include <cuda_pipeline.h>

#include "backend/cuda/kernels/chunks.cuh"

namespace godwit::cuda {
namespace {

/// A prepared chunk in shared memory. Rows past the end of the run are zeros.
template <class In>
struct Chunk {
  HalfTile factors[kFactors];
  In gate[kChunk][kHead];
  Couplings couplings[kChunk];
  float decays[kHead];
};

using Reads = float[kChunk][kHead + 4];

constexpr int kStages = 6;

template <class In>
struct ScanMemory {
  Chunk<In> chunks[kStages];
  Reads reads[2];
};

template <class In>
__device__ void start_loading(const Wkv7Args& args, int first_row, int end, Chunk<In>& chunk) {
  const auto [token, column] = Place();
  const int row = min(first_row + token, end - 1);
  const int bytes = first_row + token < end ? 16 : 0;
  const PreparedToken& prepared = PreparedToken::of(args, row);
#pragma unroll
  for (int n = 0; n < kFactors; ++n)
    copy_async(chunk.factors[n].at(token, column), prepared.factors[n] + column, bytes);
#pragma unroll
  for (int i = 0; i < kPiece; i += 16 / sizeof(In)) {
    copy_async(&chunk.gate[token][column + i],
               at<In>(args.gate, row, blockIdx.x * kHead + column + i), bytes);
  }
  if (column * sizeof(__half) < sizeof(Couplings)) {
    copy_async(reinterpret_cast<__half*>(&chunk.couplings[token]) + column,
               reinterpret_cast<const __half*>(&prepared.couplings) + column, bytes);
  }
  if (const int key = threadIdx.x % kTeam * 4; key < kHead) {
    copy_async(chunk.decays + key, at<float>(args.scratch[0], first_row, blockIdx.x * kHead + key),
               16);
  }
}

/// The state of 16 of a head's values, which one warp keeps in registers across the chunks.
class StateRows {
 public:
  __device__ void read(const StatePart& state, int slot) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) blocks_[i / 8][i % 8] = get(state, slot, index_of(i));
  }

  __device__ void write(const StatePart& state, int slot) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      const float value = blocks_[i / 8][i % 8];
      put(state, slot, index_of(i), value, Dither(value));
    }
  }

  /// Every MMA is transposed, so that its accumulator has the layout of the next one's A operand.
  template <class In>
  __device__ void advance(Chunk<In>& chunk, Reads& reads) {
    constexpr int kBlocks = HalfTile::kBlocks;
    // All loads are issued first, in order of use, so that none waits for an MMA.
    HalfBlock removal[kBlocks], receptance[kBlocks], key[kBlocks], erase[kBlocks];
    for (int n = 0; n < kBlocks; ++n) removal[n] = chunk.factors[kRemovalFactor].block(n);
    const HalfBlock values = chunk.factors[kValueFactor].transposed_block(warp());
    for (int n = 0; n < kBlocks; ++n) key[n] = chunk.factors[kKeyFactor].transposed_block(n);
    Pair decays[kSize / 4];
    for (int i = 0; i < kSize; i += 4) decays[i / 4] = load<2>(chunk.decays + key_of(i));
    for (int n = 0; n < kBlocks; ++n) erase[n] = chunk.factors[kEraseFactor].transposed_block(n);
    for (int n = 0; n < kBlocks; ++n) receptance[n] = chunk.factors[kReadFactor].block(n);
    const int lane = threadIdx.x % kWarp;
    const HalfBlock couplings =
        load_block(chunk.couplings[lane % kChunk].values + lane / kChunk * kPiece);

    HalfBlock state[kBlocks];
    FloatBlock removed{};
    FloatBlock read{};
#pragma unroll
    for (int n = 0; n < kBlocks; ++n) {
      state[n] = narrow(blocks_[n]);
      multiply_add(removed, state[n], removal[n]);
      for (int i = 0; i < 8; ++i) blocks_[n][i] *= decays[2 * n + i / 4][i % 2];
      multiply_add(blocks_[n], values, key[n]);
    }
    multiply_add(read, values, couplings);
#pragma unroll
    for (int n = 0; n < kBlocks; ++n) {
      multiply_add(read, state[n], receptance[n]);
      multiply_add(blocks_[n], narrow(removed), erase[n]);
    }
#pragma unroll
    for (int i = 0; i < 8; ++i)
      reads[FloatBlock::column(i)][warp() * kBlockSide + FloatBlock::row(i)] = read[i];
  }

 private:
  static constexpr int kSize = 8 * HalfTile::kBlocks;

  __device__ static int warp() { return threadIdx.x / kWarp; }
  __device__ static int key_of(int i) { return i / 8 * kBlockSide + FloatBlock::column(i % 8); }
  __device__ static int index_of(int i) {
    return (blockIdx.x * kHead + warp() * kBlockSide + FloatBlock::row(i % 8)) * kHead + key_of(i);
  }

  FloatBlock blocks_[HalfTile::kBlocks];
};

/// blockIdx.x is the head, and blocks along y divide the prefill runs. Warps are specialised: while
/// one team scans a chunk, a second runs the previous chunk's epilogue, and a third loads later
/// chunks.
template <class In>
__global__ void __launch_bounds__(3 * kTeam, 1)
    scan_kernel(StepView step, const __grid_constant__ Wkv7Args args) {
  enum Role { kScanning, kFinishing, kLoading };
  constexpr int kAhead = kStages - 2;
  // Older GPUs lack the instructions and the shared memory.
  if (kArchitecture < 80) return __trap();
  auto& memory = dynamic_shared<ScanMemory<In>, sizeof(ScanMemory<In>)>();

  pdl_launch_dependents();
  const int role = threadIdx.x / kTeam;
  const auto [token, column] = Place();
  const int channel = blockIdx.x * kHead + column;
  const WkvEpilogue<kPiece> epilogue(args.norm, channel);
  const StepCounts counts = *step.counts;
  if (counts.decode_rows + static_cast<int>(blockIdx.y) >= counts.runs) pdl_wait();

  for (int index = counts.decode_rows + blockIdx.y; index < counts.runs; index += gridDim.y) {
    const PrefillRun run(step, index);
    const int chunks = (run.end - run.first + kChunk - 1) / kChunk;
    const auto request = [&](int n) {
      if (n < chunks)
        start_loading(args, run.first + n * kChunk, run.end, memory.chunks[n % kStages]);
      __pipeline_commit();
    };
    StateRows state;
    if (role == kScanning) state.read(args.state, run.slot);
    pdl_wait();
    for (int n = 0; role == kLoading && n < kAhead; ++n) request(n);

    for (int n = 0; n <= chunks; ++n) {
      if (role == kLoading) __pipeline_wait_prior(kAhead - 1);
      __syncthreads();
      if (role == kScanning) {
        if (n == chunks) break;
        state.advance(memory.chunks[n % kStages], memory.reads[n % 2]);
      } else if (role == kLoading) {
        request(n + kAhead);
      } else if (n > 0) {
        Chunk<In>& chunk = memory.chunks[(n - 1) % kStages];
        const Floats<kPiece> out = epilogue(
            load<kPiece>(&memory.reads[(n - 1) % 2][token][column]), chunk.couplings[token].bonus,
            load<kPiece>(chunk.factors[kValueFactor].at(token, column)),
            load<kPiece>(&chunk.gate[token][column]));
        const int row = run.first + (n - 1) * kChunk + token;
        if (row < run.end) store(at<__half>(args.out, row, channel), out);
      }
    }
    if (role == kScanning) state.write(args.state, run.slot);
    __syncthreads();
  }
}

}  // namespace

void wkv7_chunks(Queue queue, StepView step, int rows, int runs, const Wkv7Args& args) {
  const int heads = args.out.width / kHead;
  prepare_chunks(queue, step, rows, args);
  // Enough blocks to fill a GPU if there are many runs, and few enough to cost nothing if not.
  const bool half = args.key.half;
  launch(queue, half ? scan_kernel<__half> : scan_kernel<float>,
         {.grid = dim3(heads, std::clamp(256 / heads, 1, runs)),
          .threads = 3 * kTeam,
          .shared = half ? int{sizeof(ScanMemory<__half>)} : int{sizeof(ScanMemory<float>)},
          .cached = true},
         step, args);
}

}  // namespace godwit::cuda
