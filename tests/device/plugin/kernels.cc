// Registers every CPU kernel for the card, in the half types too.
#include <algorithm>
#include <array>
#include <set>
#include <sstream>

#include "host_call.h"
#include "paddle/phi/core/kernel_context.h"

namespace {

using Tensors = std::vector<const Tensor*>;
using OptionalTensor = paddle::optional<Tensor>;
using OptionalTensors = paddle::optional<Tensors>;

constexpr size_t kMaxKernels = 6000;
std::deque<LentKernel> lent;

// Paddle has these for every device, and they launch nothing.
const std::set<std::string> kNotLent = {"data", "empty", "empty_like", "feed", "fetch", "full_int_array", "memcpy",
                                        "memcpy_d2h", "memcpy_h2d", "shadow_feed", "shadow_feed_tensors", "shape",
                                        "shape64", "share_buffer", "share_data"};
// On a card these take float32 parameters or statistics beside half inputs.
const std::set<std::string> kMixedTypes = {"batch_norm", "batch_norm_grad", "batch_norm_infer", "layer_norm",
                                           "layer_norm_grad", "instance_norm", "instance_norm_grad", "group_norm_grad"};
const std::array kTypes = {DataType::BOOL, DataType::UINT8, DataType::INT8, DataType::INT16, DataType::INT32,
                           DataType::INT64, DataType::FLOAT16, DataType::BFLOAT16, DataType::FLOAT32,
                           DataType::FLOAT64};

// Static graphs: the arguments come in a context.
void CallWithContext(LentKernel& kernel, phi::KernelContext* given) {
  HostCall call(kernel, given->GetDeviceContext<phi::DeviceContext>());
  phi::KernelContext context(call.host());
  for (size_t i = 0; i < given->InputsSize(); i++) {
    context.EmplaceBackInputWithoutSetRange(call.Input(static_cast<const Tensor*>(given->MutableInputAt(i))));
  }
  for (size_t i = 0; i < given->OutputsSize(); i++) {
    context.EmplaceBackOutputWithoutSetRange(call.Output(given->MutableOutputAt<Tensor>(i)));
  }
  for (size_t i = 0; i < given->AttrsSize(); i++) context.EmplaceBackAttr(given->AttrAt(i));
  for (size_t i = 0; i < kernel.cpu.args_def().input_defs().size(); i++) {
    context.AssignInputRange(std::pair(given->InputRangeAt(i)), i);
  }
  for (size_t i = 0; i < kernel.cpu.args_def().output_defs().size(); i++) {
    context.AssignOutputRange(std::pair(given->OutputRangeAt(i)), i);
  }
  kernel.cpu(&context);
  call.StoreResults();
}

// Eager mode calls a kernel as a plain function of (context, inputs..., attributes..., outputs...).
// On x86-64 Linux, floats travel in eight registers of their own. Every other argument is one word: the first six in
// registers, and the rest on the stack. So one signature fits every kernel.
struct StackWords {
  void* words[40];
};
using AnyKernel = void (*)(void*, void*, void*, void*, void*, void*, double, double, double, double, double, double,
                           double, double, StackWords);

// Points the words of the tensors at their stand-ins on the host, and keeps the lists that it makes for that.
class Arguments {
 public:
  Arguments(HostCall& call, const phi::KernelArgsDef& signature, void** word) : call_(call) {
    *word++ = call.host();
    for (auto& input : signature.input_defs()) ReplaceInput(input.type_index, *word++);
    for (auto& attribute : signature.attribute_defs()) {
      word += attribute.type_index != phi::AttributeType::FLOAT32 && attribute.type_index != phi::AttributeType::FLOAT64;
    }
    for (auto& output : signature.output_defs()) ReplaceOutput(output.type_index, *word++);
  }

 private:
  Tensors OnHost(const Tensors& tensors) {
    Tensors result;
    for (auto* tensor : tensors) result.push_back(call_.Input(tensor));
    return result;
  }

  void ReplaceInput(std::type_index kind, void*& word) {
    if (kind == typeid(Tensor)) {
      word = const_cast<Tensor*>(call_.Input(static_cast<Tensor*>(word)));
    } else if (kind == typeid(Tensors)) {
      word = &lists_.emplace_back(OnHost(*static_cast<Tensors*>(word)));
    } else if (kind == typeid(OptionalTensor)) {
      if (auto& tensor = *static_cast<OptionalTensor*>(word)) word = &optionals_.emplace_back(*call_.Input(&*tensor));
    } else if (auto& tensors = *static_cast<OptionalTensors*>(word)) {
      word = &optional_lists_.emplace_back(OnHost(*tensors));
    }
  }

  void ReplaceOutput(std::type_index kind, void*& word) {
    if (kind == typeid(Tensor*)) {
      word = call_.Output(static_cast<Tensor*>(word));
      return;
    }
    auto& outputs = output_lists_.emplace_back();
    for (Tensor* tensor : *static_cast<std::vector<Tensor*>*>(word)) outputs.push_back(call_.Output(tensor));
    word = &outputs;
  }

