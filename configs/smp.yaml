# Any segmentation-models-pytorch baseline, such as --model smp:unet/resnet18.
model: smp:unet/resnet18
window: 288
epochs: 60
batch_size: 8
optimizer: {kind: adamw, rate: 1.0e-3, backbone_factor: 0.3, average: 0.998}
augmentation: {crop: 0.2, pad: 0.1, windows: 0.2, empty: 0.04, colour: 0.5}
