# Predicts a flat's rent from a table. The 400 rows are made up: a formula, plus noise with a spread of 45.
#   trainkit fit recipes/table.yaml
#   trainkit evaluate runs/table
#   trainkit predict runs/table recipes/data/rents.csv
model:
  layers:
    - {type: Linear, out_features: 64}
    - ReLU
    - {type: Linear, out_features: 1} # for classes, one output for each
data:
  train: data/rents.csv
  val: 0.2
  target: rent
metrics: [mae, r2]
optimizer: {type: AdamW, lr: 5e-3}
schedule: CosineAnnealingLR
fit: {epochs: 30, batch_size: 32}
