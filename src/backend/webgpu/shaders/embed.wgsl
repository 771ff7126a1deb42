// Looks up the tokens that lie in one piece of the table.

#include matrix

const SAMPLED = -1;
const EMBEDDED = -2;

fn run(group: vec3u) {
  load_code_book();
  let row = group.y;
  let chunk = column_of(group);
  if row >= step.counts[TOKENS] || chunk >= p.matrix.chunks { return; }
  var token = step.entries[row].token;
  if token == EMBEDDED { return; }
  if token == SAMPLED { token = max(bitcast<i32>(sampled(step.entries[row].slot, 0)), 0); }
  let index = u32(token) - p.first_token;
  if index >= p.matrix.rows { return; }
  let fetched = fetch(p.matrix, index, chunk);
#repeat half 2
  set_result(row, 2 * chunk + $half, trim(dequantise(fetched, $half), 2 * chunk + $half, p.width));
#end
}
