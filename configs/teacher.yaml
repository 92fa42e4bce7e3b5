# The network that the bundled model learns from: ALNet on ConvNeXt-T. Needs a GPU.
model: alnet-lite
network: {backbone: convnext_tiny.fb_in22k, width: 96, drop_path: 0.2}
repeats: 24
batch_size: 32
optimizer: {backbone_factor: 0.2}
