// Samples a token as Sampler specifies, without sorting. Each filter becomes the rank of the last
// token kept, found by radix select. The histograms hold fixed-point weights, so the result does
// not depend on the order of the atomics.

#include logits

const BINS = 1024u;
const UNIT = 0x1p31;  // The fixed-point weight of all tokens together.

// What a search orders the kept tokens by, and what it adds up.
const RANK_COUNT = 0u;
const RANK_WEIGHT = 1u;
const ID_WEIGHT = 2u;

var<workgroup> amounts: array<atomic<u32>, BINS>;
var<workgroup> members: array<atomic<u32>, BINS>;
var<workgroup> stripes: array<u32, 32>;

struct Crossing {
  bin: u32,     // BINS if the amounts fall short.
  needed: u32,  // From this bin.
  members: u32,
}
var<workgroup> crossing: Crossing;

var<private> changed: bool;
// A token's rank is the bits of its distance from `centre`, and then its id.
var<private> centre: f32;
var<private> last: vec2u = vec2u(0xFFFFFFFFu);
var<private> least: f32 = -LARGEST;
var<private> peak: f32;
var<private> scale: f32;

fn bits_of(i: u32) -> u32 {
  if changed { return scratch(0, command.scratch + i); }
  return given_bits(i);
}

fn adjust() {
  changed = true;
  for (var i = t.index; i < p.vocabulary; i += THREADS) {
    set_scratch(0, command.scratch + i, select(SIGN | INFINITY, given_bits(i), is_allowed(i)));
  }
  storageBarrier();
  for (var n = t.index; n < command.adjustment_count; n += THREADS) {
    let token = words[command.adjustments + 3 * n];
    let amount = bitcast<f32>(words[command.adjustments + 3 * n + 1]);
    let repetition = bitcast<f32>(words[command.adjustments + 3 * n + 2]);
    if is_allowed(token) {
      let logit = bitcast<f32>(given_bits(token));
      let penalised = select(logit * repetition, logit / repetition, logit > 0);
      set_scratch(0, command.scratch + token, bitcast<u32>(penalised + amount));
    }
  }
  storageBarrier();
}

fn is_allowed(token: u32) -> bool {
  return command.mask == 0 || ((words[command.mask + token / 32] >> (token % 32)) & 1) != 0;
}

fn rank_of(value: f32, token: u32) -> vec2u {
  return vec2u(bitcast<u32>(centre - value) & ~SIGN, token);
}

fn is_within(rank: vec2u, bound: vec2u) -> bool {
  return rank.x < bound.x || (rank.x == bound.x && rank.y <= bound.y);
}

fn is_kept(value: f32, token: u32) -> bool {
  return is_within(rank_of(value, token), last) && value >= least;
}

fn cut(rank: vec2u) { last = select(last, rank, is_within(rank, last)); }

// The weight of the kept tokens, and their logits' weighted distance below the peak.
fn measure() -> vec2f {
  var own = vec2f();
  for (var i = t.index; i < p.vocabulary; i += THREADS) {
    let value = logit(i);
    if is_kept(value, i) { own += weigh(value, peak, scale) * vec2f(1, min(peak - value, LARGEST)); }
  }
  return sum(own);
}

struct Goal {
  share: f32,   // Of what the kept tokens add up to; rounded up, or if `beyond`, exceeded.
  amount: u32,  // Instead, unless it is 0.
  beyond: bool,
}

// Finds the bin in which the running sum reaches the goal.
fn find_crossing(goal: Goal) -> Crossing {
  workgroupBarrier();
  if t.index < 32 {
    var stripe = 0u;
    for (var n = 0u; n < 32; n++) { stripe += atomicLoad(&amounts[t.index * 32 + (n + t.index) % 32]); }
    stripes[t.index] = stripe;
  }
  workgroupBarrier();
  if t.index == 0 {
    var total = 0u;
    for (var n = 0u; n < 32; n++) { total += stripes[n]; }
    let part = goal.share * f32(total);
    var needed = clamp(select(u32(ceil(part)), u32(part) + 1, goal.beyond), 1, max(total, 1));
    if goal.amount != 0 { needed = goal.amount; }
    var bin = BINS;
    if needed <= total {
      for (bin = 0u; stripes[bin / 32] < needed; bin += 32) { needed -= stripes[bin / 32]; }
      for (; atomicLoad(&amounts[bin]) < needed; bin++) { needed -= atomicLoad(&amounts[bin]); }
    }
    crossing = Crossing(bin, needed, atomicLoad(&members[bin % BINS]));
  }
  return workgroupUniformLoad(&crossing);
}

