#include activation

fn run(group: vec3u) {
  let row = group.y;
  let quad = column_of(group);
  if row >= step.counts[p.row_set] || quad * 4 >= p.width { return; }
  let x = a(row, quad);
  let y = b(row, quad);
  let z = c(row, quad);
  let value = select(x * y + z, x + (y - x) * z, p.mixes != 0);
  set_result(row, quad, trim(activate(p.activation, value), quad, p.width));
}
