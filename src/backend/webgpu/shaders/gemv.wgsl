// GEMV for a few rows, which is memory-bound. A workgroup takes QUADS quads of outputs in ROWS
// rows, and its threads split the inputs.

#include matrix
#include matmul

#if SUBGROUPS
const PARTS = THREADS / 4;  // No subgroup is smaller.
#else
const PARTS = THREADS;
#end
var<workgroup> parts: array<array<vec4f, QUADS * ROWS>, PARTS>;
var<private> sums: array<vec4f, QUADS * ROWS>;

#declare b BUFFERS
fn multiply$b(matmul: MatMul, block: u32, first_row: u32) {
  let m = matmul.matrix;
  let x_start = matmul.source + first_row * matmul.source_stride;
  for (var chunk = t.index; chunk < m.chunks; chunk += THREADS) {
    var chunks: array<Chunk, OUTPUTS_AT_ONCE>;
#repeat o OUTPUTS_AT_ONCE
    chunks[$o] = fetch$b(m, min(block * OUTPUTS_AT_ONCE + $o, m.rows - 1), chunk);
#end
#unroll half 2
    var w: array<mat4x4f, QUADS>;
#repeat q QUADS
    w[$q] = transpose(mat4x4f(
        dequantise(chunks[4 * $q], $half), dequantise(chunks[4 * $q + 1], $half),
        dequantise(chunks[4 * $q + 2], $half), dequantise(chunks[4 * $q + 3], $half)));
#end
#repeat r ROWS
    let x = source(0, x_start + $r * matmul.source_stride + 2 * chunk + $half);
#repeat q QUADS
    sums[QUADS * $r + $q] = multiply_add(w[$q], x, sums[QUADS * $r + $q]);
#end
#end
#end
  }
}
#end

fn run(group: vec3u) {
  let first_row = group.x * ROWS;
  if first_row >= step.counts[p.row_set] { return; }
  let matmul = matmul_of(group.y);
  let block = group.y - matmul.first_group;
  load_code_book();
#repeat b BUFFERS
  if matmul.buffer == $b { multiply$b(matmul, block, first_row); }
#end

#repeat r ROWS
#repeat q QUADS
#if SUBGROUPS
  let part = subgroupAdd(sums[QUADS * $r + $q]);
  if t.lane == 0 { parts[t.subgroup][QUADS * $r + $q] = part; }
#else
  parts[t.index][QUADS * $r + $q] = sums[QUADS * $r + $q];
#end
#end
#end
  workgroupBarrier();
  if t.index >= QUADS * ROWS { return; }
#if SUBGROUPS
  let count = t.subgroups;
#else
  let count = THREADS;
#end
  var total = vec4f();
  for (var n = 0u; n < count; n++) { total += parts[n][t.index]; }
  finish(matmul, first_row + t.index / QUADS, QUADS * block + t.index % QUADS, total);
}
