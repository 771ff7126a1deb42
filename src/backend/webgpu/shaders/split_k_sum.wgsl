// The split-K epilogue of sparse_gemv.wgsl: sums the slices of eight quads of a row.

#include matmul

var<workgroup> parts: array<vec4f, THREADS>;

fn run(group: vec3u) {
  const LANES = THREADS / 8;
  let row = group.y;
  if row >= step.counts[p.row_set] { return; }
  let matmul = p.matmuls[0];
  let quad = group.x * 8 + t.index % 8;
  var total = vec4f();
  if quad * 4 < matmul.outputs {
    for (var n = t.index / 8; n < p.slices; n += LANES) {
      total += partial(row * p.slices + n, quad);
    }
  }
  parts[t.index] = total;
  workgroupBarrier();
  if t.index >= 8 { return; }
  for (var n = 1u; n < LANES; n++) { total += parts[n * 8 + t.index]; }
  finish(matmul, row, quad, total);
}
