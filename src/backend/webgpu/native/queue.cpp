#include "backend/webgpu/native/queue.hpp"

#include <algorithm>
#include <bit>

#include "base/abort_guard.hpp"

namespace godwit::webgpu {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::uint64_t kSmallestStaging = 4096;
constexpr std::uint64_t kLargestSpareStaging = 64 << 20;
constexpr std::size_t kSpareStagings = 4;

WGPUBuffer handle_of(const Range& range) { return range.buffer->handle.get(); }

void on_mapped(WGPUMapAsyncStatus status, WGPUStringView /*message*/, void* result,
               void* /*unused*/) {
  *static_cast<std::optional<WGPUMapAsyncStatus>*>(result) = status;
}

}  // namespace

void Queue::post(Task task) {
  const std::lock_guard lock(mutex_);
  if (session_->ended()) std::rethrow_exception(session_->error());
  tasks_.push_back(std::move(task));
  posted_.notify_one();
}

void Queue::wait(const std::function<bool()>& done) {
  std::unique_lock lock(mutex_);
  delivered_.wait(lock, done);
}

void Queue::stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  posted_.notify_one();
}

void Queue::work() {
  try {
    while (await_work()) {
      while (std::optional<Task> task = take_task())
        std::visit([this](auto& what) { perform(what); }, *task);
      submit();
      poll();
      deliver();
      encode_ahead();
    }
  } catch (...) {
    session_->end(std::current_exception());
  }
  fail_all();
}

bool Queue::await_work() {
  std::unique_lock lock(mutex_);
  if (!running_ && readings_.empty()) {
    posted_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    return !tasks_.empty();
  }
  // A blocking poll would hold a lock that submission needs, so sleep briefly instead. That adds a
  // sixty-fourth to the time of a step that nothing overlaps.
  const Clock::duration nap =
      std::clamp<Clock::duration>((Clock::now() - last_event_) / 64, 10us, 2ms);
  if (tasks_.empty()) posted_.wait_for(lock, nap);
  return true;
}

