# Tables 1 to 13 of Lee, Kim, Mok and Lee, "Curriculum Debiasing: Toward Robust Parameter-Efficient
# Fine-Tuning Against Dataset Biases", 2025. The figures are theirs, in percent and as printed: each
# is the median of three runs. The GLUE sizes are GLUE's own.
source: Lee, Kim, Mok and Lee (2025)

models:
  - &bert_full {backbone: "hf:google-bert/bert-base-uncased", tuning: full}
  - &bert_adapter {backbone: "hf:google-bert/bert-base-uncased", tuning: adapter}
  - &bert_prompt {backbone: "hf:google-bert/bert-base-uncased", tuning: prompt}
  - &bert_prefix {backbone: "hf:google-bert/bert-base-uncased", tuning: prefix}
  - &bert_bitfit {backbone: "hf:google-bert/bert-base-uncased", tuning: bitfit}
  - &bert_lora {backbone: "hf:google-bert/bert-base-uncased", tuning: lora}
  - &bert_adalora {backbone: "hf:google-bert/bert-base-uncased", tuning: adalora}
  - &llama_full {backbone: "hf:meta-llama/Llama-3.2-1B", tuning: full}
  - &llama_adapter {backbone: "hf:meta-llama/Llama-3.2-1B", tuning: adapter}
  - &llama_prompt {backbone: "hf:meta-llama/Llama-3.2-1B", tuning: prompt}
  - &llama_lora {backbone: "hf:meta-llama/Llama-3.2-1B", tuning: lora}
  - &llama_adalora {backbone: "hf:meta-llama/Llama-3.2-1B", tuning: adalora}
  - &bert_large {backbone: "hf:google-bert/bert-large-uncased"}

tasks:
  - &mnli
    title: MNLI
    dataset: mnli
    sizes: {train: 392702, val: 9815, test: 30000}
    classes: 3
    select: acc
    metrics: {val.acc: ID, test.acc: OOD}
  - &fever {<<: *mnli, title: FEVER, dataset: fever, sizes: {train: 242911, val: 16664, test: 717}}
  - &qqp
    <<: *mnli
    title: QQP
    dataset: qqp
    sizes: {train: 394287, val: 5000, test: 677}
    classes: 2
  - &glue {select: acc, metrics: {val.acc: Accuracy}}

