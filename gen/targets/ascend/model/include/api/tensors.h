// Typed views of on-chip and global memory.
#pragma once

#include "calls.h"

namespace AscendC {

template <typename T>
class LocalTensor {
 public:
  using PrimType = T;

  LocalTensor() : LocalTensor(ascend_model::LocalRef()) {}
  LocalTensor(TPosition position, uint32_t address, uint32_t count, ASCEND_MODEL_SITE)
      : LocalTensor(
            ascend_model::PlaceTensor({"LocalTensor", site}, position, address, count * kBytes)) {}
  explicit LocalTensor(const ascend_model::LocalRef& place) : ref(place) {
    ref.dtype = ascend_model::Element<T>::kType;
  }

  LocalTensor operator[](const uint32_t offset) const {
    LocalTensor view = *this;
    view.ref.address += offset * kBytes;
    return view;
  }
  template <typename U>
  LocalTensor<U> ReinterpretCast() const {
    return LocalTensor<U>(ref);
  }
  T GetValue(const uint32_t index, ASCEND_MODEL_SITE) const {
    return ascend_model::FromBits<T>(
        ascend_model::ReadLocal({"GetValue", site}, (*this)[index].ref));
  }
  template <typename U>
  void SetValue(const uint32_t index, const U value, ASCEND_MODEL_SITE) const {
    ascend_model::WriteLocal({"SetValue", site}, (*this)[index].ref,
                             ascend_model::ToBits(static_cast<T>(value)));
  }
  uint32_t GetSize() const { return (ref.end - ref.address) / kBytes; }
  void SetSize(const uint32_t count) { ref.end = ref.address + count * kBytes; }
  uint64_t GetPhyAddr(const uint32_t offset = 0) const { return ref.address + offset * kBytes; }

  ascend_model::LocalRef ref;

 private:
  static constexpr int64_t kBytes = sizeof(T);
};

// Places tensors one after another, for kernels that have no TPipe.
template <Hardware memory = Hardware::UB>
class LocalMemAllocator {
 public:
  template <TPosition position, typename T>
  LocalTensor<T> Alloc(uint32_t count, ASCEND_MODEL_SITE) {
    const uint32_t address = next_, bytes = AlignUp(count * sizeof(T), ONE_BLK_SIZE);
    next_ += bytes;
    return LocalTensor<T>(position, address, bytes / sizeof(T), site);
  }
  template <TPosition position, typename T, uint32_t count>
  LocalTensor<T> Alloc(ASCEND_MODEL_SITE) {
    return Alloc<position, T>(count, site);
  }
  template <typename T>
  LocalTensor<T> Alloc(uint32_t count, ASCEND_MODEL_SITE) {
    using P = TPosition;
    constexpr P kPositions[] = {P::VECCALC, P::A1, P::A2, P::B2, P::CO1};  // indexed by Hardware
    return Alloc<kPositions[static_cast<int>(memory)], T>(count, site);
  }
  template <typename T, uint32_t count>
  LocalTensor<T> Alloc(ASCEND_MODEL_SITE) {
    return Alloc<T>(count, site);
  }
  uint32_t GetCurAddr() const { return next_; }

 private:
  uint32_t next_ = 0;
};

template <typename T>
class GlobalTensor {
 public:
  using PrimType = T;

  void SetGlobalBuffer(T* buffer) { ref = {ascend_model::Element<T>::kType, buffer, 0, -1}; }
  void SetGlobalBuffer(T* buffer, uint64_t count) {
    SetGlobalBuffer(buffer);
    ref.size = count * sizeof(T);
  }
  GlobalTensor operator[](const uint64_t offset) const {
    GlobalTensor view = *this;
    view.ref.offset += offset * sizeof(T);
    return view;
  }
  template <typename U>
  GlobalTensor<U> ReinterpretCast() const {
    GlobalTensor<U> view;
    view.ref = {ascend_model::Element<U>::kType, ref.origin, ref.offset, ref.size};
    return view;
  }
  T GetValue(const uint64_t index, ASCEND_MODEL_SITE) const {
    return ascend_model::FromBits<T>(
        ascend_model::ReadGlobal({"GetValue", site}, (*this)[index].ref));
  }
  void SetValue(const uint64_t index, T value, ASCEND_MODEL_SITE) {
    ascend_model::WriteGlobal({"SetValue", site}, (*this)[index].ref, ascend_model::ToBits(value));
  }
  uint64_t GetSize() const { return ref.size < 0 ? 0 : (ref.size - ref.offset) / sizeof(T); }
  const T* GetPhyAddr() const {
    return reinterpret_cast<const T*>(static_cast<const char*>(ref.origin) + ref.offset);
  }

  ascend_model::GlobalRef ref;
};

template <typename T, CacheLine lines, DcciDst destination = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor, ASCEND_MODEL_SITE) {
  ascend_model::CleanScalarCache({"DataCacheCleanAndInvalid", site}, tensor.ref,
                                 lines == CacheLine::ENTIRE_DATA_CACHE);
}

}  // namespace AscendC
