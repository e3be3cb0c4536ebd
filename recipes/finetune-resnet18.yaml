# Fine-tunes ImageNet's ResNet18 on the bundled part of Fashion-MNIST. It needs `pip install huggingface_hub`,
# and downloads 47 MB once. For your own images: trainkit init photos/ --pretrained
model:
  type: ResNet18                      # its head is replaced by one for the data's classes
  weights: hf:timm/resnet18.a1_in1k
  trainable: ["*"]                    # [layer4, fc] is faster: the rest is frozen
data:
  train: fashion-mnist-mini:train
  val: fashion-mnist-mini:test
  transforms:                         # without these, the repository's own apply, at 224 pixels
    - {type: Resize, size: 112}       # at 64, the weights are of no help: see docs/results.md
    - {type: Normalize, mean: 0.449, std: 0.226}
  augment: [RandomHorizontalFlip]
optimizer:
  type: AdamW
  lr: 1e-3
  groups: [{match: "fc.*", lr: 1e-2}] # the new head has the most to learn
schedule: {type: CosineAnnealingLR, warmup_steps: 10}
fit: {epochs: 3, batch_size: 32}
checkpoint: {monitor: val_accuracy}
