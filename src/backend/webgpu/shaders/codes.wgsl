// Turns codes into levels. A chunk is eight values of a row. `bits` and `zero` are always constants,
// so the compiler folds what depends on them.

// A chunk's codes, four in each word, from the word that holds its byte `place` and the next one.
fn split_codes(word: u32, next: u32, place: u32, bits: u32) -> vec2u {
  if bits == 8 { return vec2u(word, next); }
  if bits == 4 { return vec2u(word, word >> 16); }
  let shift = place % 4 * 8;
  let low = (word >> shift) | ((next << 1) << (31 - shift));
  return vec2u(low, (low >> (4 * bits)) | ((next >> shift) << (32 - 4 * bits)));
}

// A code stays where it is in a float's mantissa, under the exponent that makes its lowest bit worth
// one. That is quicker than a shift and a conversion.
fn even_levels(word: u32, bits: u32, zero: u32) -> vec4f {
  let moved = select(0, 2 * bits, bits > 5);
  let places = vec4u(0, bits, 2 * bits - moved, 3 * bits - moved);
  let exponents = (vec4u(150) - places) << vec4u(23);
  let codes = vec4u(vec2u(word), vec2u(word >> moved)) & (vec4u((1u << bits) - 1) << places);
  return bitcast<vec4f>(codes | exponents) - (bitcast<vec4f>(exponents) + f32(zero));
}

fn signed_bytes(word: u32) -> vec4f { return even_levels(word ^ 0x80808080u, 8, 128); }

fn four_halves(words: vec2u) -> vec4f {
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}

#if BOOK
var<workgroup> book: array<f32, 16>;

fn book_levels(word: u32) -> vec4f {
  let codes = (vec4u(word) >> vec4u(0, 4, 8, 12)) & vec4u(15);
  return vec4f(book[codes.x], book[codes.y], book[codes.z], book[codes.w]);
}
#end

// The whole workgroup calls this before it dequantises anything.
fn load_code_book() {
#if BOOK
  if t.index < 16 { book[t.index] = p.book[t.index / 4][t.index % 4]; }
  workgroupBarrier();
#end
}

#declare b BUFFERS
#if BITS$b
fn levels$b(word: u32) -> vec4f {
#if BOOK$b
  return book_levels(word);
#else
  return even_levels(word, BITS$b, ZERO$b);
#end
}
#end
#end
