#include "onnx/signatures.h"

#include <ranges>

namespace tosavk::onnx {
namespace {

constexpr std::string_view kDomain = "com.microsoft";

struct Signature {
  std::string_view op;
  size_t inputs = 0;
  // "name=value" is one that is only known to mean nothing at that value.
  std::string_view attributes;
  size_t gap_begin = 0, gap_end = 0;  // Inputs that are not known, though later ones are.
};

// clang-format off
constexpr Signature kSignatures[] = {
    {"Attention", 6, "num_heads unidirectional qkv_hidden_sizes mask_filter_value scale do_rotary=0 rotary_embedding_dim=0 past_present_share_buffer=0"},
    {"BiasAdd", 3},
    {"BiasGelu", 2},
    {"BiasSplitGelu", 2},
    {"DequantizeLinear", 3, "axis"},
    {"DynamicQuantizeLSTM", 12, "direction hidden_size activations activation_alpha activation_beta clip input_forget"},
    {"DynamicQuantizeMatMul", 5},
    {"EmbedLayerNormalization", 9, "epsilon mask_index_type"},
    {"FastGelu", 2},
    {"FusedConv", 4, "auto_pad dilations group kernel_shape pads strides activation activation_params"},
    {"FusedGemm", 3, "transA transB alpha beta activation activation_alpha activation_beta activation_gamma"},
    {"FusedMatMul", 2, "transA transB transBatchA transBatchB alpha"},
    {"GatherBlockQuantized", 4, "gather_axis quantize_axis block_size bits"},
    {"Gelu", 1},
    {"GemmFastGelu", 3},
    {"GroupNorm", 3, "groups epsilon activation channels_last"},
    {"GroupQueryAttention", 16, "num_heads kv_num_heads scale softcap causal local_window_size do_rotary rotary_interleaved smooth_softmax "
                                "qk_norm_epsilon q_norm_epsilon k_norm_epsilon qk_output=0 sliding_window_cache kv_cache_bit_width=0 "
                                "k_quant_type=NONE v_quant_type=NONE", 12, 14},
    {"MatMulBnb4", 3, "K N block_size quant_type training_mode transB=1"},
    {"MatMulIntegerToFloat", 7},
    {"MatMulNBits", 6, "K N bits block_size accuracy_level weight_prepacked=0", 4, 5},
    {"MoE", 6, "k normalize_routing_weights activation_type activation_alpha activation_beta swiglu_fusion swiglu_limit "
                "swiglu_limit_after_activation=0 use_sparse_mixer=0"},
    {"MultiHeadAttention", 8, "num_heads unidirectional mask_filter_value scale"},
    {"NhwcConv", 3, "auto_pad dilations group kernel_shape pads strides"},
    {"NhwcMaxPool", 1, "auto_pad dilations kernel_shape pads strides ceil_mode"},
    {"QAttention", 9, "num_heads unidirectional mask_filter_value scale do_rotary=0 past_present_share_buffer=0"},
    {"QEmbedLayerNormalization", 18, "epsilon"},
    {"QGemm", 9, "transA transB alpha"},
    {"QLinearAdd", 8},
    {"QLinearAveragePool", 5, "auto_pad kernel_shape pads strides ceil_mode count_include_pad channels_last"},
    {"QLinearConcat", SIZE_MAX, "axis"},
    {"QLinearConv", 9, "auto_pad dilations group kernel_shape pads strides channels_last"},
    {"QLinearGlobalAveragePool", 5, "channels_last"},
    {"QLinearLeakyRelu", 5, "alpha"},
    {"QLinearMul", 8},
    {"QLinearSigmoid", 5},
    {"QLinearSoftmax", 5, "axis opset"},
    {"QLinearWhere", 9},
    {"QMoE", 15, "k normalize_routing_weights activation_type activation_alpha activation_beta swiglu_fusion swiglu_limit "
                  "swiglu_limit_after_activation=0 use_sparse_mixer=0 expert_weight_bits block_size accuracy_level quant_type=int "
                  "weights_prepacked=0 weights_prepacked=-1", 8, 11},
    {"QuantizeLinear", 3, "axis"},
    {"QuickGelu", 1, "alpha"},
    {"RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim scale=1 is_packed_batching=0"},
    {"SkipGroupNorm", 5, "groups epsilon activation channels_last"},
    {"SkipLayerNormalization", 5, "epsilon"},
    {"SkipSimplifiedLayerNormalization", 4, "epsilon"},
};
// clang-format on

// Empty for a list.
std::string TextOf(const Attribute& attribute) {
  if (attribute.integers.size() == 1) return Format("{}", attribute.integers[0]);
  if (attribute.reals.size() == 1) return Format("{}", attribute.reals[0]);
  return attribute.texts.size() == 1 ? attribute.texts[0] : "";
}

bool Allows(const Signature& signature, const std::string& name, const Attribute& value) {
  const std::string setting = name + "=" + TextOf(value);
  return std::ranges::any_of(std::views::split(signature.attributes, ' '), [&](const auto& word) {
    return std::string_view(word) == name || std::string_view(word) == setting;
  });
}

}  // namespace

void CheckSignature(const Call& call) {
  const Node& node = call.node;
  if (node.domain != kDomain) return;
  const Signature* signature =
      std::ranges::find(kSignatures, std::string_view(node.op).substr(kDomain.size() + 1), &Signature::op);
  if (signature == std::end(kSignatures)) Unsupported("the operator is not supported");
  for (const Attribute& attribute : node.attributes) {
    if (const Attribute* value = call.Find(attribute.name);
        value && !Allows(*signature, attribute.name, *value))
      Unsupported("its attribute {} is not supported", Quote(attribute.name));
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (call.Has(i) && (i >= signature->inputs || (i >= signature->gap_begin && i < signature->gap_end)))
      Unsupported("its input {}, {}, is not supported", i, Quote(node.inputs[i]));
  }
}

}  // namespace tosavk::onnx
