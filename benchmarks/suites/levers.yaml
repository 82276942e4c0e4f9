# What our tuning gains over Paddle as installed, on a CPU. Run it with OMP_NUM_THREADS unset:
#   zoo benchmark --suite levers --out results/levers
defaults:
  versus: stock
  samples: 2
  overrides: {device: cpu}

cases:
  - {config: [vgg16_bn, se_resnext50], batch_size: 8, overrides: {data.image_size: 128}}
  - {config: lstm_ptb}
  - {config: transformer_base, batch_size: 256, overrides: {data.max_length: 32}}
