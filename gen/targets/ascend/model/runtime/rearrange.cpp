// Brcb, Gather, the transposes and CreateVecIndex.
#include <algorithm>
#include <cstring>

#include "lanes.h"
#include "numbers.h"

namespace ascend_model {
namespace {

constexpr int kListLength = AscendC::NCHW_CONV_ADDR_LIST_SIZE;

void MoveElement(int64_t to, int64_t from, int size) {
  Memory& ub = core->ub();
  for (uint8_t* bytes : {ub.data, ub.taint.data()}) {
    size == 2 ? memcpy(bytes + to, bytes + from, 2) : memcpy(bytes + to, bytes + from, 4);
  }
}

// Transposes 16 source rows, of a block each or half a block for 8-bit types.
void TransposeRepeat(const BlockList& dst, const BlockList& src, int64_t dst_offset,
                     int64_t src_offset, Footprint& overwritten) {
  const int size = SizeOf(src.blocks[0].dtype);
  const int row_bytes = size == 1 ? kBlockBytes / 2 : kBlockBytes;
  if (size == 1 && dst.high_half) dst_offset += row_bytes;
  if (size == 1 && src.high_half) src_offset += row_bytes;
  Footprint read, written;
  bool in_place = true;
  for (int i = 0; i < kListLength; ++i) {
    const int64_t from = src.blocks[i].address + src_offset,
                  to = dst.blocks[i].address + dst_offset;
    core->Touch(PIPE_V, kRead, src.blocks[i], {from, row_bytes});
    core->Touch(PIPE_V, kWrite, dst.blocks[i], {to, row_bytes});
    read.Add(from, row_bytes);
    written.Add(to, row_bytes);
    in_place &= from == to;
  }
  if (!in_place) RequireApart(written, read);
  RequireApart(overwritten, read);
  for (Range range : written.ranges()) overwritten.Add(range.begin, range.end - range.begin);

  for (uint8_t* bytes : {core->ub().data, core->ub().taint.data()}) {
    uint8_t columns[kListLength * kBlockBytes];
    for (int row = 0; row < kListLength; ++row) {
      const uint8_t* from = bytes + src.blocks[row].address + src_offset;
      for (int column = 0; column < row_bytes / size; ++column) {
        memcpy(columns + (column * kListLength + row) * size, from + column * size, size);
      }
    }
    for (int i = 0; i < kListLength; ++i) {
      memcpy(bytes + dst.blocks[i].address + dst_offset, columns + i * row_bytes, row_bytes);
    }
  }
}

}  // namespace

void BroadcastBlocks(Call call, int64_t repeats, Operand dst, const LocalRef& src) {
  Enter(call);
  RequireType(src.dtype, kMovableTypes);
  RequireNormalMaskMode();
  const int size = SizeOf(src.dtype), per_block = kBlockBytes / size;
  const Lanes lanes({static_cast<uint64_t>(kRepeatBytes / size), repeats, true}, {dst});
  if (repeats == 0) return;
  const Layout to = lanes.Lay(dst, UINT16_MAX);
  const Footprint read(src.address, repeats * kRepeatBlocks * size);
  core->Touch(PIPE_V, kRead, src, read);
  RequireApart(lanes.Write(to), read);
  for (const Piece& piece : lanes.pieces) {
    for (int i = 0; i < piece.count; ++i) {
      const int64_t element = piece.repeat * kRepeatBlocks + (piece.lane + i) / per_block;
      MoveElement(to.Address(piece) + i * size, src.address + element * size, size);
    }
  }
  lanes.Issue(kCosts.repeat);
}

void GatherElements(Call call, Extent extent, Operand dst, const LocalRef& src,
                    const LocalRef& offsets, int64_t base) {
  Enter(call);
  RequireType(src.dtype, kMovableTypes);
  const Lanes lanes(extent, {dst});
  if (lanes.pieces.empty()) return;
  const Layout to = lanes.Lay(dst, UINT16_MAX);
  const Layout table = {&offsets, sizeof(uint32_t), kBlockBytes,
                        lanes.per_repeat * int64_t{sizeof(uint32_t)}};
  const Footprint read_offsets = lanes.Read(table);

  std::vector<int64_t> addresses;
  for (const Piece& piece : lanes.pieces) {
    int64_t values[kMaxLanes], taints[kMaxLanes];
    Load(kU32, table.Data(piece), piece.count, values);
    Load(kU32, table.Taint(piece), piece.count, taints);
    for (int i = 0; i < piece.count; ++i) {
      if (taints[i])
        Fault("uninitialised data", "uses it as the offset of element %zu", addresses.size());
      if ((base | values[i]) & (to.size - 1)) {
        Fault("misaligned", "has base %ld and byte offset %ld, for %d-byte elements", base,
              values[i], to.size);
      }
      addresses.push_back(src.address + base + values[i]);
    }
  }
  const auto [lowest, highest] = std::minmax_element(addresses.begin(), addresses.end());
  core->RequireInside(src, {*lowest, *highest + to.size}, kRead, kBlockBytes);
  std::vector<uint8_t> gathered(*highest - *lowest + 1);
  for (int64_t address : addresses) gathered[address - *lowest] = true;
  Footprint read;
  for (int64_t address = *lowest; address <= *highest; address += to.size) {
    if (gathered[address - *lowest]) read.Add(address, to.size);
  }
  core->Touch(PIPE_V, kRead, src, read);
  const Footprint written = lanes.Write(to);
  RequireApart(written, read);
  RequireApart(written, read_offsets);

  auto address = addresses.begin();
  for (const Piece& piece : lanes.pieces) {
    for (int i = 0; i < piece.count; ++i)
      MoveElement(to.Address(piece) + i * to.size, *address++, to.size);
  }
  lanes.Issue(kCosts.gather_repeat);
}

void CountUp(Call call, Extent extent, Operand dst, uint64_t first) {
  Enter(call);
  const DType dtype = dst.tensor->dtype;
  RequireType(dtype, kArithmeticTypes);
  const Lanes lanes(extent, {dst});
  if (lanes.pieces.empty()) return;
  const Layout to = lanes.Lay(dst);
  // The scalar pipe writes the first block, and the vector unit adds its way on from there.
  const Piece& head = lanes.pieces.front();
  core->Touch(PIPE_S, kWrite, *dst.tensor,
              {to.Address(head), std::min<int64_t>(head.count * to.size, kBlockBytes)});
  core->pipeline.Issue(PIPE_S, kBlockBytes / to.size * kCosts.scalar_local_access);
  core->BuiltInSync(HardEvent::S_V);
  lanes.Write(to);
  for (const Piece& piece : lanes.pieces) {
    for (int i = 0; i < piece.count; ++i) {
      const int64_t index = piece.repeat * lanes.per_repeat + piece.lane + i;
      if (kTypes[dtype].is_float) {
        const float value = Widen<float>(dtype, first) + index;
        Store(dtype, &value, 1, to.Data(piece) + i * to.size);
      } else {
        const int64_t value = Widen<int64_t>(dtype, first) + index;
        Store(dtype, &value, 1, to.Data(piece) + i * to.size);
      }
    }
    memset(to.Taint(piece), 0, piece.count * to.size);
  }
  lanes.Issue(kCosts.vector_start + kCosts.vector_latency);  // a barrier follows each repeat
}

void TransposeBlocks(Call call, int64_t repeats, const BlockList& dst, const BlockList& src) {
  Enter(call);
  RequireType(src.blocks[0].dtype, kFloatTypes | kShiftTypes | 1 << kI8 | 1 << kU8);
  if (repeats == 0) return;
  Footprint overwritten;
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    // A lone repeat already starts one stride in.
    const int64_t step = (repeats == 1 ? 1 : repeat) * kBlockBytes;
    TransposeRepeat(dst, src, step * dst.repeat_stride, step * src.repeat_stride, overwritten);
  }
  core->pipeline.Issue(PIPE_V, kCosts.vector_start + repeats * kCosts.slow_repeat);
}

void TransposeTile(Call call, const LocalRef& dst, const LocalRef& src) {
  Enter(call);
  RequireType(src.dtype, kBitwiseTypes | 1 << kF16);
  BlockList to = {}, from = {};
  for (int row = 0; row < kListLength; ++row) {
    (to.blocks[row] = dst).address += row * kBlockBytes;
    (from.blocks[row] = src).address += row * kBlockBytes;
  }
  TransposeBlocks(call, 1, to, from);
}

LocalRef TensorAtAddress(uint64_t address, DType dtype) {
  return {TPosition::VECCALC, dtype, -1, static_cast<int64_t>(address), 0, core->ub().high_water};
}

}  // namespace ascend_model
