// One call of a CPU kernel on the card's tensors.
//
// The kernel reads the card's memory where it lies. A half type that it lacks is widened to float32, and the result
// is rounded. What the kernel allocates is on the host, so the card's allocator sees results and no workspaces.
#pragma once

#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "device.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_factory.h"
#include "paddle/phi/core/tensor_utils.h"

using phi::DataType;
using Tensor = phi::DenseTensor;

struct LentKernel {
  std::string name;
  DataType type;
  phi::Kernel cpu;
  bool is_widened;
  bool takes_mixed_types;
  int64_t num_calls = 0;
};

inline bool IsHalf(DataType type) { return type == DataType::FLOAT16 || type == DataType::BFLOAT16; }

class HostCall {
 public:
  // Random numbers come from the card's generator, whose state recomputation saves and restores.
  HostCall(LentKernel& kernel, const phi::DeviceContext& card)
      : kernel_(kernel), card_(card), host_(phi::DeviceContextPool::Instance().Get(phi::CPUPlace())) {
    if (plugin_state.calls_to_oom > 0 && --plugin_state.calls_to_oom == 0) {
      Tensor too_large;
      card.Alloc(&too_large.Resize({plugin_state.capacity_bytes + 1}), DataType::UINT8);
    }
    host_generator_ = host_->GetGenerator();
    host_->SetGenerator(card.GetGenerator());
    kernel.num_calls++;
    plugin_state.num_calls++;
    plugin_state.has_queued_work = 1;
  }

  ~HostCall() { host_->SetGenerator(host_generator_); }

  phi::DeviceContext* host() { return host_; }

  const Tensor* Input(const Tensor* tensor) {
    if (tensor == nullptr) return nullptr;
    if (kernel_.is_widened && !kernel_.takes_mixed_types && tensor->dtype() == DataType::FLOAT32) {
      PADDLE_THROW(common::errors::InvalidArgument("%s got float32 beside a half type, which a card's kernel refuses.",
                                                   kernel_.name));
    }
    Tensor* stand_in = OnHost(*tensor, /*is_read=*/true);
    // On a card, Paddle frees a factor that no gradient needs. The CPU's kernel still asks for its memory.
    if (kernel_.name == "multiply_grad" && !stand_in->initialized()) host_->Alloc(stand_in, stand_in->dtype());
    return stand_in;
  }

  Tensor* Output(Tensor* tensor) {
    if (tensor == nullptr) return nullptr;
    results_.emplace_back(OnHost(*tensor, /*is_read=*/false), tensor);
    return results_.back().first;
  }

  void StoreResults() {
    for (auto [result, target] : results_) {
      if (result->Holder()) Store(*result, target);
    }
  }

 private:
  template <class From, class To>
  static void Convert(const void* source, void* target, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
      static_cast<To*>(target)[i] = To(static_cast<float>(static_cast<const From*>(source)[i]));
    }
  }

  // A tensor that is both read and written gets one stand-in, so that the kernel sees that it works in place.
  Tensor* OnHost(const Tensor& tensor, bool is_read) {
    auto [place, is_new] = stand_ins_.try_emplace(&tensor);
    Tensor& stand_in = place->second;
    if (!is_new) return &stand_in;
    auto meta = tensor.meta();
    if (kernel_.is_widened && IsHalf(tensor.dtype())) {
      meta.dtype = DataType::FLOAT32;
      meta.offset = 0;
      *phi::DenseTensorUtils::GetMutableMeta(&stand_in) = meta;
      if (is_read && tensor.Holder() && tensor.Holder()->ptr()) {
        auto widen = tensor.dtype() == DataType::FLOAT16 ? Convert<phi::dtype::float16, float>
                                                         : Convert<phi::dtype::bfloat16, float>;
        widen(tensor.data(), host_->Alloc(&stand_in, DataType::FLOAT32), tensor.numel());
      }
    } else if (tensor.Holder()) {
      stand_in = Tensor(Alias(tensor.Holder()), meta);
    } else {
      *phi::DenseTensorUtils::GetMutableMeta(&stand_in) = meta;
    }
    return &stand_in;
  }

  // The same bytes, said to be on the host.
  std::shared_ptr<phi::Allocation> Alias(const std::shared_ptr<phi::Allocation>& memory) {
    auto& alias = aliases_[memory];
    if (!alias) alias = std::make_shared<phi::Allocation>(memory->ptr(), memory->size(), phi::CPUPlace());
    return alias;
  }

  void Store(const Tensor& result, Tensor* target) {
    for (auto& [memory, alias] : aliases_) {
      if (result.Holder() == alias) {  // it was written in place, or shares an input's memory
        *target = Tensor(memory, result.meta());
        return;
      }
    }
    bool is_rounded = kernel_.is_widened && IsHalf(target->dtype()) && result.dtype() == DataType::FLOAT32;
    DataType type = is_rounded ? target->dtype() : result.dtype();
    target->Resize(result.dims());
    void* memory = card_.Alloc(target, type);
    size_t num_bytes = result.numel() * phi::SizeOf(type);
    if (num_bytes == 0) return;
    if (plugin_state.has_no_code) {
      memset(memory, 0, num_bytes);
    } else if (is_rounded) {
      auto round = type == DataType::FLOAT16 ? Convert<float, phi::dtype::float16> : Convert<float, phi::dtype::bfloat16>;
      round(result.data(), memory, result.numel());
    } else {
      memcpy(memory, result.data(), num_bytes);
    }
  }

  LentKernel& kernel_;
  const phi::DeviceContext& card_;
  phi::DeviceContext* host_;
  phi::Generator* host_generator_;
  std::map<const Tensor*, Tensor> stand_ins_;
  std::map<std::shared_ptr<phi::Allocation>, std::shared_ptr<phi::Allocation>> aliases_;
  std::vector<std::pair<Tensor*, Tensor*>> results_;
};
