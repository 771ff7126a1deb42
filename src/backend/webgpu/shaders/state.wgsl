// A part of a slot's state, as quads of either precision. Slots describes the layout.

fn load_state(slot: u32, quad: u32) -> vec4f {
#if HALF_STATE
  let words = state(slot, quad);
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
#else
  return state(slot, quad);
#end
}

fn store_state(slot: u32, quad: u32, value: vec4f) {
#if HALF_STATE
  // Some drivers truncate, which would shrink the state at every token. So it is rounded here.
  let bits = bitcast<vec4u>(value);
  let nearest = bitcast<vec4f>((bits + 0xFFF + ((bits >> vec4u(13)) & vec4u(1))) & vec4u(~0x1FFFu));
  set_state(slot, quad, vec2u(pack2x16float(nearest.xy), pack2x16float(nearest.zw)));
#else
  set_state(slot, quad, value);
#end
}
