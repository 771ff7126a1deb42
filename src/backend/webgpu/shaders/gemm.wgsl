// GEMM, which is compute-bound. A workgroup of 16 × 16 threads takes a square of TILE rows and
// outputs, 16 inputs at a time; a thread accumulates LINES rows of QUADS quads.

#include matrix
#include matmul

const TILE = 16 * LINES;

#if F16
alias Stored = vec4<f16>;
#else
alias Stored = vec4f;
#end

// A plane holds four inputs. The last index is the only one that varies between threads, so it is
// the only one whose bounds are checked at run time. The gap spreads the planes over the banks.
struct InputPlane {
  at: array<array<vec4f, 16>, LINES>,
  gap: array<vec4f, 2>,
}

// A quad is four outputs of one input if BY_INPUT, and otherwise four inputs of one output.
struct WeightPlane {
  at: array<array<Stored, 16>, LINES>,
  gap: array<Stored, 2>,
}

var<workgroup> input_tile: array<InputPlane, 4>;
var<workgroup> weight_tile: array<WeightPlane, 4>;

struct Fetched {
  inputs: array<vec4f, QUADS>,
  chunk: Chunk,
}

// Reads past an edge are clamped. They are multiplied by zeros, or their results are not stored.
fn fetch_slice(matmul: MatMul, index: u32, corner: vec2u, slice: u32) -> Fetched {
  let m = matmul.matrix;
  var fetched: Fetched;
#repeat n QUADS
  let row = min(corner.x + index / 4 + 64 * $n, step.counts[p.row_set] - 1);
  fetched.inputs[$n] = source(0, matmul.source + row * matmul.source_stride + slice * 4 + index % 4);
#end
  let own = index % (2 * TILE);
#if BY_INPUT
  let at = vec2u(slice * 16 + own / (TILE / 8), corner.y / 8 + own % (TILE / 8));
#else
  let at = vec2u(corner.y + own / 2 % (TILE / 4) * 4 + own / 2 / (TILE / 4), slice * 2 + own % 2);
#end
  fetched.chunk = fetch(m, min(at.x, m.rows - 1), min(at.y, m.chunks - 1));
  return fetched;
}

fn stage_slice(fetched: Fetched, index: u32) {
#repeat n QUADS
  input_tile[index % 4].at[index / 64 + 4 * $n][index / 4 % 16] = fetched.inputs[$n];
#end
  if index >= 2 * TILE { return; }
#repeat half 2
#if BY_INPUT
  let plane = index / (TILE / 2);
  let place = index % (TILE / 2) * 2 + $half;
#else
  let plane = index % 2 * 2 + $half;
  let place = index / 2;
#end
  weight_tile[plane].at[place / 16][place % 16] = Stored(dequantise(fetched.chunk, $half));
#end
}

fn run(group: vec3u) {
  let matmul = matmul_of(group.y);
  let corner = vec2u(group.x, group.y - matmul.first_group) * TILE;
  if corner.x >= step.counts[p.row_set] { return; }
  // Adjacent threads read the same weights, and threads two apart the same inputs.
  let down = t.index % 2 + t.index / 32 * 2;
  let across = t.index / 2 % 16;
  let slices = matmul.source_stride / 4;
  load_code_book();

  var sums: array<vec4f, LINES * QUADS>;
  stage_slice(fetch_slice(matmul, t.index, corner, 0), t.index);
  for (var slice = 0u; slice < slices; slice++) {
    workgroupBarrier();
    let next = fetch_slice(matmul, t.index, corner, min(slice + 1, slices - 1));
#unroll plane 4
    var w: array<mat4x4f, QUADS>;
#repeat q QUADS
    let block = mat4x4f(vec4f(weight_tile[$plane].at[$q][across]),
                        vec4f(weight_tile[$plane].at[$q + QUADS][across]),
                        vec4f(weight_tile[$plane].at[$q + 2 * QUADS][across]),
                        vec4f(weight_tile[$plane].at[$q + 3 * QUADS][across]));
#if BY_INPUT
    w[$q] = block;
#else
    w[$q] = transpose(block);
#end
#end
#repeat line LINES
    let x = input_tile[$plane].at[$line][down];
#repeat q QUADS
    sums[$line * QUADS + $q] = multiply_add(w[$q], x, sums[$line * QUADS + $q]);
#end
#end
#end
    workgroupBarrier();
    stage_slice(next, t.index);
  }

  // Dynamic indexing is applied to a copy, so that `sums` stays in registers.
  var totals = sums;
  for (var n = 0u; n < LINES * QUADS; n++) {
    finish(matmul, corner.x + n / QUADS * 16 + down, corner.y / 4 + n % QUADS * 16 + across,
           totals[n]);
  }
}
