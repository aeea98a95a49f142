# The curriculum's alpha by beta grid, small enough for a CPU: BERT-Tiny with an Adapter on FEVER.
# The whole grid trains the auxiliary model once for each seed.
name: curriculum_alpha_beta
dataset: fever
model: {backbone: "hf:google/bert_uncased_L-2_H-128_A-2", tuning: adapter}
train:
  steps: 400
  batch_size: 32
  optimizer: adamw
  lr: 3e-3
  weight_decay: 0.01
  schedule: linear
  warmup: 0.06
  clip_norm: 1
  eval_every: 100
seeds: [0, 1, 2]
table: {columns: [val.acc, test.acc, test.worst_class_acc]}
runs:
  - method: erm
  - method:
      name: curriculum
      alpha: {grid: [0.2, 0.5, 1.0]}
      beta: {grid: [0.5, 1.0, 1.5]}
      auxiliary: {train: {steps: 800, lr: 3e-4}}
