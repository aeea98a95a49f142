# Every method on bias scores, small enough for a CPU: BERT-Tiny with an Adapter on FEVER.
name: fever_debiasing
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
table: {columns: [trains_once, val.acc, test.acc, test.worst_class_acc]}
runs:
  - method: erm
  - method:
      name:
        grid: [focal, bias_reweight, bias_reweight_anneal, poe, poe_ce, bias_experts,
               confidence_regularization, curriculum]
      auxiliary: {train: {steps: 800, lr: 3e-4}}
