#include <algorithm>

#include <cuda_pipeline.h>

#include "backend/cuda/kernels/chunks_state.cuh"

// The scan over prepared chunks. It is serial, so with fewer heads than SMs, long runs are cut into
// segments and scanned in two passes. The first scans each run's first segment, and reduces its
// middle segments to SegmentMaps. The second chains those maps to get the state at the start of
// each later segment, and scans that.
//
// blockIdx.x is the head. Blocks along y divide the runs' first segments among them. The prefill
// rows are also divided into windows as long as a segment, and block y takes the later segment that
// starts in window y, of which there is at most one.

namespace godwit::cuda {
namespace {

struct ScanArgs {
  ChunkScratch scratch;
  Rows gate, out;
  NormVectors norm;
  StatePart state;
  int windows = 1;
};

/// Warps are specialised. While one team scans a chunk, a second runs the previous chunk's
/// epilogue, and a third loads later chunks.
enum Role { kScanning, kFinishing, kLoading, kRoles };

constexpr int kStages = 6;

template <class In>
struct ScanMemory {
  union {
    Chunk<In> chunks[kStages];
    StagedHead head;
  };
  Reads reads[2];
};

struct Segment {
  int first = 0;
  int end = 0;
  int slot = 0;
  int earlier = 0;  ///< The segments of its run before it.
  bool last = false;

  [[nodiscard]] __device__ int chunks() const { return (end - first + kChunk - 1) / kChunk; }
};

class Segments {
 public:
  __device__ Segments(const StepView& step, const ScanArgs& args)
      : step_(step), counts_(*step.counts), maps_(args.scratch.maps) {
    const int rows = counts_.rows - counts_.decode_rows;
    length_ = max((rows + args.windows * kChunk - 1) / (args.windows * kChunk), 1) * kChunk;
  }

  [[nodiscard]] __device__ int runs() const { return counts_.runs - counts_.decode_rows; }

  [[nodiscard]] __device__ Segment first_of(int run) const {
    const int row = step_.runs[counts_.decode_rows + run];
    return cut(row, step_.rows[row], 0);
  }

  /// This block's later segment. If it has none, `earlier` is 0.
  [[nodiscard]] __device__ Segment later() const {
    const int row = counts_.decode_rows + blockIdx.y * length_;
    if (row >= counts_.rows) return {};
    const StepRow token = step_.rows[row];
    const int earlier = (token.position + length_ - 1) / length_;
    return earlier * length_ < token.length ? cut(row - token.position, token, earlier) : Segment{};
  }

  /// The map of the segment that is `back` before this one. A first segment's has only an offset.
  [[nodiscard]] __device__ SegmentMap& map_of(const Segment& segment, int back = 0) const {
    const int window = (segment.first - counts_.decode_rows) / length_ - back;
    return static_cast<SegmentMap*>(maps_)[window * gridDim.x + blockIdx.x];
  }

 private:
  [[nodiscard]] __device__ Segment cut(int run_start, const StepRow& token, int earlier) const {
    const int end = min((earlier + 1) * length_, token.length);
    return {run_start + earlier * length_, run_start + end, token.slot, earlier,
            end == token.length};
  }

  StepView step_;
  StepCounts counts_;
  void* maps_;
  int length_;
};

template <class In>
class Scanner {
 public:
  __device__ Scanner(const ScanArgs& args, const Segments& segments)
      : args_(args), segments_(segments) {}

  __device__ void read_state(const Segment& segment) {
    memory_.head.read(args_.state, segment.slot);
    if (role_ == kScanning) state_.read(memory_.head);
    __syncthreads();
  }

  /// Gets the state at the start of a later segment.
  __device__ void chain(const Segment& segment) {
    const auto map = [&](int n) -> const SegmentMap& {
      return segments_.map_of(segment, segment.earlier - n);
    };
    const int steps = segment.earlier - 1;
    StateRows offset;
    if (role_ == kScanning) {
      state_.read_offset(map(0));
      offset.read_offset(map(min(1, steps)));
    }
    run(
        steps, [&](int n) { start_loading(map(n + 1), stage(n)); },
        [&](int n) {
          if (role_ != kScanning || n == steps) return;
          const StateRows own = offset;
          offset.read_offset(map(min(n + 2, steps)));
          state_.apply(stage(n), own);
        });
  }

