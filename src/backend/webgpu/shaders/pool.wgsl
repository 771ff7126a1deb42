// Sums rows of a step's result. `pools` has the first row and the row count of each.

fn run(group: vec3u) {
  let column = column_of(group);
  if column >= p.width { return; }
  let pool = pools[group.y];
  var total = 0.0;
  for (var row = pool.x; row < pool.x + pool.y; row++) { total += source(row, column); }
  set_sums(0, group.y * p.width + column, total);
}
