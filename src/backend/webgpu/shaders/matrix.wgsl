// Reads a chunk of one row from `weights0`, in any of weight.hpp's arrangements. Fetching is separate
// from dequantising, so that a kernel can have many loads in flight.

#include codes
#include layout

#if BITS0
struct Chunk {
  codes: vec2u,
#if TRANSPOSED0
  // For each of the eight values.
  scales: vec4u,
  offsets: vec4u,
  factors: vec2u,
  offset_factors: vec2u,
#else
  scale: f32,
  offset: f32,
#end
}

fn word_at(place: u32) -> u32 { return weights0[place / 16][place / 4 % 4]; }

// Where a row's item of `size` bytes lies that would be at `place` if the row were in one piece.
fn item_at(m: Matrix, row: u32, place: u32, size: u32) -> u32 {
  return m.start + (row / TILE0 * m.pitch + place) * TILE0 + row % TILE0 * size;
}

#if TRANSPOSED0
fn halves_at(m: Matrix, section: u32, row: u32, chunk: u32) -> vec4u {
  return weights0[(m.start + section) / 16 + row / BLOCK0 * m.chunks + chunk];
}

#if GROUP0
fn factors_at(m: Matrix, section: u32, row: u32, chunk: u32) -> vec2u {
  let place = m.start + section + (row / GROUP0 * m.chunks + chunk) * 8;
  return vec2u(word_at(place), word_at(place + 4));
}
#end

fn coefficients(halves: vec4u, factors: vec2u, half: u32) -> vec4f {
  let numbers = four_halves(select(halves.xy, halves.zw, half == 1));
#if GROUP0
  return numbers * signed_bytes(select(factors.x, factors.y, half == 1));
#else
  return numbers;
#end
}
#else
// A block's fp16 number, times its group's factor.
fn coefficient(m: Matrix, row: u32, blocks: u32, groups: u32, chunk: u32) -> f32 {
  let place = item_at(m, row, blocks + chunk / (BLOCK0 / 8) * 2, 2);
  let number = unpack2x16float(word_at(place) >> (place % 4 * 8)).x;
#if GROUP0
  let factor = item_at(m, row, groups + chunk / (GROUP0 / 8), 1);
  return number * f32(bitcast<i32>(word_at(factor) << (24 - factor % 4 * 8)) >> 24);
#else
  return number;
#end
}
#end

fn fetch(m: Matrix, row: u32, chunk: u32) -> Chunk {
  let place = chunk * BITS0;
  let first = item_at(m, row, place / 4 * 4, 4);
  var fetched: Chunk;
  fetched.codes = split_codes(word_at(first), word_at(first + 4 * TILE0), place, BITS0);
#if TRANSPOSED0
  fetched.scales = halves_at(m, m.scales, row, chunk);
#if GROUP0
  fetched.factors = factors_at(m, m.factors, row, chunk);
#end
#if OFFSETS0
  fetched.offsets = halves_at(m, m.offsets, row, chunk);
#if GROUP0
  fetched.offset_factors = factors_at(m, m.offset_factors, row, chunk);
#end
#end
#else
  fetched.scale = coefficient(m, row, m.scales, m.factors, chunk);
#if OFFSETS0
  fetched.offset = coefficient(m, row, m.offsets, m.offset_factors, chunk);
#end
#end
  return fetched;
}

fn dequantise(chunk: Chunk, half: u32) -> vec4f {
  let level = levels0(select(chunk.codes.x, chunk.codes.y, half == 1));
#if TRANSPOSED0
  let scale = coefficients(chunk.scales, chunk.factors, half);
  let offset = coefficients(chunk.offsets, chunk.offset_factors, half);
#else
  let scale = chunk.scale;
  let offset = chunk.offset;
#end
#if OFFSETS0
  return level * scale + offset;
#else
  return level * scale;
#end
}
#else
#if HALVES0
alias Chunk = vec4u;

fn fetch(m: Matrix, row: u32, chunk: u32) -> Chunk {
  return weights0[(m.start + row * m.pitch) / 16 + chunk];
}

fn dequantise(chunk: Chunk, half: u32) -> vec4f {
  return four_halves(select(chunk.xy, chunk.zw, half == 1));
}
#else
alias Chunk = mat2x4f;

fn fetch(m: Matrix, row: u32, chunk: u32) -> Chunk {
  let place = (m.start + row * m.pitch) / 16 + 2 * chunk;
  return Chunk(bitcast<vec4f>(weights0[place]), bitcast<vec4f>(weights0[place + 1]));
}

fn dequantise(chunk: Chunk, half: u32) -> vec4f { return select(chunk[0], chunk[1], half == 1); }
#end
#end
