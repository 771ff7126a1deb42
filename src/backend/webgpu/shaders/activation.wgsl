// The values of Activation.
const NONE = 0u;
const SIGMOID = 1u;
const TANH = 2u;
const SILU = 3u;
const RELU_SQUARED = 4u;
const EXP = 5u;
const DECAY = 6u;
const INVERSE_LENGTH = 7u;
const RELU = 8u;

// WGSL allows exp() an error of two ulps per unit of its argument. This version factors out the
// power of two, and sums the Taylor series of the rest.
fn exact_exp(x: vec4f) -> vec4f {
  let bounded = clamp(x, vec4f(-87), vec4f(88));
  let power = round(bounded * 1.442695041);
  // ln 2 is split in two. The min() is a no-op that keeps compilers from merging the parts.
  let rough = min(fma(power, vec4f(-0.693359375), bounded), vec4f(1));
  let rest = fma(power, vec4f(2.12194440e-4), rough);
  var series = fma(rest, vec4f(1.0 / 5040), vec4f(1.0 / 720));
  series = fma(series, rest, vec4f(1.0 / 120));
  series = fma(series, rest, vec4f(1.0 / 24));
  series = fma(series, rest, vec4f(1.0 / 6));
  series = fma(series, rest, vec4f(0.5));
  series = fma(series, rest, vec4f(1));
  series = fma(series, rest, vec4f(1));
  return series * bitcast<vec4f>((vec4i(power) + 127) << vec4u(23));
}

fn sigmoid(x: vec4f) -> vec4f { return 1 / (1 + exact_exp(-x)); }

fn inverse_length(squares: vec4f) -> vec4f {
  return select(inverseSqrt(squares), vec4f(1e12), squares <= vec4f(1e-24));
}

fn activate(kind: u32, x: vec4f) -> vec4f {
  if kind == NONE { return x; }
  if kind == RELU_SQUARED { return select(x * x, vec4f(), x <= vec4f()); }
  if kind == RELU { return select(x, vec4f(), x <= vec4f()); }
  if kind == INVERSE_LENGTH { return inverse_length(x); }
  if kind == EXP || kind == DECAY {
    let grown = exact_exp(x);
    return select(grown, exp(-grown), kind == DECAY);
  }
  let gate = sigmoid(select(x, 2 * x, kind == TANH));
  return select(select(gate, x * gate, kind == SILU), 2 * gate - 1, kind == TANH);
}