tables:
  curriculum_table1:
    title: Table 1
    layout: {summary: median}
    tasks: {mnli: *mnli, fever: *fever, qqp: *qqp}
    metadata: [share, steps]
    epochs: 20
    rows:
      - title: Full fine-tuning
        match: erm, full
        <<: *bert_full
        size: 100.00%
        figures: {mnli: ["84.6", "62.5"], fever: ["85.6", "63.2"], qqp: ["91.0", "33.4"]}
      - title: Adapter
        match: erm, adapter
        <<: *bert_adapter
        size: 0.81%
        figures: {mnli: ["82.6", "52.5"], fever: ["86.5", "56.8"], qqp: ["89.4", "34.5"]}
      - title: Prompt tuning
        match: erm, prompt
        <<: *bert_prompt
        size: 0.09%
        figures: {mnli: ["78.6", "51.4"], fever: ["79.0", "50.7"], qqp: ["86.6", "26.7"]}
      - title: Prefix tuning
        match: erm, prefix
        <<: *bert_prefix
        size: 1.06%
        figures: {mnli: ["80.6", "50.6"], fever: ["85.2", "55.0"], qqp: ["87.7", "25.7"]}
      - title: BitFit
        match: erm, bitfit
        <<: *bert_bitfit
        size: 0.09%
        figures: {mnli: ["79.4", "50.2"], fever: ["81.9", "51.1"], qqp: ["86.4", "30.6"]}
      - title: LoRA
        match: erm, lora
        <<: *bert_lora
        size: 0.53%
        figures: {mnli: ["83.6", "51.0"], fever: ["85.8", "56.4"], qqp: ["90.0", "34.1"]}
      - title: AdaLoRA
        match: erm, adalora
        <<: *bert_adalora
        size: 0.40%
        figures: {mnli: ["83.6", "53.2"], fever: ["84.3", "55.3"], qqp: ["88.0", "34.3"]}
      - title: "Curriculum, Adapter"
        match: "curriculum, adapter, variant=full, reverse=false, method.schedule=linear"
        <<: *bert_adapter
        size: 0.81%
        figures: {mnli: ["84.1", "64.1"], fever: ["87.2", "63.8"], qqp: ["90.5", "39.7"]}
      - title: "Curriculum, LoRA"
        match: "curriculum, lora, variant=full, reverse=false, method.schedule=linear"
        <<: *bert_lora
        size: 0.53%
        figures: {mnli: ["84.3", "58.2"], fever: ["88.6", "63.7"], qqp: ["91.1", "41.5"]}

  curriculum_table2:
    title: Table 2
    layout: {summary: median}
    tasks: {mnli: *mnli, fever: *fever, qqp: *qqp}
    metadata: [share, steps]
    epochs: 5
    rows:
      - title: Full fine-tuning
        match: erm, full
        <<: *llama_full
        size: 100.00%
        figures: {mnli: ["87.8", "67.8"], fever: ["88.1", "64.5"], qqp: ["89.3", "37.0"]}
      - title: Adapter
        match: erm, adapter
        <<: *llama_adapter
        size: 0.09%
        figures: {mnli: ["86.2", "60.1"], fever: ["88.4", "62.7"], qqp: ["89.0", "43.8"]}
      - title: LoRA
        match: erm, lora
        <<: *llama_lora
        size: 0.03%
        figures: {mnli: ["86.0", "61.3"], fever: ["89.9", "65.2"], qqp: ["89.1", "44.6"]}
      - title: AdaLoRA
        match: erm, adalora
        <<: *llama_adalora
        size: 0.10%
        figures: {mnli: ["86.1", "60.7"], fever: ["89.8", "63.2"], qqp: ["89.5", "44.8"]}
      - title: "Curriculum, Adapter"
        match: "curriculum, adapter, variant=full, reverse=false, method.schedule=linear"
        <<: *llama_adapter
        size: 0.09%
        figures: {mnli: ["86.1", "64.3"], fever: ["89.2", "66.1"], qqp: ["89.2", "49.0"]}
      - title: "Curriculum, LoRA"
        match: "curriculum, lora, variant=full, reverse=false, method.schedule=linear"
        <<: *llama_lora
        size: 0.03%
        figures: {mnli: ["86.3", "65.1"], fever: ["89.9", "67.3"], qqp: ["89.5", "49.9"]}

  curriculum_table3:
    title: Table 3
    layout: {summary: median}
    tasks: {mnli: *mnli, fever: *fever, qqp: *qqp}
    metadata: [steps]
    epochs: 20
    rows:
      - title: Curriculum
        match: "curriculum, variant=full, reverse=false, method.schedule=linear"
        <<: *bert_adapter
        figures: {mnli: ["84.1", "64.1"], fever: ["87.2", "63.8"], qqp: ["90.5", "39.7"]}
      - title: Without scheduler
        match: "curriculum, variant=no_scheduler, reverse=false"
        <<: *bert_adapter
        figures: {mnli: ["83.4", "58.0"], fever: ["86.7", "62.4"], qqp: ["87.9", "35.6"]}
      - title: Without sampling
        match: "curriculum, variant=no_sampling, reverse=false"
        <<: *bert_adapter
        figures: {mnli: ["82.7", "50.7"], fever: ["84.2", "59.1"], qqp: ["89.2", "30.3"]}
      - title: Without both
        match: "curriculum, variant=no_scheduler_no_sampling, reverse=false"
        <<: *bert_adapter
        figures: {mnli: ["79.8", "50.1"], fever: ["83.2", "59.8"], qqp: ["88.9", "30.1"]}

  curriculum_table4:
    title: Table 4
    layout: {summary: median}
    tasks: {mnli: *mnli, fever: *fever, qqp: *qqp}
    metadata: [share, steps]
    epochs: 20
    rows:
      - title: Full fine-tuning
        match: erm, full
        <<: *bert_full
        size: 100.00%
        figures: {mnli: ["84.6", "62.5"], fever: ["85.6", "63.2"], qqp: ["91.0", "33.4"]}
      - title: Adapter
        match: erm, adapter
        <<: *bert_adapter
        size: 0.81%
        figures: {mnli: ["82.6", "52.5"], fever: ["86.5", "56.8"], qqp: ["89.4", "34.5"]}
      - title: Focal loss
        match: focal
        <<: *bert_adapter
        size: 0.81%
        figures: {mnli: ["80.3", "55.0"], fever: ["82.1", "55.0"], qqp: ["81.4", "36.2"]}
      - title: Reweighting
        match: bias_reweight
        <<: *bert_adapter
        size: 0.81%
        figures: {mnli: ["77.5", "60.0"], fever: ["78.7", "61.0"], qqp: ["81.8", "50.9"]}
      - title: PoE
        match: poe
        <<: *bert_adapter
        size: 0.81%
        figures: {mnli: ["79.8", "62.7"], fever: ["73.6", "56.2"], qqp: ["82.6", "44.1"]}
      - title: "Reweighting, annealed"
        match: bias_reweight_anneal
        <<: *bert_adapter
        size: 0.81%
        figures: {mnli: ["78.3", "56.5"], fever: ["80.2", "58.1"], qqp: ["79.5", "49.8"]}
      - title: PoE + CE
        match: poe_ce
        <<: *bert_adapter
        size: 0.81%
        figures: {mnli: ["80.0", "54.8"], fever: ["78.3", "56.5"], qqp: ["86.3", "39.8"]}
      - title: "PoE + CE, bias experts"
        match: bias_experts
        <<: *bert_adapter
        size: 0.81%
        figures: {mnli: ["80.7", "58.5"], fever: ["81.4", "59.8"], qqp: ["85.1", "45.4"]}
      - title: "Curriculum, Adapter"
        match: "curriculum, variant=full, reverse=false, method.schedule=linear"
        <<: *bert_adapter
        size: 0.81%
        figures: {mnli: ["84.1", "64.1"], fever: ["87.2", "63.8"], qqp: ["90.5", "39.7"]}

  curriculum_table5:
    title: Table 5
    layout: {summary: median, baseline: erm}
    tasks:
      mnli: {<<: *glue, title: MNLI, dataset: mnli, sizes: {train: 392702, val: 9815}}
      rte: {<<: *glue, title: RTE, dataset: rte, sizes: {train: 2490, val: 277}}
      qqp: {<<: *glue, title: QQP, dataset: qqp, sizes: {train: 394287, val: 5000}}
      cola:
        title: CoLA
        dataset: cola
        sizes: {train: 8551, val: 1043}
        select: mcc
        metrics: {val.mcc: MCC}
      sst2: {<<: *glue, title: SST-2, dataset: sst2, sizes: {train: 67349, val: 872}}
      mrpc: {<<: *glue, title: MRPC, dataset: mrpc, sizes: {train: 3668, val: 408}}
      qnli: {<<: *glue, title: QNLI, dataset: qnli, sizes: {train: 104743, val: 5463}}
    epochs: 20
    notes:
      - &inferred The paper does not name this table's model. It is inferred from the figures that Table 1 shares.
      - Its curriculum figures for MNLI and QQP are 0.1 and 0.3 above those in its Table 1.
    rows:
      - title: Adapter
        match: erm
        <<: *bert_adapter
        figures: {mnli: ["82.6"], rte: ["70.7"], qqp: ["89.4"], cola: ["59.0"], sst2: ["92.5"], mrpc: ["84.8"], qnli: ["90.9"]}
      - title: "Curriculum, Adapter"
        match: "curriculum, variant=full, reverse=false, method.schedule=linear"
        <<: *bert_adapter
        figures: {mnli: ["84.2"], rte: ["72.2"], qqp: ["90.8"], cola: ["59.7"], sst2: ["93.0"], mrpc: ["85.2"], qnli: ["91.0"]}

  curriculum_table6:
    title: Table 6
    layout: {summary: median}
    tasks: {mnli: *mnli, fever: *fever}
    metadata: [steps]
    epochs: 5
    rows:
      - title: Prompt tuning
        match: erm
        <<: *llama_prompt
        figures: {mnli: ["84.9", "52.3"], fever: ["87.1", "53.9"]}
      - title: "Curriculum, prompt tuning"
        match: "curriculum, variant=full, reverse=false, method.schedule=linear"
        <<: *llama_prompt
        figures: {mnli: ["85.2", "58.61"], fever: ["89.9", "57.0"]}

  curriculum_table7:
    title: Table 7
    layout: {summary: median}
    tasks: {mnli: *mnli, fever: *fever}
    metadata: [steps]
    epochs: 5
    rows:
      - title: Reverse curriculum
        match: "curriculum, variant=full, reverse=true, method.schedule=linear"
        <<: *llama_lora
        figures: {mnli: ["85.7", "59.8"], fever: ["83.1", "59.4"]}
      - title: No curriculum
        match: erm
        <<: *llama_lora
        figures: {mnli: ["86.0", "61.3"], fever: ["89.9", "65.2"]}
      - title: Curriculum
        match: "curriculum, variant=full, reverse=false, method.schedule=linear"
        <<: *llama_lora
        figures: {mnli: ["86.3", "65.1"], fever: ["89.9", "67.3"]}

  curriculum_table8:
    title: Table 8
    layout: {summary: median}
    tasks: {mnli: *mnli, fever: *fever}
    metadata: [steps]
    epochs: 20
    rows:
      - title: Random sampling
        match: "curriculum, variant=random"
        <<: *bert_large
        figures: {mnli: ["86.2", "63.5"], fever: ["87.5", "63.8"]}
      - title: Curriculum
        match: "curriculum, variant=full, reverse=false, method.schedule=linear"
        <<: *bert_large
        figures: {mnli: ["87.1", "69.2"], fever: ["89.2", "66.5"]}

  curriculum_table9:
    title: Table 9
    layout: {summary: median}
    tasks: {mnli: *mnli}
    metadata: [steps]
    epochs: 20
    notes:
      - *inferred
    rows:
      - title: alpha=0.1
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.1, beta=1"
        <<: *bert_adapter
        figures: {mnli: ["81.2", "69.4"]}
      - title: alpha=0.2
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.2, beta=1"
        <<: *bert_adapter
        figures: {mnli: ["83.4", "66.0"]}
      - title: alpha=0.3
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.3, beta=1"
        <<: *bert_adapter
        figures: {mnli: ["83.8", "67.6"]}
      - title: alpha=0.4
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=1"
        <<: *bert_adapter
        figures: {mnli: ["83.7", "65.8"]}
      - title: alpha=0.5
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.5, beta=1"
        <<: *bert_adapter
        figures: {mnli: ["84.1", "64.1"]}
      - title: alpha=0.6
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.6, beta=1"
        <<: *bert_adapter
        figures: {mnli: ["84.0", "63.2"]}
      - title: alpha=0.7
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.7, beta=1"
        <<: *bert_adapter
        figures: {mnli: ["84.3", "62.3"]}
      - title: alpha=0.8
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.8, beta=1"
        <<: *bert_adapter
        figures: {mnli: ["83.8", "56.2"]}
      - title: alpha=0.9
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.9, beta=1"
        <<: *bert_adapter
        figures: {mnli: ["83.4", "51.6"]}
      - title: alpha=1.0
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=1.0, beta=1"
        <<: *bert_adapter
        figures: {mnli: ["83.4", "51.2"]}

  curriculum_table10:
    title: Table 10
    layout: {summary: median}
    tasks: {mnli: *mnli}
    metadata: [steps]
    epochs: 20
    notes:
      - *inferred
    rows:
      - title: beta=0.5
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=0.5"
        <<: *bert_adapter
        figures: {mnli: ["83.8", "63.4"]}
      - title: beta=0.6
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=0.6"
        <<: *bert_adapter
        figures: {mnli: ["84.1", "64.3"]}
      - title: beta=0.7
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=0.7"
        <<: *bert_adapter
        figures: {mnli: ["84.1", "64.3"]}
      - title: beta=0.8
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=0.8"
        <<: *bert_adapter
        figures: {mnli: ["84.1", "64.8"]}
      - title: beta=0.9
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=0.9"
        <<: *bert_adapter
        figures: {mnli: ["83.7", "64.2"]}
      - title: beta=1.0
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=1.0"
        <<: *bert_adapter
        figures: {mnli: ["83.7", "65.8"]}
      - title: beta=1.1
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=1.1"
        <<: *bert_adapter
        figures: {mnli: ["83.4", "65.2"]}
      - title: beta=1.2
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=1.2"
        <<: *bert_adapter
        figures: {mnli: ["83.9", "63.1"]}
      - title: beta=1.3
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=1.3"
        <<: *bert_adapter
        figures: {mnli: ["83.7", "57.2"]}
      - title: beta=1.4
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=1.4"
        <<: *bert_adapter
        figures: {mnli: ["83.9", "50.1"]}
      - title: beta=1.5
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, alpha=0.4, beta=1.5"
        <<: *bert_adapter
        figures: {mnli: ["83.7", "52.9"]}

  curriculum_table11:
    title: Table 11
    tasks: {mnli: *mnli, fever: *fever, qqp: *qqp}

  curriculum_table12:
    title: Table 12
    layout: {summary: median}
    tasks: {mnli: *mnli, qqp: *qqp}
    metadata: [steps]
    epochs: 20
    notes:
      - *inferred
    rows:
      - title: Exponential
        match: "curriculum, variant=full, reverse=false, method.schedule=exponential"
        <<: *bert_lora
        figures: {mnli: ["83.4", "55.2"], qqp: ["90.2", "38.7"]}
      - title: Cosine
        match: "curriculum, variant=full, reverse=false, method.schedule=cosine"
        <<: *bert_lora
        figures: {mnli: ["83.3", "57.2"], qqp: ["90.7", "40.8"]}
      - title: Linear
        match: "curriculum, variant=full, reverse=false, method.schedule=linear"
        <<: *bert_lora
        figures: {mnli: ["84.3", "58.2"], qqp: ["91.1", "41.5"]}

  curriculum_table13:
    title: Table 13
    layout: {summary: median}
    tasks: {mnli: *mnli, qqp: *qqp}
    metadata: [steps]
    epochs: 20
    notes:
      - *inferred
      - Its first row repeats Table 1's AdaLoRA, while its last is LoRA. Plain LoRA has 83.6, 51.0, 90.0 and 34.1 there.
    rows:
      - title: No auxiliary model
        match: erm
        <<: *bert_lora
        figures: {mnli: ["83.6", "53.2"], qqp: ["88.0", "34.3"]}
      - title: BERT-Small
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, auxiliary.backbone=hf:google/bert_uncased_L-4_H-512_A-8"
        <<: *bert_lora
        figures: {mnli: ["83.6", "60.6"], qqp: ["88.2", "39.1"]}
      - title: BERT-Tiny
        match: "curriculum, variant=full, reverse=false, method.schedule=linear, auxiliary.backbone=hf:google/bert_uncased_L-2_H-128_A-2"
        <<: *bert_lora
        figures: {mnli: ["84.3", "58.2"], qqp: ["91.1", "41.5"]}
