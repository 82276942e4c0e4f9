# The encoders, the seq2seq and PyramidDNN at full size against PyTorch, with batches shrunk for two cores:
#   zoo benchmark --suite cpu_text --out results/cpu_text
defaults:
  versus: torch
  variant: [eager, compile]
  samples: 2
  overrides: {device: cpu, cpu.threads: 2}

cases:
  - {config: [bert, ernie, xlnet, bert_pretrain], batch_size: 4, overrides: {data.max_length: 128}}
  - {config: seq2seq, batch_size: 512, overrides: {data.max_length: 32}}  # as the Transformer in cpu.yaml
  - {config: seq2seq, name: seq2seq_whole, overrides: {data.max_length: 25}}  # the recipe's 128 sentences
  - {config: pyramid_dnn, samples: 4, overrides: {data.max_length: 16}}
