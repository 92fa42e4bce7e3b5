# The bundled weights, third stage: small windows, Muon, a process on each of two cores.
model: runs/bundled-2
window: 256
max_time: 68
repeats: 5
batch_size: 8
devices: 2
seed: 3
optimizer:
  kind: muon
  rate: 2.0e-3
  backbone_factor: 0.5
  warmup: 0.02
  average: 0.995
  keep_statistics: false
  # The first stages are slow to train, and the next run takes them up again.
  frozen: [backbone.conv_stem, backbone.bn1, backbone.blocks.0, backbone.blocks.1]
augmentation:
  crop: 0.3
  pad: 0.1
  rotate: 0.3
  windows: 0.36
  window_scales: [1.0, 3.5]
  empty: 0.06
  splice: 0.06
  colour: 0.6
  false_colour: 0.1
  degrade: 0.05
detection: {scales: [1, 2], fusion: context, min_score: 0.98}
