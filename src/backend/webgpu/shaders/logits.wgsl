// What the kernels of a Readout share. A workgroup carries out one command on one row.

#include sum

// As Command in readout.cpp.
struct Command {
  supplied: u32,
  start: u32,
  result: u32,
  slot: u32,
  greedy: u32,
  typical: u32,
  temperature_last: u32,
  top_k: u32,
  top_p: f32,
  scale: f32,
  final_scale: f32,
  log_min_p: f32,
  most_nats: f32,
  number: f32,
  adjustments: u32,
  adjustment_count: u32,
  mask: u32,
  scratch: u32,
  token: i32,
  token_result: i32,
  alternatives: u32,
}

struct Commands {
  first_query: u32,
  first_score: u32,
  list: array<Command>,
}

// Drivers may assume that floats are finite, so infinities and NaN are detected by their bits.
const INFINITY = 0x7F800000u;
const SIGN = 0x80000000u;
const NOT_A_NUMBER = 0x7FC00000u;
const LARGEST = 3.4e38;

// Must not decide control flow around barriers: browsers treat private variables as non-uniform.
var<private> command: Command;
var<workgroup> extreme: atomic<u32>;
var<workgroup> announced: u32;

fn begin(index: u32) -> Command {
  if t.index == 0 { atomicStore(&extreme, 0u); }
  workgroupBarrier();
  command = commands.list[index];
  return commands.list[index];
}

fn given_bits(i: u32) -> u32 {
  if command.supplied != 0 { return words[command.start + i]; }
  return logits[command.start + i];
}

// An integer that orders as the float does, with NaN above all and -0 equal to 0.
fn order_of(bits: u32) -> u32 {
  let magnitude = min(bits & ~SIGN, NOT_A_NUMBER);
  return select(SIGN + magnitude, SIGN - magnitude, bits >= SIGN && magnitude <= INFINITY);
}

fn value_of(order: u32) -> f32 {
  return bitcast<f32>(select(order - SIGN, SIGN | (SIGN - order), order < SIGN));
}

fn is_finite(order: u32) -> bool { return order > SIGN - INFINITY && order < SIGN + INFINITY; }

fn highest(value: u32) -> u32 {
  atomicMax(&extreme, value);
  workgroupBarrier();
  if t.index == 0 { announced = atomicExchange(&extreme, 0u); }
  return workgroupUniformLoad(&announced);
}

struct Ranked {
  order: u32,
  token: u32,
}

// The first token that comes after `bound`, with the likeliest and then the lowest id first.
fn next_after(bound: Ranked) -> Ranked {
  var own = Ranked(0, 0);
  for (var i = t.index; i < p.vocabulary; i += THREADS) {
    let order = order_of(bits_of(i));
    let later = order < bound.order || (order == bound.order && i > bound.token);
    if later && order > own.order { own = Ranked(order, i); }
  }
  let order = highest(own.order);
  return Ranked(order, ~highest(select(0, ~own.token, own.order == order)));
}

fn likeliest() -> Ranked { return next_after(Ranked(~0u, 0)); }

fn logit(i: u32) -> f32 { return bitcast<f32>(bits_of(i)); }

fn weigh(value: f32, peak: f32, scale: f32) -> f32 {
  let banned = bitcast<u32>(value) == (SIGN | INFINITY);
  return select(exp(clamp((value - peak) * scale, -200, 0)), 0.0, banned);
}

fn total_weight(peak: f32) -> f32 {
  var own = 0.0;
  for (var i = t.index; i < p.vocabulary; i += THREADS) { own += weigh(logit(i), peak, 1); }
  return sum(vec2f(own)).x;
}
