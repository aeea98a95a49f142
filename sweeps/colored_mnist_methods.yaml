# Every method that needs no CLIP, on Correct-n-Contrast's Colored MNIST with LeNet-5. Each gets the
# same steps and the same number of configurations. Run `bench data get colored_mnist` first.
# To be quick, it trains for 1,000 steps with Adam, and validates on 100 images of each group.
dataset: {name: colored_mnist, variant: cnc, subsample: {val: 2500}}
model: {backbone: lenet, image_size: 32, tuning: full}
train: {steps: 1000, batch_size: 64, optimizer: adam, lr: {loguniform: [5e-4, 5e-3]}, eval_every: 250}
search: {algorithm: random, draws: 2, seed: 10, method_spaces: true}   # This seed's two draws lie well apart.
select: acc                            # The colours are balanced there. The worst of 25 groups is often 0.
seeds: [0, 1, 2]
table: {columns: [acc, worst_group_acc]}
runs:
  - method: {grid: [erm, balanced, upweight, subsample, group_dro, pde, mgda, cpt, cgd]}
  - method: {name: group_head, balance: [1]}
    train: {sampler: balanced}         # Natural batches show it too few of the small groups.
  - method: {name: logit_adjustment, by: group}
  - method: {grid: [dfr, afr, crt, self, lff, ssa, ula, cnc, pgi, cim, cvar_dro, spectral_decoupling]}
  # One training image in 200 has another colour, so it takes more repeats than usual to balance.
  - method: {name: jtt, repeats: {choice: [200, 600]}}
  - method: {grid: [irm, ib_irm, vrex, fishr, coral, mmd, fish, mixup, lisa, dm_ada, disc]}
  - method:
      name:
        grid: [focal, bias_reweight, bias_reweight_anneal, poe, poe_ce, bias_experts,
               confidence_regularization, curriculum]
      auxiliary: {tuning: full, train: {steps: 200, lr: 1e-3}}
