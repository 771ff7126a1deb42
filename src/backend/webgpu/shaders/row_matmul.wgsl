fn run(group: vec3u) {
  let row = group.y;
  let column = column_of(group);
  if row >= step.counts[p.row_set] || column >= p.width { return; }
  var total = 0.0;
  for (var i = 0u; i < p.width; i++) {
    total += source(row, i) * matrices(row, i * p.width + column);
  }
  set_result(row, column, total);
}
