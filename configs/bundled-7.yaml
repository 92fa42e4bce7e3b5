# The bundled weights, seventh stage: more windows and splices, so that framing matters less.
model: runs/bundled-6
window: 352
max_time: 20
repeats: 3
batch_size: 8
devices: 2
seed: 7
optimizer: {kind: muon, rate: 4.0e-4, backbone_factor: 0.6, warmup: 0.03, schedule: triangle, average: 0.997, keep_statistics: false}
loss: {attention_weighted: 0, auxiliary: 5}
augmentation:
  crop: 0.25
  pad: 0.2
  rotate: 0.25
  windows: 0.42
  window_scales: [0.8, 3.2]
  empty: 0.08
  splice: 0.2
  colour: 0.6
  false_colour: 0.12
  degrade: 0.05
detection: {overlap: 0.364, scales: [1, 2], fusion: context, min_score: 0.99}
