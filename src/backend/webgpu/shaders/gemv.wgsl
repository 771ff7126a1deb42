// GEMV for a few rows, which is memory-bound. A workgroup takes QUADS quads of outputs in ROWS
// rows, and its threads split the inputs.

#include matmul
#include tiles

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
    var tiles: array<Tile$b, QUADS>;
#repeat q QUADS
    tiles[$q] = fetch_tile$b(m, block * QUADS + $q, chunk);
#end
    // A chunk's levels are summed before they are scaled.
    var terms = array<vec4f, QUADS * ROWS>();
    var inputs = array<f32, ROWS>();
#unroll half 2
    var w: array<mat4x4f, QUADS>;
#repeat q QUADS
    w[$q] = transpose(unscaled$b(tiles[$q], chunk, $half));
#end
#repeat r ROWS
    let x = source(0, x_start + $r * matmul.source_stride + 2 * chunk + $half);
    inputs[$r] += x.x + x.y + x.z + x.w;
#repeat q QUADS
#if BITS$b
    terms[QUADS * $r + $q] = multiply_add(w[$q], x, terms[QUADS * $r + $q]);
#else
    sums[QUADS * $r + $q] = multiply_add(w[$q], x, sums[QUADS * $r + $q]);
#end
#end
#end
#end
#if BITS$b
#repeat q QUADS
    let tile = tiles[$q];
    let scales = coefficients$b(tile.scales, tile.factors, m.scales, chunk);
    let offsets = coefficients$b(tile.offsets, tile.offset_factors, m.offsets, chunk);
#repeat r ROWS
    sums[QUADS * $r + $q] = fma(terms[QUADS * $r + $q], scales, sums[QUADS * $r + $q]);
#if OFFSETS$b
    sums[QUADS * $r + $q] = fma(vec4f(inputs[$r]), offsets, sums[QUADS * $r + $q]);
#end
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
