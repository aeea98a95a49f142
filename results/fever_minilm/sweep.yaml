# Full tuning, Adapter and LoRA on FEVER, the last two with and without the curriculum, all with
# the same number of steps. It takes about an hour of one CPU core.
name: fever_minilm
dataset: fever
model: {backbone: "hf:cross-encoder/ms-marco-MiniLM-L6-v2"}
train:
  steps: 240
  batch_size: 16
  optimizer: adamw
  lr: 1e-3
  weight_decay: 0.01
  schedule: linear
  warmup: 0.06
  clip_norm: 1
  eval_every: 80
seeds: [0, 1, 2]
table: {columns: [share, val.acc, test.acc, test.worst_class_acc]}
runs:
  - method: erm
    model: {tuning: full}
    train: {lr: 1e-4}
  - method:
      grid:
        - erm
        - {name: curriculum, auxiliary: {train: {steps: 800, lr: 3e-4}}}
    model:
      tuning: {grid: [adapter, {name: lora, scale: 32}]}