std::optional<Queue::Task> Queue::take_task() {
  const std::lock_guard lock(mutex_);
  if (tasks_.empty() || session_->ended()) return std::nullopt;
  std::optional<Task> task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

void Queue::perform(Write& write) {
  submit();  // The write would otherwise overtake encoded work.
  wgpu().QueueWriteBuffer(session_->queue(), handle_of(write.to), write.to.offset,
                          write.bytes.data(), write.bytes.size());
  session_->check("upload data");
}

void Queue::perform(const std::vector<Copy>& copies) {
  encoded_.push_back(encode([&](WGPUCommandEncoder encoder) {
    for (const auto& [from, to] : copies) {
      if (from.buffer) {
        wgpu().CommandEncoderCopyBufferToBuffer(encoder, handle_of(from), from.offset,
                                                handle_of(to), to.offset, to.bytes);
      } else {
        wgpu().CommandEncoderClearBuffer(encoder, handle_of(to), to.offset, to.bytes);
      }
    }
  }));
}

void Queue::perform(const std::shared_ptr<Commands>& commands) {
  encoded_.push_back(commands->next ? std::move(commands->next) : encode(*commands));
  if (commands->recurring) spent_.push_back(commands);
}

void Queue::perform(Read& read) {
  Reading& reading = readings_.emplace_back(std::move(read.receiver));
  for (const Range& range : read.ranges) reading.bytes += range.bytes;
  reading.staging = take_staging(reading.bytes);

  std::vector<Copy> copies;
  std::uint64_t offset = 0;
  for (const Range& range : read.ranges) {
    copies.push_back({range, reading.staging.part(offset, range.bytes)});
    offset += range.bytes;
  }
  // An empty read still needs a copy: mapping waits only for submissions that use the buffer.
  if (offset == 0) copies = {{{}, reading.staging.part(0, 4)}};
  perform(copies);
}

std::shared_ptr<Encoded> Queue::encode(const std::function<void(WGPUCommandEncoder)>& record) {
  constexpr std::string_view kAction = "record commands";
  const Owned encoder(session_, wgpu().DeviceCreateCommandEncoder(session_->device(), nullptr),
                      wgpu().CommandEncoderRelease, kAction);
  record(encoder.get());
  return std::make_shared<Encoded>(Owned(session_,
                                         wgpu().CommandEncoderFinish(encoder.get(), nullptr),
                                         wgpu().CommandBufferRelease, kAction));
}

std::shared_ptr<Encoded> Queue::encode(const Commands& commands) {
  return encode([&](WGPUCommandEncoder encoder) {
    const Library& library = wgpu();
    const Owned pass(session_, library.CommandEncoderBeginComputePass(encoder, nullptr),
                     library.ComputePassEncoderRelease, "record a step");
    for (const auto& [kernel, pipeline, bindings, groups] : commands.dispatches) {
      library.ComputePassEncoderSetPipeline(pass.get(), pipeline->handle.get());
      library.ComputePassEncoderSetBindGroup(pass.get(), 0, bindings->handle.get(), 0, nullptr);
      library.ComputePassEncoderDispatchWorkgroups(pass.get(), groups[0], groups[1], groups[2]);
    }
    library.ComputePassEncoderEnd(pass.get());
  });
}

// Encodes the next step of a class while the current one runs.
void Queue::encode_ahead() {
  for (; !readings_.empty() && !spent_.empty(); spent_.pop_front()) {
    const std::shared_ptr<Commands> commands = spent_.front().lock();
    if (commands && !commands->next) commands->next = encode(*commands);
  }
}

Range Queue::take_staging(std::uint64_t bytes) {
  const std::uint64_t size =
      bytes > kLargestSpareStaging ? bytes : std::bit_ceil(std::max(bytes, kSmallestStaging));
  const auto spare = std::ranges::find(spare_staging_, size, &Range::bytes);
  if (spare == spare_staging_.end())
    return make_buffer(session_, size, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
  Range staging = std::move(*spare);
  spare_staging_.erase(spare);
  return staging;
}

void Queue::submit() {
  if (encoded_.empty()) return;
  std::vector<WGPUCommandBuffer> handles(encoded_.size());
  std::ranges::transform(encoded_, handles.begin(),
                         [](const auto& encoded) { return encoded->handle.get(); });
  guard([&] { wgpu().QueueSubmit(session_->queue(), handles.size(), handles.data()); });
  encoded_.clear();
  running_ = true;
  last_event_ = Clock::now();

  for (Reading& reading : readings_) {
    if (std::exchange(reading.requested, true)) continue;
    wgpu().BufferMapAsync(handle_of(reading.staging), WGPUMapMode_Read, 0, reading.staging.bytes,
                          {nullptr, WGPUCallbackMode_AllowSpontaneous, on_mapped, &reading.status});
  }
}

void Queue::poll() {
  guard([&] { running_ = wgpu().DevicePoll(session_->device(), 0, nullptr) == 0; });
}

void Queue::deliver() {
  while (!readings_.empty() && readings_.front().status) {
    if (readings_.front().status != WGPUMapAsyncStatus_Success) session_->end_as_lost();
    session_->check("read results");
    Reading reading = std::move(readings_.front());
    readings_.pop_front();

    WGPUBuffer buffer = handle_of(reading.staging);
    const void* data = wgpu().BufferGetConstMappedRange(buffer, 0, reading.staging.bytes);
    reading.receiver({static_cast<const std::byte*>(data), reading.bytes}, nullptr);
    announce();
    wgpu().BufferUnmap(buffer);
    if (reading.staging.bytes <= kLargestSpareStaging)
      spare_staging_.push_back(std::move(reading.staging));
    if (spare_staging_.size() > kSpareStagings) spare_staging_.erase(spare_staging_.begin());
    last_event_ = Clock::now();
  }
}

void Queue::fail_all() {
  std::unique_lock lock(mutex_);
  const std::deque<Task> tasks = std::exchange(tasks_, {});
  lock.unlock();
  for (const Reading& reading : readings_) reading.receiver({}, session_->error());
  for (const Task& task : tasks) {
    if (const auto* read = std::get_if<Read>(&task)) read->receiver({}, session_->error());
  }
  announce();
}

// wgpu-native aborts when one of these calls finds the device lost.
void Queue::guard(const std::function<void()>& call) {
  session_->check("run a step");
  if (!survives_abort(call)) session_->end_as_lost();
  session_->check("run a step");
}

void Queue::announce() {
  const std::lock_guard lock(mutex_);
  delivered_.notify_all();
}

}  // namespace godwit::webgpu
