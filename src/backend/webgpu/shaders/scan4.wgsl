// A thread walks four channels of one run.

#include activation

fn run(group: vec3u) {
  let quad = column_of(group);
  if group.y >= step.counts[RUNS] || quad * 4 >= p.width { return; }
  let first = step.entries[group.y].run_start;
  let entry = step.entries[first];
  var above = numerator(entry.slot, quad);
  var below = denominator(entry.slot, quad);
  var power = exponent(entry.slot, quad);
  for (var row = first; row < first + entry.length; row++) {
    let k = key(row, quad);
    let v = value(row, quad);

    let boosted = bonus(0, quad) + k;
    var peak = max(power, boosted);
    var past = exact_exp(power - peak);
    var present = exact_exp(boosted - peak);
    let average = (past * above + present * v) / (past * below + present);
    set_result(row, quad, trim(average, quad, p.width));

    let aged = power + log_decay(0, quad);
    power = max(aged, k);
    past = exact_exp(aged - power);
    present = exact_exp(k - power);
    above = past * above + present * v;
    below = past * below + present;
  }
  set_numerator(entry.slot, quad, above);
  set_denominator(entry.slot, quad, below);
  set_exponent(entry.slot, quad, power);
}
