#include "backend/webgpu/slots.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

namespace godwit::webgpu {
namespace {

std::uint64_t value_bytes(const StateSpec& spec) { return row_bytes(spec.encoding, 1); }

void add_copies(std::vector<Copy>& copies, std::span<const Range> from, std::span<const Range> to) {
  for (std::size_t n = 0; n < to.size(); ++n) copies.push_back({from[n], to[n]});
}

}  // namespace

std::int64_t Slots::quads_of(const StateSpec& spec) {
  if (spec.head_size == 0) return ceil_div(spec.width, 4);
  return std::int64_t{spec.width} * ceil_div(spec.head_size, 4);
}

Slots::Slots(Context& context, const Program& program, const Capacity& capacity)
    : gpu_(context.gpu()),
      capacity_(capacity),
      committed_(capacity.slots),
      spare_(capacity.spare_slots),
      on_host_(capacity.host_slots) {
  for (const StateSpec& spec : program.states) {
    const std::uint64_t bytes = round_up(quads_of(spec) * 4 * value_bytes(spec), kQuadBytes);
    context.check_binding(bytes * capacity.slots, "a layer's states");
    if (banks_.empty() ||
        (banks_.back().stride + bytes) * capacity.slots > context.limits().binding_bytes)
      banks_.emplace_back();
    parts_.push_back({spec, image_bytes_, banks_.size() - 1, banks_.back().stride});
    banks_.back().stride += bytes;
    image_bytes_ += bytes;
  }
  if (image_bytes_ == 0) banks_.clear();
  banks_.push_back({gpu_.allocate(kQuadBytes * capacity.slots), 0, kQuadBytes});
  image_bytes_ += kQuadBytes;
  resize_banks(capacity.on_demand ? 1 : capacity.slots);
}

Rows Slots::part(StateId id) const {
  const Part& part = parts_[id.index];
  return {banks_[part.bank].buffer, part.offset_in_bank, banks_[part.bank].stride};
}

void Slots::resize_banks(int slots) {
  banked_ = std::min(banked_, slots);
  for (Rows& bank : std::span(banks_).first(banks_.size() - 1)) {
    if (bank.buffer.bytes == bank.stride * slots) continue;
    const Rows old = std::exchange(bank, {gpu_.allocate(bank.stride * slots), 0, bank.stride});
    if (banked_ == 0) continue;
    gpu_.copy({{old.range(0, banked_), bank.range(0, banked_)}});
    // The wait frees the old bank before the next is made.
    std::ignore = Download(gpu_, {bank.buffer.part(0, kQuadBytes)}).bytes();
  }
  banked_ = slots;
}

void Slots::commit(int slot) {
  if (slot >= capacity_.slots) {
    std::ignore = stretches(slot);
    return;
  }
  if (moves_banks(slot)) {
    const std::uint64_t affordable = banked_ + gpu_.available_memory() / 2 / image_bytes_;
    const int ample = std::min(padded_rows(slot + 1), capacity_.slots);
    resize_banks(static_cast<int>(std::clamp<std::uint64_t>(affordable, slot + 1, ample)));
  }
  committed_[slot] = true;
}

void Slots::release(std::span<const int> slots) {
  for (const int slot : slots) {
    if (slot < capacity_.slots) {
      committed_[slot] = false;
    } else {
      spare_[slot - capacity_.slots] = {};
    }
  }
  int needed = banked_;
  while (needed > 1 && !committed_[needed - 1]) --needed;
  resize_banks(needed);
}

std::uint64_t Slots::held_bytes() const {
  const auto is_held = [](const Range& image) { return image.buffer != nullptr; };
  return image_bytes_ * (banked_ + std::ranges::count_if(spare_, is_held));
}

template <class Visit>
void Slots::for_values(const Visit& visit) const {
  std::size_t host = 0;
  for (const Part& part : parts_) {
    const StateSpec& spec = part.spec;
    // A vector is one head with a single value.
    const int keys = spec.head_size > 0 ? spec.head_size : spec.width;
    const int values = std::max(spec.head_size, 1);
    const std::uint64_t size = value_bytes(spec);
    for (int channel = 0; channel < spec.width; ++channel) {
      const int key = channel % keys;
      const std::uint64_t first_quad =
          static_cast<std::uint64_t>(channel / keys * ceil_div(keys, 4) + key / 4) * values;
      for (int value = 0; value < values; ++value)
        visit(host++, part.offset + ((first_quad + value) * 4 + key % 4) * size,
              size == sizeof(Half));
    }
  }
}

std::vector<Range> Slots::stretches_of(const Range& image) const {
  std::vector<Range> stretches;
  std::uint64_t offset = 0;
  for (const Rows& bank : banks_) {
    stretches.push_back(image.part(offset, bank.stride));
    offset += stretches.back().bytes;
  }
  return stretches;
}

std::vector<Range> Slots::stretches(int slot) {
  if (slot >= capacity_.slots) {
    Range& image = spare_[slot - capacity_.slots];
    if (!image.buffer) image = gpu_.allocate(image_bytes_);
    return stretches_of(image);
  }
  std::vector<Range> stretches;
  stretches.reserve(banks_.size());
  for (const Rows& bank : banks_) stretches.push_back(bank.range(slot, 1));
  return stretches;
}

std::vector<Range> Slots::state_stretches(int slot) {
  std::vector<Range> all = stretches(slot);
  all.pop_back();
  return all;
}

void Slots::clear(int slot) {
  std::vector<Copy> zeros;
  for (const Range& range : state_stretches(slot)) zeros.push_back({{}, range});
  gpu_.copy(std::move(zeros));
}

void Slots::load(int slot, std::span<const float> state) {
  std::vector<std::byte> image(image_bytes_);
  for_values([&](std::size_t host, std::uint64_t place, bool is_half) {
    if (!is_half) return std::memcpy(&image[place], &state[host], sizeof(float));
    const Half half = to_half(state[host]);
    return std::memcpy(&image[place], &half, sizeof half);
  });
  write_across(gpu_, state_stretches(slot), image);
}

void Slots::read(int slot, std::span<float> state) {
  const Download download(gpu_, state_stretches(slot));
  const std::span<const std::byte> image = download.bytes();
  for_values([&](std::size_t host, std::uint64_t place, bool is_half) {
    Half half{};
    if (is_half) {
      std::memcpy(&half, &image[place], sizeof half);
      state[host] = to_float(half);
    } else {
      std::memcpy(&state[host], &image[place], sizeof(float));
    }
  });
}

void Slots::copy(int from, int to) {
  const int first_on_host = capacity_.device_slots();
  if (to >= first_on_host) {
    on_host_[to - first_on_host].emplace(gpu_, stretches(from));
    return;
  }
  if (from >= first_on_host) {
    // This waits only for a state that has just left the device.
    const std::optional<Download>& image = on_host_[from - first_on_host];
    return image ? write_across(gpu_, stretches(to), image->bytes()) : clear(to);
  }
  std::vector<Copy> copies;
  if (std::max(from, to) < capacity_.slots) {
    if (!detour_.buffer) detour_ = gpu_.allocate(image_bytes_);
    add_copies(copies, stretches(from), stretches_of(detour_));
    add_copies(copies, stretches_of(detour_), stretches(to));
  } else {
    add_copies(copies, stretches(from), stretches(to));
  }
  gpu_.copy(std::move(copies));
}

}  // namespace godwit::webgpu
