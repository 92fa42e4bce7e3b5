# The bundled alnet-outline weights. On one core, the first three stages took 35 minutes with
# bfloat16, and the last took 55 without.
#   rsisod train --config alnet-outline --root DIR
# DIR holds the data sets that scripts/prepare_objects.py writes; see docs/training-data.md.
#
# The bundled run differed from a new one in details. It started from the model of stage 11 of
# alnet-objects in single precision, and its first stage had 985 steps.
model: alnet-outline
start: alnet-objects
channels: {outline: saliency, framed: object}
window: 128
batch_size: 32
bfloat16: true
cache_gb: 1
optimizer:
  {kind: muon, rate: 2.0e-3, backbone_factor: 0.6, schedule: triangle, warmup: 0.02, clip: 5,
   average: 0.995, frozen: [backbone.blocks.0]}
loss: {auxiliary: 5}
augmentation:
  {rotate: 0.6, colour: 0.6, false_colour: 0.08, infrared: 0.1, enhance: 0.25, dim: 0.05,
   degrade: 0.08, blocky: 0.02}
prompts: {points: 0.55}

data:
  isaid:
    name: iSAID
    terms: CC BY-NC 4.0
    share: 0.51
    objects:
      aircraft: {share: 0.24, least: 24}
      ship: {share: 0.17, least: 22}
      tank: {share: 0.11, least: 14}
      sports: {share: 0.28, least: 24}
      vehicle: {share: 0.2, least: 24}
  eorssd-classes:
    <<: &whole {terms: none stated, holds_out: false}
    name: EORSSD
    share: 0.12
    objects: {saliency: {share: 1, least: 16}}
  drone-roofs:
    <<: &drones
      name: OpenAerialMap with footprints by OpenStreetMap contributors
      terms: imagery CC BY 4.0, footprints ODbL
      holds_out: false
      augmentation: &roofs {rotate: 0.7, colour: 0.8, false_colour: 0.25, enhance: 0.35}
    share: 0.11
  banepa-roofs: {<<: *drones, share: 0.12}
  moravia-roofs:
    <<: *whole
    name: Czech orthophotos (labelled by Jiří Pazdera)
    share: 0.04
    augmentation: *roofs
  inland-water:
    <<: *whole
    name: &ponds AID, RSSCN7 and NWPU-RESISC45 water (model-labelled)
    share: 0.025
    objects: &water {water: {share: 1, least: 16}}
  farm-ponds: {<<: *whole, name: *ponds, share: 0.01, objects: *water}
  resisc-lakes:
    {<<: *whole, name: NWPU-RESISC45 lakes (outlined by deep-water), share: 0.025, objects: *water}
  s2-water: {<<: *whole, name: Satellite Images of Water Bodies, share: 0.01, objects: *water}
  sports-grounds: {<<: *whole, name: AID sports grounds (model-labelled), share: 0.02}
  ports: {<<: *whole, name: Oil Storage Tanks (partly model-labelled), share: 0.01}

stages:
  # Small crops teach what a prompt means at half the cost, and the full size sharpens the edges.
  - {window: 96, epochs: 3, optimizer: {final: 0.85}}
  # More roofs, more coarse pixels, and more points at a wrong zoom.
  - &later
    window: 96
    epochs: 8
    seed: 2
    optimizer: {rate: 1.6e-3, final: 0.35}
    prompts: {points: 0.6, misframed: 0.5, coarsen: 0.5}
    data: {drone-roofs: {share: 0.19}, banepa-roofs: {share: 0.15}, moravia-roofs: {share: 0.05}}
  - {<<: *later, window: 128, epochs: 2, seed: 3, optimizer: {rate: 5.5e-4, average: 0.98}}
  # One more fall of the rate, at the full size.
  - {<<: *later, window: 128, epochs: null, max_time: 55, seed: 4, optimizer: {rate: 1.0e-3}}
