// The collectives of Paddle's `xccl` backend, between processes that share a block of memory.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <random>

#include "device.h"
#include "paddle/phi/common/bfloat16.h"
#include "paddle/phi/common/float16.h"

namespace {

constexpr size_t kMaxRanks = 8;
constexpr size_t kSlotBytes = 1 << 20;
constexpr size_t kNameBytes = 64;

struct Shared {
  std::atomic<uint64_t> num_arrivals;
  alignas(64) char slots[kMaxRanks][kSlotBytes];
};

}  // namespace

struct C_CCLComm_st {
  Shared* shared;
  size_t rank;
  size_t size;
  uint64_t num_meetings;

  // As with NCCL, a rank that never comes is waited for for ever.
  void Meet() {
    shared->num_arrivals++;
    num_meetings++;
    while (shared->num_arrivals < num_meetings * size) usleep(50);
  }

  // Each rank shows its bytes, a slot at a time, and `read(offset, length)` sees those of all.
  template <class Read>
  C_Status Show(const void* own, size_t num_bytes, Read read) {
    for (size_t offset = 0; offset < num_bytes; offset += kSlotBytes) {
      size_t length = std::min(kSlotBytes, num_bytes - offset);
      memcpy(shared->slots[rank], static_cast<const char*>(own) + offset, length);
      Meet();
      read(offset, length);
      Meet();
    }
    plugin_state.has_queued_work = 1;
    return C_SUCCESS;
  }
};

namespace {

size_t ItemBytes(C_DataType type) {
  switch (type) {
    case BOOL: case UINT8: case INT8: return 1;
    case UINT16: case INT16: case FLOAT16: case BFLOAT16: return 2;
    case UINT32: case INT32: case FLOAT32: return 4;
    case COMPLEX128: return 16;
    default: return 8;
  }
}

C_Status NewName(C_CCLRootId* id) {
  snprintf(static_cast<char*>(id->data), kNameBytes, "/paddle-zoo-plugin-%d-%u", getpid(), std::random_device()());
  return C_SUCCESS;
}

C_Status Join(size_t size, C_CCLRootId* id, size_t rank, C_CCLComm* result) {
  const char* name = static_cast<const char*>(id->data);
  int file = shm_open(name, O_CREAT | O_RDWR, 0600);
  if (size > kMaxRanks || file < 0 || ftruncate(file, sizeof(Shared)) != 0) return C_FAILED;
  void* memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED) return C_FAILED;
  *result = new C_CCLComm_st{static_cast<Shared*>(memory), rank, size, 0};
  (*result)->Meet();
  shm_unlink(name);
  return C_SUCCESS;
}

template <class Item>
C_Status Reduce(const void* own, void* result, size_t count, C_CCLReduceOp operation, C_CCLComm group) {
  return group->Show(own, count * sizeof(Item), [&](size_t offset, size_t length) {
    Item* totals = static_cast<Item*>(result) + offset / sizeof(Item);
    memcpy(static_cast<void*>(totals), group->shared->slots[0], length);
    for (size_t rank = 1; rank < group->size; rank++) {
      const Item* items = reinterpret_cast<const Item*>(group->shared->slots[rank]);
      for (size_t i = 0; i < length / sizeof(Item); i++) {
        totals[i] = operation == SUM ? Item(totals[i] + items[i]) : std::max(totals[i], items[i]);
      }
    }
  });
}

C_Status AllReduce(void* own, void* result, size_t count, C_DataType type, C_CCLReduceOp operation, C_CCLComm group,
                   C_Stream) {
  if (operation != SUM && operation != MAX) return C_ERROR;
  switch (type) {
    case FLOAT16: return Reduce<phi::dtype::float16>(own, result, count, operation, group);
    case BFLOAT16: return Reduce<phi::dtype::bfloat16>(own, result, count, operation, group);
    case FLOAT32: return Reduce<float>(own, result, count, operation, group);
    case FLOAT64: return Reduce<double>(own, result, count, operation, group);
    case INT32: return Reduce<int32_t>(own, result, count, operation, group);
    case INT64: return Reduce<int64_t>(own, result, count, operation, group);
    default: return C_ERROR;
  }
}

C_Status Broadcast(void* buffer, size_t count, C_DataType type, size_t root, C_CCLComm group, C_Stream) {
  return group->Show(buffer, count * ItemBytes(type), [&](size_t offset, size_t length) {
    memcpy(static_cast<char*>(buffer) + offset, group->shared->slots[root], length);
  });
}

C_Status AllGather(void* own, void* result, size_t count, C_DataType type, C_CCLComm group, C_Stream) {
  size_t num_bytes = count * ItemBytes(type);
  return group->Show(own, num_bytes, [&](size_t offset, size_t length) {
    for (size_t rank = 0; rank < group->size; rank++) {
      memcpy(static_cast<char*>(result) + rank * num_bytes + offset, group->shared->slots[rank], length);
    }
  });
}

}  // namespace

void AddCollectives(C_DeviceInterface* interface) {
  interface->xccl_get_unique_id_size = [](size_t* size) {
    *size = kNameBytes;
    return C_SUCCESS;
  };
  interface->xccl_get_unique_id = NewName;
  interface->xccl_comm_init_rank = Join;
  interface->xccl_destroy_comm = [](C_CCLComm) { return C_SUCCESS; };
  interface->xccl_all_reduce = AllReduce;
  interface->xccl_broadcast = Broadcast;
  interface->xccl_all_gather = AllGather;
}
