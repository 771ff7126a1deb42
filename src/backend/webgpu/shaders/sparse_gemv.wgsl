// GEMV for a few rows of mostly zeros, with a matrix that has a row per input. A workgroup lists
// the inputs of its slice that are non-zero in any of its ROWS rows, and reads only their weights,
// a chunk of outputs per thread. split_k_sum.wgsl adds up the slices.

#include matrix

const SLICE = SHARE * THREADS;

var<workgroup> firing: array<atomic<u32>, SLICE / 32>;
// In order. The entries after the last are zero, and fill up its batch.
var<workgroup> listed: array<u32, SLICE>;
var<workgroup> values: array<array<f32, ROWS>, SLICE>;

// Returns how many there are.
fn list_inputs(first_row: u32, first_input: u32) -> u32 {
  if t.index < SLICE / 32 { atomicStore(&firing[t.index], 0u); }
  workgroupBarrier();
  var own: array<array<f32, ROWS>, SHARE>;
#unroll n SHARE
  let unit = $n * THREADS + t.index;
  var bits = 0u;
#unroll r ROWS
  let inside = first_input + unit < p.matrix.rows && first_row + $r < step.counts[p.row_set];
  let value = source(first_row + $r, min(first_input + unit, p.matrix.rows - 1));
  own[$n][$r] = select(0.0, value, inside);
  bits |= bitcast<u32>(own[$n][$r]) << 1;
#end
  if bits != 0 { atomicOr(&firing[unit / 32], 1u << (unit % 32)); }
#end
  workgroupBarrier();

  var count = 0u;
#unroll n SHARE
  let words = vec2u(atomicLoad(&firing[2 * $n]), atomicLoad(&firing[2 * $n + 1]));
  let bit = 1u << (t.index % 32);
  let upper = t.index >= 32;
  if (select(words.x, words.y, upper) & bit) != 0 {
    let before = countOneBits(words & select(vec2u(bit - 1, 0), vec2u(~0u, bit - 1), upper));
    listed[count + before.x + before.y] = $n * THREADS + t.index;
    values[count + before.x + before.y] = own[$n];
  }
  count += countOneBits(words.x) + countOneBits(words.y);
#end
  if t.index < BATCH && count + t.index < SLICE {
    listed[count + t.index] = 0u;
    values[count + t.index] = array<f32, ROWS>();
  }
  workgroupBarrier();
  return count;
}

fn run(group: vec3u) {
  let first_row = group.x * ROWS;
  if first_row >= step.counts[p.row_set] { return; }
  let first_input = group.z * SLICE;
  let chunk = group.y * THREADS + t.index;
  load_code_book();
  let count = list_inputs(first_row, first_input);
  if chunk >= p.matrix.chunks { return; }

  var sums: array<vec4f, 2 * ROWS>;
  for (var first = 0u; first < count; first += BATCH) {
    var chunks: array<Chunk, BATCH>;
#unroll n BATCH
    chunks[$n] = fetch(p.matrix, first_input + listed[first + $n], chunk);
#end
#unroll n BATCH
    let low = dequantise(chunks[$n], 0);
    let high = dequantise(chunks[$n], 1);
#unroll r ROWS
    let x = vec4f(values[first + $n][$r]);
    sums[2 * $r] = fma(low, x, sums[2 * $r]);
    sums[2 * $r + 1] = fma(high, x, sums[2 * $r + 1]);
#end
#end
  }
#unroll r ROWS
  let row = (first_row + $r) * p.slices + group.z;
  set_partial(row, 2 * chunk, sums[2 * $r]);
  set_partial(row, 2 * chunk + 1, sums[2 * $r + 1]);
#end
}