  /// Writes the outputs of a segment, and the state after it where that is needed.
  __device__ void scan(const Segment& segment) {
    const auto [token, column] = Place();
    const int channel = blockIdx.x * kHead + column;
    const auto epilogue = make_epilogue(channel);
    run(
        segment.chunks(), [&](int n) { start_loading<true>(segment, n); },
        [&, token = token, column = column](int n) {
          if (role_ == kScanning) {
            if (n < segment.chunks()) state_.advance<true>(stage(n), memory_.reads[n % 2]);
            return;
          }
          if (n == 0) return;
          const auto y = load<kPiece>(&memory_.reads[(n - 1) % 2][token][column]);
          const int row = segment.first + (n - 1) * kChunk + token;
          if constexpr (kIsRwkv7<In>) {
            Chunk<In>& chunk = stage(n - 1);
            const auto out = epilogue(y, chunk.couplings[token].bonus,
                                      load<kPiece>(chunk.factors[kValueFactor].at(token, column)),
                                      load<kPiece>(&chunk.gate[token][column]));
            if (row < segment.end) store(at<__half>(args_.out, row, channel), out);
          } else if (row < segment.end) {
            store(at<float>(args_.out, row, channel), y);
          }
        });
    if (segment.last) {
      if (role_ == kScanning) state_.write(memory_.head);
      memory_.head.write(args_.state, segment.slot);
      __syncthreads();
    } else if (segment.earlier == 0 && role_ == kScanning) {
      state_.write_offset(segments_.map_of(segment));
    }
  }

  /// Writes a segment's map. One team advances zeros, and the other the identity without values.
  __device__ void reduce(const Segment& segment) {
    state_.set_diagonal(role_ == kScanning ? 0 : 1);
    run(
        segment.chunks(), [&](int n) { start_loading<false>(segment, n); },
        [&](int n) {
          if (n < segment.chunks())
            state_.advance<false>(stage(n), memory_.reads[0], role_ == kScanning);
        });
    if (role_ == kScanning) state_.write_offset(segments_.map_of(segment));
    if (role_ == kFinishing) state_.write_transition(segments_.map_of(segment));
  }

 private:
  __device__ Chunk<In>& stage(int n) { return memory_.chunks[n % kStages]; }

  [[nodiscard]] __device__ auto make_epilogue(int channel) const {
    if constexpr (kIsRwkv7<In>) {
      return WkvEpilogue<kPiece>(args_.norm, channel);
    } else {
      return NoGate{};
    }
  }

  /// The loading team calls load(n) for each n < steps. The others call work(n) for each n ≤ steps,
  /// when the stages n and n - 1 are ready.
  template <class Load, class Work>
  __device__ void run(int steps, const Load& load, const Work& work) const {
    constexpr int kAhead = kStages - 2;
    const auto request = [&](int n) {
      if (n < steps) load(n);
      __pipeline_commit();
    };
#pragma unroll 1
    for (int n = 0; role_ == kLoading && n < kAhead; ++n) request(n);
#pragma unroll 1
    for (int n = 0; n <= steps; ++n) {
      if (role_ == kLoading) __pipeline_wait_prior(kAhead - 1);
      __syncthreads();
      role_ == kLoading ? request(n + kAhead) : work(n);
    }
    __syncthreads();
  }

  template <bool kReads>
  __device__ void start_loading(const Segment& segment, int n) {
    Chunk<In>& chunk = stage(n);
    const auto [token, column] = Place();
    const int first_row = segment.first + n * kChunk;
    const int row = min(first_row + token, segment.end - 1);
    const int bytes = first_row + token < segment.end ? 16 : 0;
    const PreparedToken& prepared = PreparedToken::of(args_.scratch, row);
#pragma unroll
    for (int f = kReads ? 0 : kReadFactor + 1; f < (kIsRwkv7<In> ? kFactors : kRemovalFactor); ++f)
      copy_async(chunk.factors[f].at(token, column), prepared.factors[f] + column, bytes);
    if constexpr (kReads && kIsRwkv7<In>) {
#pragma unroll
      for (int i = 0; i < kPiece; i += 16 / sizeof(In)) {
        copy_async(&chunk.gate[token][column + i],
                   at<In>(args_.gate, row, blockIdx.x * kHead + column + i), bytes);
      }
    }
    if (kReads && column * sizeof(__half) < sizeof(Couplings)) {
      copy_async(reinterpret_cast<__half*>(&chunk.couplings[token]) + column,
                 reinterpret_cast<const __half*>(&prepared.couplings) + column, bytes);
    }
    start_loading(at<float>(args_.scratch.decays, first_row, blockIdx.x * kHead), chunk);
  }