fn clear_histogram() {
  for (var n = t.index; n < BINS; n += THREADS) {
    atomicStore(&amounts[n], 0u);
    atomicStore(&members[n], 0u);
  }
  workgroupBarrier();
}

// The key of the kept token at which the running sum reaches the goal; for a rank, any bound that
// keeps the same tokens. `total` is at least the weight of those kept.
fn search(kind: u32, total: f32, first_goal: Goal) -> vec2u {
  var goal = first_goal;
  var prefix = vec2u();
  // The bits of each word that are still unknown.
  var open = vec2u(select(31u, 0u, kind == ID_WEIGHT), 32 - countLeadingZeros(p.vocabulary));
  while any(open != vec2u()) {
    clear_histogram();
    let first_word = open.x > 0;
    let next = max(open, vec2u(10)) - 10;
    let shifts = select(vec2u(0, next.y), vec2u(next.x, open.y), first_word);
    for (var i = t.index; i < p.vocabulary; i += THREADS) {
      let value = logit(i);
      let key = select(rank_of(value, i), vec2u(0, i), kind == ID_WEIGHT);
      if any((key >> open) != (prefix >> open)) || !is_kept(value, i) { continue; }
      let digits = (key - prefix) >> shifts;
      let bin = select(digits.y, digits.x, first_word);
      let amount = select(u32(weigh(value, peak, scale) * (UNIT / total) + 0.5), 1, kind == RANK_COUNT);
      if amount == 0 { continue; }
      atomicAdd(&amounts[bin], amount);
      if kind != ID_WEIGHT { atomicAdd(&members[bin], 1u); }
    }
    let found = find_crossing(goal);
    if found.bin == BINS { return vec2u(~0u); }
    prefix |= select(vec2u(0, found.bin), vec2u(found.bin, 0), first_word) << shifts;
    open = shifts;
    goal = Goal(0, found.needed, false);
    if found.members == 1 { break; }
  }
  return prefix | ((vec2u(1) << open) - 1);
}

// Mirostat keeps one token past its limit.
fn cut_by_surprise(total: f32) {
  let limit = (command.most_nats - log(total)) / scale;
  var own = vec2u(~0u);
  for (var i = t.index; i < p.vocabulary; i += THREADS) {
    let rank = rank_of(logit(i), i);
    if bitcast<f32>(rank.x) > limit && rank.x < own.x { own = rank; }
  }
  let nearest = ~highest(~own.x);
  cut(vec2u(nearest, ~highest(select(0, ~own.y, own.x == nearest))));
}

fn likeliest_kept() -> f32 {
  var own = 0u;
  for (var i = t.index; i < p.vocabulary; i += THREADS) {
    if is_kept(logit(i), i) { own = max(own, order_of(bits_of(i))); }
  }
  return value_of(highest(own));
}

// Returns the token and the bits of its share.
fn sample(c: Command) -> vec2u {
  centre = peak;
  scale = c.scale;
  var whole = vec2f(1, 0);
  if c.typical != 0 || c.top_p < 1 || c.most_nats < LARGEST { whole = measure(); }
  if c.typical != 0 { centre = peak - whole.y / whole.x; }

  if c.top_k > 0 { cut(search(RANK_COUNT, 1, Goal(0, c.top_k, false))); }
  if c.top_p < 1 {
    var total = whole.x;
    var goal = Goal(c.top_p, 0, false);
    if c.temperature_last != 0 {
      goal.amount = u32(c.top_p * UNIT) + 1;
    } else if c.top_k > 0 {
      total = measure().x;
    }
    cut(search(RANK_WEIGHT, total, goal));
  }
  if c.most_nats < LARGEST { cut_by_surprise(whole.x); }

  if c.typical != 0 { peak = likeliest_kept(); }
  if c.log_min_p > -LARGEST { least = max(peak + c.log_min_p / scale, -LARGEST); }
  scale = c.final_scale;
  let total = measure().x;
  let token = search(ID_WEIGHT, total, Goal(c.number, 0, true)).y;
  return vec2u(token, bitcast<u32>(weigh(logit(token), peak, scale) / total));
}

fn run(group: vec3u) {
  let c = begin(group.x);
  if c.mask != 0 || c.adjustment_count > 0 { adjust(); }

  let best = likeliest();
  peak = value_of(best.order);
  var chosen = vec2u(best.token, bitcast<u32>(1.0f));
#if SAMPLES
  if is_finite(best.order) && c.greedy == 0 { chosen = sample(c); }
#end
  if !is_finite(best.order) { chosen = vec2u(~0u, 0); }
  if t.index == 0 {
    set_result(0, c.result, chosen.x);
    set_result(0, c.result + 1, chosen.y);
    set_sampled(c.slot, 0, chosen.x);
  }
}
