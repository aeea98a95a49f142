# The image methods that train a head on frozen features, at the CPT paper's size.
# Run `bench data get waterbirds` first, or add --set dataset.root=FOLDER.
dataset: waterbirds
model: {backbone: "hf:google/vit-base-patch16-224", image_size: 224, tuning: head}
train: {steps: 600, batch_size: 128, lr: {loguniform: [1e-3, 1e-1]}}
search: {algorithm: random, draws: 4, method_spaces: true}
seeds: [0, 1, 2]
runs:
  - method: {grid: [erm, balanced, upweight, subsample, group_dro, pde, mgda, cpt, cgd]}
  - method: {name: dfr, first_stage_budget: 0}   # ERM cannot change frozen features.
  - method: {grid: [afr, jtt, lff, ssa, cvar_dro, spectral_decoupling, mixup]}
  - method: {grid: [crt, self, ula]}
  - method: {name: logit_adjustment, by: group}
  - {method: {name: group_head, balance: [1]}, train: {sampler: every_group}}
  - method: {grid: [irm, vrex, fishr, fish]}
  - method: pgi
  - method: {name: pgi, penalty_weight: 0}       # A control, which has only PGI's sampler.
  - method:
      name:
        grid: [focal, bias_reweight, bias_reweight_anneal, poe, poe_ce, bias_experts,
               confidence_regularization, curriculum]
      auxiliary: {tuning: head, train: {steps: 100, batch_size: 128, lr: 0.01}}
