# The frozen backbones of `bench fit`, best first. `gflop` is the work for one example at most.

images:
  - {model: {backbone: "hf:facebook/dinov2-small", image_size: 224}, gflop: 12}
  - {model: {backbone: "timm:resnet18.a1_in1k", image_size: 160}, gflop: 2}

texts:
  - {model: {backbone: "hf:sentence-transformers/all-mpnet-base-v2"}, gflop: 22}
  - {model: {backbone: "hf:sentence-transformers/all-MiniLM-L6-v2"}, gflop: 3}

texts_beyond_english:
  - {model: {backbone: "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}, gflop: 6}

vectors:
  - {model: {backbone: identity}, gflop: 0}
