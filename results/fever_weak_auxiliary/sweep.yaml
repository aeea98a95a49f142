# The curriculum on FEVER under the conditions that favour it: a weak auxiliary model, several
# passes over the data and small alphas. The variant `random` draws as many examples, but blindly.
dataset: fever
model: {backbone: "hf:google/bert_uncased_L-2_H-128_A-2", tuning: lora}
train:
  steps: 1200
  batch_size: 32
  optimizer: adamw
  lr: 3e-3
  weight_decay: 0.01
  schedule: linear
  warmup: 0.06
  clip_norm: 1
  eval_every: 300
select: [acc, last]
seeds: [0, 1, 2]
table: {columns: [val.acc, test.acc, test.worst_class_acc, measures.round_distance]}
runs:
  - method: erm
  - method:
      name: curriculum
      auxiliary: &weak {train: {steps: 200, lr: 3e-4}}
      alpha: {grid: [0.1, 0.25]}
      beta: 0.5
  - method: {name: curriculum, auxiliary: *weak, alpha: 0.1, beta: 0.5, variant: random}
