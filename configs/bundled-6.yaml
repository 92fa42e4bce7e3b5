# The bundled weights, sixth stage: more whole pictures, and a loss in which IoU has the larger say.
model: runs/bundled-4-5.safetensors
window: 352
max_time: 100
repeats: 3
batch_size: 8
devices: 2
seed: 6
optimizer: {kind: muon, rate: 8.0e-4, backbone_factor: 0.6, warmup: 0.03, schedule: triangle, average: 0.998, keep_statistics: false}
loss: {attention_weighted: 0, auxiliary: 5}
augmentation:
  crop: 0.2
  pad: 0.12
  rotate: 0.25
  windows: 0.25
  window_scales: [0.8, 3.2]
  empty: 0.08
  splice: 0.05
  colour: 0.5
  false_colour: 0.08
  degrade: 0.03
detection: {overlap: 0.364, scales: [1, 2], fusion: context, min_score: 0.98}
