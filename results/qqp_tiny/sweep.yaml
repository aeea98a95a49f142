# QQP and PAWS, small enough for a CPU: BERT-Tiny with LoRA, with and without the curriculum.
name: qqp_tiny
dataset: qqp
model:
  backbone: "hf:google/bert_uncased_L-2_H-128_A-2"
  tuning: {name: lora, scale: 32}
train:
  steps: 800
  batch_size: 32
  optimizer: adamw
  lr: 3e-3
  weight_decay: 0.01
  schedule: linear
  warmup: 0.06
  clip_norm: 1
  eval_every: 400
seeds: [0, 1, 2]
runs:
  - method: erm
  - method: {name: curriculum, auxiliary: {train: {steps: 1000, lr: 3e-4}}}
