// Finishes a sparse product: adds up the slices of eight quads of a row.

#include product

var<workgroup> parts: array<vec4f, THREADS>;

fn run(group: vec3u) {
  const LANES = THREADS / 8;
  let row = group.y;
  if row >= step.counts[p.row_set] { return; }
  let product = p.products[0];
  let quad = group.x * 8 + t.index % 8;
  var total = vec4f();
  if quad * 4 < product.outputs {
    for (var n = t.index / 8; n < p.slices; n += LANES) {
      total += partial(row * p.slices + n, quad);
    }
  }
  parts[t.index] = total;
  workgroupBarrier();
  if t.index >= 8 { return; }
  for (var n = 1u; n < LANES; n++) { total += parts[n * 8 + t.index]; }
  finish(product, row, quad, total);
}
