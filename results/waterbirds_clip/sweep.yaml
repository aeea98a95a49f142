# The RN50 half of the CPT paper's Table 2, on cached image embeddings and so without augmentation.
# The text prompts take 300 steps, where the paper takes 15,000, and the attention pool takes 200 of
# Yang et al.'s 11,400. The other recipes are their authors', as in paper/cpt_table2.yaml.
dataset: waterbirds
model: {backbone: "open_clip:RN50/openai", image_size: 224, tuning: head}
train: {epochs: 100, batch_size: 128, lr: 1e-3, weight_decay: 5e-5}
seeds: [0, 1, 2]
runs:
  - {method: zero_shot, seeds: [0]}
  - method: {name: dfr, first_stage_budget: 0}
  - method: {name: fairer_clip, tau_z: 0.3, gamma: 6e-4}
  - method: {grid: [erm, contrastive_adapter]}
    model: {tuning: feature_adapter}
  - method: erm
    model: &prompt
      tuning: {name: text_prompt, length: 16, initial_text: "a type of bird, a photo of a"}
    train: &short
      {steps: 300, lr: 1e-2, weight_decay: 1e-2, schedule: cosine, warmup: 0.05, clip_norm: 1}
  - method: {grid: [group_dro, {name: cpt, c: {grid: [[1, 1, 1, 1], [2, 1, 1, 1.5]]}}]}
    model: *prompt
    train: *short
  - method: {grid: [erm, cpt]}
    model: {tuning: projection}
    train: &pool {steps: 200, lr: 1e-4, weight_decay: 1e-5, eval_every: 50}
  - method:
      grid:
        - group_dro
        - clip_finetune
        - {name: clip_spurious, attribute_names: [bird on land, bird on water]}
    model: {tuning: projection}
    train: {<<: *pool, sampler: balanced}
