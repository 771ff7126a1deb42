fn run(group: vec3u) {
  let row = group.y;
  let quad = column_of(group);
  if row >= step.counts[OUTPUTS] || quad * 4 >= p.width { return; }
  set_result(row, quad, source(step.entries[row].output_source, quad));
}