  __device__ static void start_loading(const SegmentMap& map, Chunk<In>& chunk) {
    const auto [line, column] = Place();
    for (int n = 0; kIsRwkv7<In> && n < HalfTile::kBlocks; ++n)
      copy_async(&chunk.factors[n].values[line][column], &map.transition[n].values[line][column],
                 16);
    start_loading(map.diagonal, chunk);
  }

  __device__ static void start_loading(const float* decays, Chunk<In>& chunk) {
    if (const int key = threadIdx.x % kTeam * 4; key < kHead)
      copy_async(chunk.decays + key, decays + key, 16);
  }

  const ScanArgs& args_;
  const Segments& segments_;
  ScanMemory<In>& memory_ = dynamic_shared<ScanMemory<In>, sizeof(ScanMemory<In>)>();
  const int role_ = threadIdx.x / kTeam;
  StateRows state_;
};

template <class In>
__global__ void __launch_bounds__(kRoles* kTeam, 1)
    first_pass_kernel(StepView step, const __grid_constant__ ScanArgs args) {
  // Older GPUs lack the instructions and the shared memory.
  if (kArchitecture < 80) return __trap();
  pdl_launch_dependents();
  const Segments segments(step, args);
  for (int run = blockIdx.y; run < segments.runs(); run += gridDim.y) {
    const Segment segment = segments.first_of(run);
    Scanner<In> scanner(args, segments);
    scanner.read_state(segment);
    pdl_wait();
    scanner.scan(segment);
  }
  const Segment middle = segments.later();
  pdl_wait();
  if (middle.earlier > 0 && !middle.last) Scanner<In>(args, segments).reduce(middle);
}

template <class In>
__global__ void __launch_bounds__(kRoles* kTeam, 1)
    second_pass_kernel(StepView step, const __grid_constant__ ScanArgs args) {
  if (kArchitecture < 80) return __trap();
  pdl_launch_dependents();
  const Segments segments(step, args);
  const Segment segment = segments.later();
  pdl_wait();
  if (segment.earlier == 0) return;
  Scanner<In> scanner(args, segments);
  scanner.chain(segment);
  scanner.scan(segment);
}

/// A single run leaves the first pass's last window idle, and the second pass's first.
int count_windows(const PrefillSize& size, int heads) {
  constexpr int kLeastSegment = 96;
  const int fitting = static_cast<int>(kWorkspaceBytes / sizeof(SegmentMap)) / heads;
  const int windows =
      std::min({size.sm_count / heads + 1, size.prefill_rows / kLeastSegment, fitting});
  // The two passes take a little longer than two segments, so three would gain nothing.
  return windows >= 4 ? windows : 1;
}

template <class In>
void scan_chunks(Queue queue, StepView step, const PrefillSize& size, ScanArgs args) {
  const int heads = args.out.width / kHead;
  args.windows = count_windows(size, heads);
  // Enough blocks to fill a GPU if there are many runs, and few enough to cost nothing if not.
  const int for_runs = std::clamp(2 * size.sm_count / heads, 1, size.runs);
  LaunchShape shape{.grid = dim3(heads, std::max(for_runs, args.windows)),
                    .threads = kRoles * kTeam,
                    .shared = sizeof(ScanMemory<In>),
                    .cached = true};
  launch(queue, first_pass_kernel<In>, shape, step, args);
  shape.grid.y = args.windows;
  if (args.windows > 1) launch(queue, second_pass_kernel<In>, shape, step, args);
}

}  // namespace

void wkv7_chunks(Queue queue, StepView step, const PrefillSize& size, const Wkv7Args& args,
                 const ChunkScratch& scratch) {
  prepare_chunks(queue, step, size.token_rows, args, scratch);
  (args.key.half ? scan_chunks<__half>
                 : scan_chunks<float>)(queue, step, size,
                                       {scratch, args.gate, args.out, args.norm, args.state});
}

void scan6_chunks(Queue queue, StepView step, const PrefillSize& size, const Scan6Args& args,
                  const ChunkScratch& scratch) {
  prepare_chunks(queue, step, size.token_rows, args, scratch);
  scan_chunks<NoGate>(queue, step, size,
                      {.scratch = scratch, .out = args.out, .state = args.state});
}

}  // namespace godwit::cuda
