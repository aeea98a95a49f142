# Tables 1 to 3 of Phan, Wilson and Lei, "Controllable Prompt Tuning For Balancing Group
# Distributional Robustness", ICML 2024 (arXiv 2403.02695, version 1). The figures are theirs, in
# percent and as printed. The backbones of Tables 1 and 3 are inferred from the parameter counts.
source: Phan, Wilson and Lei (2024)

models:
  - &resnet {backbone: "timm:resnet50.tv_in1k", tuning: full}
  - &vit {backbone: "timm:vit_base_patch16_224.orig_in21k", tuning: visual_prompt}
  - &frozen {tuning: head}
  - &projection {tuning: projection, epochs: 300}   # As in Yang et al.'s code.
  - &adapter {tuning: feature_adapter}
  - &prompt {tuning: text_prompt, epochs: 100}   # As in the authors' launch scripts.

tables:
  cpt_table1:
    title: Table 1
    metadata: [sampler, group_labels, trains_once, parameters]
    tasks:
      waterbirds: &waterbirds
        title: Waterbirds
        dataset: waterbirds
        sizes: {train: 4795, val: 1199, test: 5794}
        image_size: 224
        select: worst_group_acc
        metrics: {worst_group_acc: Worst group, train_weighted_acc: Average}
      celeba:
        <<: *waterbirds
        title: CelebA
        dataset: celeba
        sizes: {train: 162770, val: 19867, test: 19962}
    notes:
      - &quoted The paper quotes its baselines from other papers, whose protocols differ.
      - Our average is weighted by the groups' training shares. Some of the quoted ones may not be.
    rows:
      - title: ERM
        match: erm
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["70.0 ± 2.3", "97.1 ± 0.1"], celeba: ["45.0 ± 1.5", "94.8 ± 0.2"]}
      - title: AFR
        match: afr
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["90.4 ± 1.1", "94.2 ± 1.2"], celeba: ["82.0 ± 0.5", "91.3 ± 0.3"]}
      - title: LfF
        match: lff
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["78.0", "91.2"], celeba: ["77.2", "85.1"]}
      - title: SSA
        match: ssa
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["89.0 ± 0.6", "92.2 ± 0.9"], celeba: ["89.8 ± 1.3", "92.8 ± 1.3"]}
      - title: JTT
        match: jtt
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["86.7", "93.3"], celeba: ["81.1", "88.0"]}
      - title: PGI
        match: pgi
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["79.5 ± 1.9", "95.5 ± 0.8"], celeba: ["85.3 ± 0.3", "87.3 ± 0.1"]}
      - title: CIM
        match: cim
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["77.2", "95.6"], celeba: ["83.6", "90.6"]}
      - title: CnC
        match: cnc
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["88.5 ± 0.3", "90.9 ± 0.1"], celeba: ["88.9 ± 1.3", "88.9 ± 0.5"]}
      - title: DFR
        match: dfr
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["92.9 ± 0.2", "94.2 ± 0.4"], celeba: ["88.3 ± 1.1", "91.3 ± 0.3"]}
      - title: UW
        match: upweight
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["88.0 ± 1.3", "95.1 ± 0.3"], celeba: ["83.3 ± 2.8", "92.9 ± 0.2"]}
      - title: Subsample
        match: subsample
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["86.9 ± 2.3", "89.2 ± 1.2"], celeba: ["86.1 ± 1.9", "91.3 ± 0.2"]}
      - title: LISA
        match: lisa
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["89.2 ± 0.6", "91.8 ± 0.3"], celeba: ["89.3 ± 1.1", "92.4 ± 0.4"]}
      - title: GroupDRO
        match: group_dro
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["86.7 ± 0.6", "93.2 ± 0.5"], celeba: ["86.3 ± 1.1", "92.9 ± 0.3"]}
      - title: CGD
        match: cgd
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["88.9 ± 0.8", "91.3 ± 0.6"], celeba: ["90.0 ± 0.8", "92.5 ± 0.2"]}
      - title: DISC
        match: disc
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["88.7 ± 0.4", "93.8 ± 0.7"]}
      - title: PDE
        match: pde
        <<: *resnet
        size: 23M
        figures: {waterbirds: ["90.3 ± 0.3", "92.4 ± 0.8"], celeba: ["91.0 ± 0.4", "92.0 ± 0.6"]}
      - title: CPT
        match: "cpt, c=[1, 1, 1, 1]"
        <<: *vit
        size: 94k
        figures: {waterbirds: ["93.5 ± 0.4", "96.3 ± 0.2"], celeba: ["92.0 ± 0.3", "93.2 ± 0.3"]}

  cpt_table2:
    title: Table 2
    metadata: [sampler, group_labels, parameters]
    tasks:
      rn50:
        <<: *waterbirds
        title: CLIP RN50
        backbone: open_clip:RN50/openai
        metrics: &average_first {train_weighted_acc: Average, worst_group_acc: Worst group}
      vit:
        <<: *waterbirds
        title: CLIP ViT-L/14
        backbone: open_clip:ViT-L-14-336/openai
        image_size: 336
        metrics: *average_first
    notes:
      - *quoted
      - Our DFR reads the true validation groups, which the quoted one probably did not.
      - Our ERM adapter has the contrastive adapter's layers, which are not the quoted one's.
    rows:
      - title: Pre-trained CLIP
        match: zero_shot
        <<: *frozen
        size: {rn50: "0", vit: "0"}
        figures: {rn50: ["90.8", "44.9"], vit: ["88.5", "34.0"]}
      - title: Fine-tuned CLIP
        match: clip_finetune
        <<: *projection
        size: {rn50: "14,789,632", vit: "786,432"}
        figures: {rn50: ["81.3", "77.1"], vit: ["97.2", "89.7"]}
      - title: ERM
        match: erm, projection
        <<: *projection
        size: {rn50: "14,789,632", vit: "786,432"}
        figures: {rn50: ["93.5", "54.4"], vit: ["96.8", "58.1"]}
      - title: ERM Adapter
        match: erm, feature_adapter
        <<: *adapter
        size: {rn50: "524,288", vit: "524,288"}
        figures: {rn50: ["96.0", "63.0"], vit: ["97.8", "76.1"]}
      - title: Contrastive Adapter
        match: contrastive_adapter
        <<: *adapter
        size: {rn50: "263,424", vit: "197,632"}
        figures: {rn50: ["88.2", "82.5"], vit: ["94.5", "85.3"]}
      - title: DFR
        match: dfr
        <<: *frozen
        figures: {rn50: ["91.8", "63.9"], vit: ["96.1", "65.9"]}
      - title: FairerCLIP
        match: fairer_clip
        <<: *frozen
        figures: {rn50: ["84.3", "75.4"], vit: ["92.2", "86.0"]}
      - title: GroupDRO
        match: group_dro, projection
        <<: *projection
        size: {rn50: "14,789,632", vit: "786,432"}
        figures: {rn50: ["83.3", "73.7"], vit: ["94.1", "90.8"]}
      - title: Yang et al. 2023
        match: clip_spurious
        <<: *projection
        size: {rn50: "14,789,632", vit: "786,432"}
        figures: {rn50: ["83.2", "77.5"], vit: ["96.9", "90.5"]}
      - title: CPT balanced (projection)
        match: "cpt, projection, c=[1, 1, 1, 1]"
        <<: *projection
        epochs: 100
        size: {rn50: "14,789,632", vit: "786,432"}
        figures: {rn50: ["85.8", "82.8"], vit: ["94.0", "92.9"]}
      - title: ERM (prompt)
        match: erm, text_prompt
        <<: *prompt
        size: {rn50: "8,192", vit: "12,288"}
        figures: {rn50: ["85.7", "64.6"], vit: ["97.4", "84.3"]}
      - title: GroupDRO (prompt)
        match: group_dro, text_prompt
        <<: *prompt
        size: {rn50: "8,192", vit: "12,288"}
        figures: {rn50: ["81.0", "76.7"], vit: ["95.8", "90.5"]}
      - title: CPT (prompt)
        match: "cpt, text_prompt, c=[2, 1, 1, 1.5]"
        <<: *prompt
        size: {rn50: "8,192", vit: "12,288"}
        figures: {rn50: ["83.3", "78.4"], vit: ["97.0", "90.2"]}
      - title: CPT balanced (prompt)
        match: "cpt, text_prompt, c=[1, 1, 1, 1]"
        <<: *prompt
        size: {rn50: "8,192", vit: "12,288"}
        figures: {rn50: ["81.8", "79.8"], vit: ["95.6", "91.9"]}

  cpt_table3:
    title: Table 3
    metadata: [sampler, group_labels, parameters]
    tasks:
      metashift:
        <<: *waterbirds
        title: MetaShift
        dataset: metashift
        sizes: {train: 1123, val: 81, test: 460}
        metrics: {acc: Average, worst_group_acc: Worst group}
      isic:
        <<: *waterbirds
        title: ISIC
        dataset: isic
        sizes: {train: 1822, val: 154, test: 618}
        select: auroc
        metrics: {auroc: AUROC}
    notes:
      - *quoted
      - Our average on MetaShift is per example, since its test groups do not occur in training.
    rows:
      - title: ERM
        match: erm
        <<: *resnet
        size: 23M
        figures: {metashift: ["72.9 ± 1.4", "62.1 ± 4.8"], isic: ["36.4 ± 0.7"]}
      - title: UW
        match: upweight
        <<: *resnet
        size: 23M
        figures: {metashift: ["72.1 ± 0.9", "60.5 ± 3.8"], isic: ["39.2 ± 0.6"]}
      - title: IRM
        match: irm
        <<: *resnet
        size: 23M
        figures: {metashift: ["73.9 ± 0.8", "64.7 ± 2.1"], isic: ["45.5 ± 3.6"]}
      - title: IB-IRM
        match: ib_irm
        <<: *resnet
        size: 23M
        figures: {metashift: ["74.8 ± 0.2", "65.6 ± 1.1"], isic: ["38.6 ± 1.7"]}
      - title: V-REx
        match: vrex
        <<: *resnet
        size: 23M
        figures: {metashift: ["72.7 ± 1.7", "60.8 ± 5.5"], isic: ["24.5 ± 6.4"]}
      - title: CORAL
        match: coral
        <<: *resnet
        size: 23M
        figures: {metashift: ["73.6 ± 0.4", "62.8 ± 2.7"], isic: ["37.9 ± 0.7"]}
      - title: Fish
        match: fish
        <<: *resnet
        size: 23M
        figures: {metashift: ["64.4 ± 2.0", "53.2 ± 4.5"], isic: ["42.0 ± 0.8"]}
      - title: GroupDRO
        match: group_dro
        <<: *resnet
        size: 23M
        figures: {metashift: ["73.6 ± 2.1", "66.0 ± 3.8"], isic: ["36.4 ± 0.9"]}
      - title: JTT
        match: jtt
        <<: *resnet
        size: 23M
        figures: {metashift: ["74.4 ± 0.6", "64.6 ± 2.3"], isic: ["33.8 ± 0.0"]}
      - title: DM-ADA
        match: dm_ada
        <<: *resnet
        size: 23M
        figures: {metashift: ["74.0 ± 0.8", "65.7 ± 1.4"], isic: ["35.8 ± 1.0"]}
      - title: LISA
        match: lisa
        <<: *resnet
        size: 23M
        figures: {metashift: ["70.0 ± 0.7", "59.8 ± 2.3"], isic: ["38.0 ± 1.3"]}
      - title: DISC
        match: disc
        <<: *resnet
        size: 23M
        figures: {metashift: ["75.5 ± 1.1", "73.5 ± 1.4"], isic: ["55.1 ± 2.3"]}
      - title: CPT
        match: "cpt, c=[1, 1, 1, 1]"
        <<: *vit
        size: 47k
        figures: {metashift: ["79.8 ± 2.6", "77.0 ± 0.8"], isic: ["64.9 ± 1.2"]}
