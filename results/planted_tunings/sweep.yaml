# Does parameter-efficient tuning rely on a shortcut more than full fine-tuning does?
# This is ERM under every text tuning, on the task of planted_alpha_beta.
dataset: {name: sst2, planted_shortcut: 0.9, subsample: {train: 8000, val: 1000}}
model: {backbone: "hf:google/bert_uncased_L-2_H-128_A-2", tuning: lora}
train:
  steps: 1000
  batch_size: 32
  optimizer: adamw
  lr: 3e-3
  weight_decay: 0.01
  schedule: linear
  warmup: 0.06
  clip_norm: 1
  eval_every: 200
select: [acc, last]
seeds: [0, 1, 2]
method: erm
runs:
  - model: {tuning: full}
    train: {lr: 3e-4}
  - model: {tuning: {grid: [adapter, lora, adalora, bitfit]}}
  - model: {tuning: {name: {grid: [prompt, prefix]}, length: 8}}
