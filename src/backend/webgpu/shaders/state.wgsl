// A part of a slot's state, as quads of either precision. Slots describes the layout.

fn load_state(slot: u32, quad: u32) -> vec4f {
#if HALF_STATE
  let words = state(slot, quad);
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
#else
  return state(slot, quad);
#end
}

// In fp16, `nudge` / 8192 of an ulp is added before truncation.
fn store_state(slot: u32, quad: u32, value: vec4f, nudge: u32) {
#if HALF_STATE
  let rounded = bitcast<vec4f>((bitcast<vec4u>(value) + nudge) & vec4u(~0x1FFFu));
  set_state(slot, quad, vec2u(pack2x16float(rounded.xy), pack2x16float(rounded.zw)));
#else
  set_state(slot, quad, value);
#end
}
