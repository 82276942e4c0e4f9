// Memory, copies, streams and properties. All work is done at once, but waits are counted as if it were queued.
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "device.h"
#include "paddle/phi/backends/device_base.h"

State plugin_state;

namespace {

State& state = plugin_state;
int current_card = 0;

int64_t Setting(const char* variable, int64_t otherwise) {
  const char* value = getenv(variable);
  return value ? atoll(value) : otherwise;
}

template <class... Arguments>
C_Status Succeed(Arguments...) {
  return C_SUCCESS;
}

template <class... Arguments>
C_Status Wait(Arguments...) {
  state.num_waits += state.has_queued_work;
  state.has_queued_work = 0;
  return C_SUCCESS;
}

// Paddle takes success with a null pointer for out of memory, and any other status for a broken device.
C_Status Allocate(const C_Device, void** pointer, size_t size) {
  bool fits = state.used_bytes + static_cast<int64_t>(size) <= state.capacity_bytes;
  if (fits && posix_memalign(pointer, 256, size) == 0) {
    state.used_bytes += size;
  } else {
    *pointer = nullptr;
  }
  return C_SUCCESS;
}

C_Status Free(const C_Device, void* pointer, size_t size) {
  free(pointer);
  state.used_bytes -= size;
  return C_SUCCESS;
}

C_Status QueueUpload(const C_Device, C_Stream, void* target, const void* source, size_t size) {
  state.num_uploads++;
  memcpy(target, source, size);
  return C_SUCCESS;
}

C_Status QueueCopy(const C_Device, C_Stream, void* target, const void* source, size_t size) {
  state.num_copies++;
  state.has_queued_work = 1;
  memmove(target, source, size);
  return C_SUCCESS;
}

// The host can do nothing with a download but wait for it.
C_Status Download(const C_Device, C_Stream, void* target, const void* source, size_t size) {
  state.num_downloads++;
  usleep(state.stall_ms * 1000);
  memcpy(target, source, size);
  return Wait();
}

template <auto Copy>
C_Status Blocking(const C_Device device, void* target, const void* source, size_t size) {
  Wait();
  return Copy(device, nullptr, target, source, size);
}

void AddMemory(C_DeviceInterface* interface) {
  interface->device_memory_allocate = Allocate;
  interface->device_memory_deallocate = Free;
  interface->host_memory_allocate = [](const C_Device, void** pointer, size_t size) {
    *pointer = malloc(size);
    return C_SUCCESS;
  };
  interface->host_memory_deallocate = [](const C_Device, void* pointer, size_t) {
    free(pointer);
    return C_SUCCESS;
  };
  interface->device_memory_set = [](const C_Device, void* pointer, unsigned char value, size_t size) {
    memset(pointer, value, size);
    return C_SUCCESS;
  };
  interface->device_memory_stats = [](const C_Device, size_t* total, size_t* free) {
    *total = state.capacity_bytes;
    *free = state.capacity_bytes - state.used_bytes;
    return C_SUCCESS;
  };
  interface->device_min_chunk_size = [](const C_Device, size_t* size) {
    *size = 256;  // as on a CUDA card
    return C_SUCCESS;
  };
  interface->async_memory_copy_h2d = QueueUpload;
  interface->async_memory_copy_d2d = QueueCopy;
  interface->async_memory_copy_d2h = Download;
  interface->memory_copy_h2d = Blocking<QueueUpload>;
  interface->memory_copy_d2d = Blocking<QueueCopy>;
  interface->memory_copy_d2h = Blocking<Download>;
}

void AddStreams(C_DeviceInterface* interface) {
  interface->create_stream = [](const C_Device, C_Stream* stream) {
    *stream = reinterpret_cast<C_Stream>(1);
    return C_SUCCESS;
  };
  interface->create_event = [](const C_Device, C_Event* event) {
    *event = reinterpret_cast<C_Event>(1);
    return C_SUCCESS;
  };
  interface->destroy_stream = Succeed;
  interface->query_stream = Succeed;
  interface->record_event = Succeed;
  interface->destroy_event = Succeed;
  interface->query_event = Succeed;
  interface->stream_wait_event = Succeed;
  interface->synchronize_event = Wait;
  interface->synchronize_stream = Wait;
  interface->synchronize_device = Wait;
}

void AddCards(C_DeviceInterface* interface) {
  interface->set_device = [](const C_Device device) {
    current_card = device->id;
    return C_SUCCESS;
  };
  interface->get_device = [](const C_Device device) {
    device->id = current_card;
    return C_SUCCESS;
  };
  interface->get_device_count = [](size_t* count) {
    *count = state.num_cards;
    return C_SUCCESS;
  };
  interface->get_device_list = [](size_t* cards) {
    for (int64_t card = 0; card < state.num_cards; card++) cards[card] = card;
    return C_SUCCESS;
  };
  if (Setting("PLUGIN_HAS_PROPERTIES", 1)) {  // a vendor's plug-in may leave them out
    interface->get_device_properties = [](const C_Device, void* result) {
      auto& properties = *static_cast<phi::DeviceProp*>(result);
      properties.name = "Plug-in device";
      properties.deviceMajor = state.capability / 10;
      properties.deviceMinor = state.capability % 10;
      properties.totalGlobalMem = state.capacity_bytes;
      return C_SUCCESS;
    };
  }
}

}  // namespace

void InitPlugin(CustomRuntimeParams* parameters) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(parameters);
  // Paddle allows bfloat16 only on devices of a few names.
  parameters->device_type = getenv("PLUGIN_NAME") ? getenv("PLUGIN_NAME") : const_cast<char*>("npu");
  parameters->sub_device_type = const_cast<char*>("plug-in");
  state.capacity_bytes = Setting("PLUGIN_MIB", 8192) << 20;
  state.num_cards = Setting("PLUGIN_CARDS", 2);
  state.capability = Setting("PLUGIN_CAPABILITY", 80);
  state.has_no_code = Setting("PLUGIN_HAS_NO_CODE", 0);
  AddCards(parameters->interface);
  AddMemory(parameters->interface);
  AddStreams(parameters->interface);
  AddCollectives(parameters->interface);
  LendCpuKernels();
}
