// Buffers, queues, flags and barriers.
#pragma once

#include "tensors.h"

namespace AscendC {

inline int64_t GetBlockIdx() { return ascend_model::BlockIndex(); }
inline int64_t GetBlockNum() { return ascend_model::BlockCount(); }

inline void InitSocState(ASCEND_MODEL_SITE) {
  const uint64_t every_lane[2] = {~uint64_t{0}, ~uint64_t{0}};
  ascend_model::SetMaskMode(MaskMode::NORMAL);
  ascend_model::SetMaskRegister({"InitSocState", site}, every_lane);
}

template <HardEvent event>
void SetFlag(int32_t id, ASCEND_MODEL_SITE) {
  ascend_model::RaiseFlag({"SetFlag", site}, event, id);
}

template <HardEvent event>
void WaitFlag(int32_t id, ASCEND_MODEL_SITE) {
  ascend_model::AwaitFlag({"WaitFlag", site}, event, id);
}

template <pipe_t pipe>
void PipeBarrier(ASCEND_MODEL_SITE) {
  ascend_model::Barrier({"PipeBarrier", site}, pipe);
}

template <TPosition source, TPosition destination, int32_t depth, auto mask = 0>
class TQueBind {
 public:
  template <typename T>
  LocalTensor<T> AllocTensor(ASCEND_MODEL_SITE) {
    return LocalTensor<T>(ascend_model::Allocate({"AllocTensor", site}, queue_));
  }
  template <typename T>
  bool EnQue(const LocalTensor<T>& tensor, ASCEND_MODEL_SITE) {
    ascend_model::Enqueue({"EnQue", site}, queue_, tensor.ref);
    return true;
  }
  template <typename T>
  LocalTensor<T> DeQue(ASCEND_MODEL_SITE) {
    return LocalTensor<T>(ascend_model::Dequeue({"DeQue", site}, queue_));
  }
  template <typename T>
  void FreeTensor(LocalTensor<T>& tensor, ASCEND_MODEL_SITE) {
    ascend_model::Free({"FreeTensor", site}, queue_, tensor.ref);
  }
  void FreeAllEvent(ASCEND_MODEL_SITE) { ascend_model::FreeEvents({"FreeAllEvent", site}, queue_); }
  int32_t GetTensorCountInQue(ASCEND_MODEL_SITE) {
    return ascend_model::InspectQueue({"GetTensorCountInQue", site}, queue_).enqueued;
  }
  bool HasTensorInQue(ASCEND_MODEL_SITE) { return GetTensorCountInQue(site) > 0; }
  bool VacantInQue(ASCEND_MODEL_SITE) { return GetTensorCountInQue(site) < depth; }
  bool HasIdleBuffer(ASCEND_MODEL_SITE) {
    return ascend_model::InspectQueue({"HasIdleBuffer", site}, queue_).idle > 0;
  }

 private:
  friend class TPipe;
  int queue_ = -1;
};

constexpr TPosition FilledFrom(TPosition position) {
  using P = TPosition;
  if (position == P::VECIN || position == P::A1 || position == P::B1) return P::GM;
  return position == P::A2 ? P::A1 : position == P::B2 ? P::B1 : position;
}

constexpr TPosition EmptiedTo(TPosition position) {
  return position == TPosition::VECOUT || position == TPosition::CO1 ? TPosition::GM : position;
}

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<FilledFrom(position), EmptiedTo(position), depth, mask> {};

template <TPosition position = TPosition::VECCALC>
class TBuf {
 public:
  template <typename T>
  LocalTensor<T> Get(ASCEND_MODEL_SITE) {
    return LocalTensor<T>(
        ascend_model::SliceBuffer({"Get", site}, buffer_, 0, buffer_.end - buffer_.begin));
  }
  template <typename T>
  LocalTensor<T> Get(uint32_t count, ASCEND_MODEL_SITE) {
    return GetWithOffset<T>(count, 0, site);
  }
  template <typename T>
  LocalTensor<T> GetWithOffset(uint32_t count, uint32_t byte_offset, ASCEND_MODEL_SITE) {
    return LocalTensor<T>(
        ascend_model::SliceBuffer({"Get", site}, buffer_, byte_offset, count * sizeof(T)));
  }

 private:
  friend class TPipe;
  ascend_model::LocalRef buffer_;
};

class TPipe {
 public:
  TPipe(ASCEND_MODEL_SITE) : site_(site) {
    ascend_model::OpenPipe({"TPipe", site});
    current = this;
  }
  TPipe(const TPipe&) = delete;
  ~TPipe() {
    if (current == this) Destroy(site_);
  }
  void Destroy(ASCEND_MODEL_SITE) {
    ascend_model::ClosePipe({"the end of the TPipe", site});
    current = nullptr;
  }
  void Reset(ASCEND_MODEL_SITE) {
    ascend_model::ClosePipe({"Reset", site});
    ascend_model::OpenPipe({"Reset", site});
  }

  template <TPosition source, TPosition destination, int32_t depth, auto mask>
  bool InitBuffer(TQueBind<source, destination, depth, mask>& queue, int64_t buffers, int64_t bytes,
                  ASCEND_MODEL_SITE) {
    static_assert(depth > 0, "the CPU model lacks the in-place queue API that depth 0 selects");
    queue.queue_ =
        ascend_model::InitQueue({"InitBuffer", site}, source, destination, depth, buffers, bytes);
    return true;
  }
  template <TPosition position>
  bool InitBuffer(TBuf<position>& buffer, int64_t bytes, ASCEND_MODEL_SITE) {
    buffer.buffer_ = ascend_model::InitPlainBuffer({"InitBuffer", site}, position, bytes);
    return true;
  }

  template <HardEvent event>
  TEventID AllocEventID(ASCEND_MODEL_SITE) {
    return ascend_model::TakeEventId({"AllocEventID", site}, event, true);
  }
  template <HardEvent event>
  void ReleaseEventID(TEventID id, ASCEND_MODEL_SITE) {
    ascend_model::ReleaseEventId({"ReleaseEventID", site}, event, id);
  }
  template <HardEvent event>
  TEventID FetchEventID(ASCEND_MODEL_SITE) {
    return FetchEventID(event, site);
  }
  TEventID FetchEventID(HardEvent event, ASCEND_MODEL_SITE) {
    return ascend_model::TakeEventId({"FetchEventID", site}, event, false);
  }

  static inline TPipe* current = nullptr;

 private:
  ascend_model::Site site_;
};

}  // namespace AscendC

// Only sync between cores uses this address.
inline void set_ffts_base_addr(uint64_t) {}

inline AscendC::TPipe* GetTPipePtr() { return AscendC::TPipe::current; }
