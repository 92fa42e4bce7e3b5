# ALNet on ConvNeXt-T, for configs/student.yaml to learn from. Needs a GPU.
model: alnet-lite
network: {backbone: convnext_tiny.fb_in22k, width: 96, drop_path: 0.2}
window: 384
epochs: 6
repeats: 24
batch_size: 32
optimizer: {rate: 1.0e-3, backbone_factor: 0.2}