  HostCall& call_;
  std::deque<Tensors> lists_;
  std::deque<OptionalTensor> optionals_;
  std::deque<OptionalTensors> optional_lists_;
  std::deque<std::vector<Tensor*>> output_lists_;
};

[[gnu::noinline]] void CallWithWords(void* a, void* b, void* c, void* d, void* e, void* f, double s, double t, double u,
                                     double v, double w, double x, double y, double z, const StackWords& rest,
                                     size_t index) {
  void* words[46] = {a, b, c, d, e, f};
  memcpy(words + 6, rest.words, sizeof rest);
  LentKernel& kernel = lent[index];
  HostCall call(kernel, *static_cast<phi::DeviceContext*>(a));
  Arguments arguments(call, kernel.cpu.args_def(), words);
  StackWords stack;
  memcpy(stack.words, words + 6, sizeof stack);
  auto function = kernel.cpu.GetVariadicKernelFn<AnyKernel>();
  function(words[0], words[1], words[2], words[3], words[4], words[5], s, t, u, v, w, x, y, z, stack);
  call.StoreResults();
}

// Paddle tells such a function nothing of which kernel it is, so each kernel gets a function of its own.
template <size_t Index>
void Entry(void* a, void* b, void* c, void* d, void* e, void* f, double s, double t, double u, double v, double w,
           double x, double y, double z, StackWords rest) {
  CallWithWords(a, b, c, d, e, f, s, t, u, v, w, x, y, z, rest, Index);
}

template <size_t... Indices>
AnyKernel EntryAt(size_t index, std::index_sequence<Indices...>) {
  static const std::array<AnyKernel, kMaxKernels> entries = {Entry<Indices>...};
  return entries.at(index);
}

bool HasOnlyDenseTensors(const phi::KernelArgsDef& signature) {
  auto is_input = [](auto& argument) {
    auto kind = argument.type_index;
    return kind == typeid(Tensor) || kind == typeid(Tensors) || kind == typeid(OptionalTensor) ||
           kind == typeid(OptionalTensors);
  };
  auto is_output = [](auto& argument) {
    return argument.type_index == typeid(Tensor*) || argument.type_index == typeid(std::vector<Tensor*>);
  };
  return std::all_of(signature.input_defs().begin(), signature.input_defs().end(), is_input) &&
         std::all_of(signature.output_defs().begin(), signature.output_defs().end(), is_output);
}

phi::KernelArgsDef OnCard(const LentKernel& kernel) {
  phi::KernelArgsDef signature = kernel.cpu.args_def();
  bool is_adam = kernel.name.find("adam") != std::string::npos;  // it keeps its powers of beta on the host
  for (auto& input : signature.input_defs()) {
    if (input.backend != phi::Backend::ALL_BACKEND) {
      input.backend = is_adam ? phi::Backend::ALL_BACKEND : phi::Backend::CUSTOM;
    }
    if (kernel.is_widened && input.dtype == DataType::FLOAT32) input.dtype = kernel.type;
  }
  for (auto& output : signature.output_defs()) {
    output.backend = phi::Backend::CUSTOM;
    if (kernel.is_widened && output.dtype == DataType::FLOAT32) output.dtype = kernel.type;
  }
  return signature;
}

void Lend(const std::string& name, phi::KernelKeyMap& variants, DataType type) {
  phi::KernelKey key(phi::Backend::CUSTOM, phi::DataLayout::ALL_LAYOUT, type);
  auto found = variants.find({phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, type});
  bool is_widened = IsHalf(type) && found == variants.end();
  if (is_widened) found = variants.find({phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, DataType::FLOAT32});
  if (found == variants.end() || variants.count(key)) return;
  const phi::Kernel& cpu = found->second;
  if (cpu.GetKernelRegisteredType() != phi::KernelRegisteredType::FUNCTION || !HasOnlyDenseTensors(cpu.args_def())) {
    return;
  }
  AnyKernel entry = EntryAt(lent.size(), std::make_index_sequence<kMaxKernels>());
  LentKernel& kernel = lent.emplace_back(LentKernel{name, type, cpu, is_widened, kMixedTypes.count(name) > 0});
  phi::Kernel own([&kernel](phi::KernelContext* context) { CallWithContext(kernel, context); },
                  reinterpret_cast<void*>(entry));
  *own.mutable_args_def() = OnCard(kernel);
  variants[key] = own;
}

}  // namespace

void LendCpuKernels() {
  for (auto& [name, variants] : phi::KernelFactory::Instance().kernels()) {
    if (kNotLent.count(name)) continue;
    for (DataType type : kTypes) Lend(name, variants, type);
  }
}

// A line of "name type count" for each kernel that ran since the last call.
extern "C" const char* plugin_take_calls() {
  static std::string text;
  std::ostringstream lines;
  for (LentKernel& kernel : lent) {
    if (kernel.num_calls) lines << kernel.name << ' ' << kernel.type << ' ' << std::exchange(kernel.num_calls, 0) << '\n';
  }
  text = lines.str();
  return text.c_str();
}
