# The big Transformer of PaddlePaddle/models 1.8 (published BLEU on newstest2014: 27.07).
base: transformer_base.yaml

model: {width: 1024, ffn_width: 4096, heads: 16, dropout: 0.3}
checkpoint: {keep: 20}  # the paper averages the last 20 checkpoints; each takes 2.4 GiB

demo:
  model: {width: 96, ffn_width: 192, heads: 6, dropout: 0}
  checkpoint: {keep: 5}
