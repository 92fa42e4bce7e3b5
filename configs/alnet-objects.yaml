# The bundled alnet-objects weights: about ten core-hours. All stages but the last ran on a CPU that
# has bfloat16, which is about twice as fast.
#   rsisod train --config alnet-objects --root DIR
# DIR holds the data sets that scripts/prepare_objects.py writes; see docs/training-data.md.
#
# The bundled run differed from a new one in details. In stage 1, `ground` was a choice of 364
# pictures (a few from NAIP), and cut objects were drawn as often as whole ones. Until stage 4,
# contact left out gaps of over three pixels. In stage 4, `refineries` had one more scene.
# Until stage 8, `ground` counted its unmarked ponds and fields as background. Until stage 9,
# `false_colour` never put green for blue. Until stage 13, `dim` never lifted shadows, and until
# stage 15, `tint` gave no sheen.
model: alnet-objects
start: alnet-lite
channels:
  saliency: saliency
  aircraft: object
  ship: object
  tank: object
  sports: object
  water: region
  vehicle: object
  contact: contact
window: 256
batch_size: 16
bfloat16: true
cache_gb: 4
optimizer:
  {kind: muon, rate: 2.5e-3, backbone_factor: 0.6, schedule: triangle, warmup: 0.02, clip: 5,
   average: 0.99}
loss: {auxiliary: 5}
augmentation:
  {windows: 1, rotate: 0.3, colour: 0.5, false_colour: 0.03, infrared: 0.06, enhance: 0.3,
   degrade: 0.03}

data:
  isaid:
    name: iSAID
    terms: CC BY-NC 4.0
    share: 0.6
    objects:
      aircraft: {share: 0.21, lengths: [28, 130]}
      ship: {share: 0.17, lengths: [22, 130]}
      tank: {share: 0.19, lengths: [11, 60]}
      sports: {share: 0.22, lengths: [40, 150]}
      vehicle: {share: 0.13, lengths: [26, 70], least: 13, scales: [0.4, 1.5]}
    augmentation: {window_scales: [0.65, 2.2]}
  eorssd-classes:
    name: EORSSD
    terms: none stated
    share: 0.19
    holds_out: false
    ignore: [contact]
    objects:
      ship: {share: 0.08, lengths: [40, 160]}
      vehicle: {share: 0.06, lengths: [25, 80]}
    augmentation:
      {windows: 0.35, window_scales: [0.7, 3.2], empty: 0.07, crop: 0.25, pad: 0.1, tint: 0.15}
  eorssd: {share: 0}  # Its held-out tenth validates the saliency channel.
  ground:
    name: NWPU-RESISC45 and RSSCN7
    terms: none stated
    share: 0.09
    holds_out: false
    augmentation: {window_scales: [0.65, 1.3]}
  resisc-lakes:
    name: NWPU-RESISC45 lakes (outlined by deep-water)
    terms: none stated
    share: 0.035
    ignore: [contact]
    augmentation: {window_scales: [0.5, 1.4], tint: 0.35, infrared: 0.03}
  s2-water:
    name: Satellite Images of Water Bodies
    terms: none stated
    share: 0.02
    holds_out: false
    ignore: [contact]
    augmentation: {window_scales: [0.6, 2.5], tint: 0.25, infrared: 0.03}
  dubai:
    name: Semantic segmentation of aerial imagery (Dubai)
    terms: none stated
    share: 0.01
    holds_out: false
    ignore: [contact]
    augmentation: {window_scales: [0.8, 3], tint: 0.25}
  inland-water:
    name: &ponds AID, RSSCN7 and NWPU-RESISC45 water (model-labelled)
    terms: none stated
    share: 0.055
    holds_out: false
    ignore: [contact]
    augmentation: {window_scales: [0.65, 1.4], tint: 0.25, infrared: 0.03}
  # The later stages give these their shares.
  refineries:
    name: Oil Storage Tanks (partly model-labelled)
    terms: none stated
    share: 0
    holds_out: false
    objects: {tank: {share: 0.85, lengths: [11, 45]}}
    augmentation: {window_scales: [0.75, 1.7], enhance: 0.45, dim: 0.05, infrared: 0.02}
  ports:
    name: Oil Storage Tanks (partly model-labelled)
    terms: none stated
    share: 0
    holds_out: false
    objects: {ship: {share: 0.6, lengths: [50, 150]}}
    augmentation: {window_scales: [0.75, 1.7]}
  sports-grounds:
    name: AID sports grounds (model-labelled)
    terms: none stated
    share: 0
    holds_out: false
    augmentation: {window_scales: [0.55, 1.3]}
  isaid-cars:
    name: iSAID
    terms: CC BY-NC 4.0
    share: 0
    holds_out: false
    objects: {vehicle: {share: 0.95, lengths: [30, 66]}}
    augmentation: {window_scales: [0.5, 1.3], infrared: 0.4, enhance: 0.5, shade: 0.12}
  tennis-courts:
    name: Tennis Court Locator
    terms: none stated
    share: 0
    holds_out: false
    objects: {sports: {share: 1, lengths: [40, 150]}}
    augmentation: {window_scales: [0.7, 3]}
  berths:
    <<: &later {terms: none stated, share: 0, holds_out: false, ignore: [contact]}
    name: HRSC2016
    objects: {ship: {share: 0.6, lengths: [45, 190]}}
    augmentation: {window_scales: [0.6, 1.3]}
  composites:
    <<: *later
    name: Water in twelve bands
    augmentation: {window_scales: [0.45, 1.2], infrared: 0, false_colour: 0, tint: 0.05}
  rain-forest: {<<: *later, name: Amazon Rainforest, augmentation: {window_scales: [0.8, 2.3]}}
  moravia:
    <<: *later
    name: Czech orthophotos (labelled by Jiří Pazdera)
    augmentation: {window_scales: [0.8, 3]}
  pasted-ponds:
    <<: *later
    name: *ponds
    augmentation: {window_scales: [0.6, 1.5], tint: 0.2, infrared: 0.03}
  wetlands:
    <<: *later
    name: *ponds
    augmentation: {window_scales: [0.4, 1], tint: 0.2, infrared: 0.03}
  farm-ponds:
    <<: *later
    name: *ponds
    objects: {water: {share: 0.8, lengths: [20, 110]}}
    augmentation: {window_scales: [0.6, 2], tint: 0.25, infrared: 0.03}
  painted-lakes:
    <<: *later
    name: *ponds
    augmentation:
      <<: &survey {dim: 0.4, shade: 0, infrared: 0.03, enhance: 0.2}
      window_scales: [0.45, 1.7]
      degrade: 0.12
  deepglobe:
    <<: *later
    name: DeepGlobe
    objects: {water: {share: 0.55, lengths: [60, 400]}}
    augmentation: {<<: *survey, window_scales: [0.7, 2.6], tint: 0.2}
  illinois:
    <<: *later
    name: &naip NAIP (model-labelled)
    terms: public domain
    objects: {water: {share: 0.4, lengths: [20, 200]}}
    augmentation: {<<: *survey, window_scales: [0.6, 2.6], tint: 0.1}
  iowa:
    <<: *later
    name: *naip
    terms: public domain
    augmentation: {<<: *survey, window_scales: [0.6, 1.6]}
  us-rivers:
    <<: *later
    name: UC Merced (model-labelled)
    augmentation: {<<: *survey, window_scales: [0.7, 2.4], tint: 0.1}
  faint-water:
    <<: *later
    name: *ponds
    augmentation: {<<: *survey, window_scales: [0.6, 2.2], tint: 0.1}
  lagoons:
    <<: *later
    name: Oil Storage Tanks (partly model-labelled)
    augmentation: {<<: *survey, window_scales: [0.6, 2.2], tint: 0.1}
  stadiums:
    <<: *later
    name: AID sports grounds (model-labelled)
    augmentation: {window_scales: [0.4, 1.1]}
  landmarks: {<<: *later, name: AID, augmentation: {window_scales: [0.5, 1.4]}}

# Chosen on validation data with benchmarks/tune_detection.py.
detection:
  window: 640
  overlap: 0.05
  fusion: objects
  scales: [1, 4, 16]
  finest_resolution: 0.16
  coarsest_resolution: 200  # In wider pixels a shore is lost, and forest passes for a lake.
  channels:
    saliency: {threshold: 0.4, min_score: 0.99, min_area: 64, context: 0.5, max_scale: 1}
    aircraft:
      {threshold: 0.4, min_score: 0.97, min_area: 64, context: 0.05, max_scale: 4, lengths: [4, 110], symmetric: true}
    ship: {min_score: 0.85, min_area: 80, context: 0.3, max_scale: 4, lengths: [2, 480]}
    tank:
      {min_score: 0.95, min_area: 40, context: 0.3, max_scale: 4, lengths: [2, 150]}
    sports: {threshold: 0.4, min_score: 0.97, min_area: 100, max_scale: 4, lengths: [8, 350]}
    water: {min_score: 0.85, min_area: 64, context: 0.55}
    vehicle:
      {min_score: 0.9, min_area: 30, context: 0.3, max_scale: 4, lengths: [2, 30], on_request: true}
    contact: {max_scale: 4}

stages:
  # 1: the new decoder learns on small windows, over a wide range of scales and colours.
  - window: 192
    max_time: 20
    optimizer: {warmup: 0.03}
    augmentation: {rotate: 0.4, colour: 0.6, false_colour: 0.06, infrared: 0.08, degrade: 0.06}
    data:
      isaid:
        ignore: [water]
        objects:
          aircraft: {share: 0.17, lengths: [20, 160]}
          ship: {share: 0.19, lengths: [16, 200]}
          tank: {share: 0.2, lengths: [9, 80]}
          sports: {share: 0.19, lengths: [30, 200]}
          vehicle: {lengths: [16, 70], least: 0, scales: null}
        augmentation: {window_scales: [0.35, 2.8]}
      eorssd-classes:
        share: 0.22
        objects: {ship: {share: 0}, vehicle: {share: 0}}
        augmentation: {windows: 0.45, window_scales: [0.8, 3.2]}
      ground: {share: 0.06, augmentation: {window_scales: [0.6, 1.6]}}
      resisc-lakes: {share: 0.06, augmentation: {window_scales: [0.5, 1.5]}}
      s2-water: {share: 0.03}
      dubai: {share: 0.03, augmentation: {window_scales: [0.7, 3]}}
      inland-water: {share: 0}
  # 2 and 3: the whole mixture. The second freezes the first layers, which are slow to train.
  - {max_time: 8, batch_size: 12, seed: 2, optimizer: {warmup: 0.055, final: 0.93}}
  - window: 224
    max_time: 18
    repeats: 2
    seed: 3
    optimizer: &long
      rate: 1.7e-3
      backbone_factor: 0.5
      warmup: 0.017
      final: 0.785
      average: 0.997
      frozen: [backbone.conv_stem, backbone.bn1, backbone.blocks.0, backbone.blocks.1.0]
  # 4: against the mistakes on validation: dark tanks, cars in infrared, and shade taken for water.
  - window: 224
    max_time: 24
    repeats: 2
    seed: 4
    optimizer: {<<: *long, rate: 1.35e-3, warmup: 0.005, final: 0.65}
    augmentation: {infrared: 0.08, dim: 0.15}
    data:
      isaid:
        share: 0.53
        objects:
          aircraft: {share: 0.2}
          ship: {share: 0.18}
          tank: {share: 0.11}
          sports: {share: 0.25, lengths: [45, 170]}
          vehicle: {share: 0.2, lengths: [32, 75]}
      eorssd-classes: {objects: {vehicle: {share: 0.09}}}
      ground: {share: 0.1, augmentation: {window_scales: [0.3, 1.4], dim: 0.5, enhance: 0.2}}
      resisc-lakes: {share: 0.03, augmentation: {window_scales: [0.35, 1.4], dim: 0.35}}
      inland-water: {share: 0.045, augmentation: {dim: 0.25}}
      refineries: {share: 0.075}
  # 5: all the sets, larger cars, smaller tanks, and shadows.
  - max_time: 23
    repeats: 2
    seed: 5
    optimizer: {<<: *long, rate: 9.0e-4, warmup: 0.005, final: 0.45}
    augmentation: &shaded {infrared: 0.08, dim: 0.1, shade: 0.05}
    data: &all
      isaid:
        share: 0.46
        objects:
          aircraft: {share: 0.2}
          ship: {share: 0.16}
          tank: {share: 0.12, lengths: [10, 45]}
          sports: {share: 0.21, lengths: [45, 190]}
          vehicle: {share: 0.26, lengths: [38, 80], scales: [0.36, 1.2]}
        augmentation: {infrared: 0.12}
      eorssd-classes: {share: 0.2, objects: {vehicle: {share: 0.09, lengths: [35, 80]}}}
      ground: &ground
        augmentation: {window_scales: [0.35, 1.4], dim: 0.2, enhance: 0.2, shade: 0.4}
      resisc-lakes: &lakes {augmentation: {window_scales: [0.4, 1.4], dim: 0.1, shade: 0.35}}
      inland-water: &inland {share: 0.05, augmentation: {shade: 0.15}}
      refineries: &refineries
        share: 0.09
        objects: {tank: {lengths: [10, 36]}}
        augmentation: {window_scales: [0.85, 1.9], degrade: 0.25, shade: 0}
      ports: {share: 0.025}
      sports-grounds: {share: 0.02}
  # 6: large windows and more whole pictures for the saliency channel, down to a rate of zero.
  - window: 320
    max_time: 15
    repeats: 2
    batch_size: 10
    seed: 6
    optimizer: {<<: *long, rate: 4.0e-4, warmup: 0.01, final: 0, average: 0.99, keep_statistics: true}
    augmentation: *shaded
    data:
      <<: *all
      eorssd-classes:
        share: 0.4
        objects: {ship: {share: 0.04}, vehicle: {share: 0.06, lengths: [35, 80]}}
        augmentation:
          {windows: 0.2, crop: 0.2, rotate: 0.15, tint: 0.08, enhance: 0.1, infrared: 0.03,
           dim: 0.03, shade: 0}
  # 7: back to a high rate.
  - max_time: 32
    repeats: 8
    batch_size: 20
    seed: 7
    optimizer: {<<: *long, rate: 1.5e-3, warmup: 0.03, final: 0.88, average: 0.998}
    augmentation: *shaded
    data:
      <<: *all
      eorssd-classes: &salient
        share: 0.3
        objects: {ship: {share: 0.06}, vehicle: {share: 0.06, lengths: [35, 80]}}
        augmentation: &whole
          {windows: 0.25, crop: 0.2, rotate: 0.2, tint: 0.1, enhance: 0.15, infrared: 0.04,
           dim: 0.03, shade: 0}
  # 8: sharp cars, ships at berth, rows of courts, small ponds, dark forest and false colour.
  - max_time: 10
    repeats: 8
    batch_size: 20
    seed: 8
    optimizer: {<<: *long, rate: 1.4e-3, warmup: 0.046, final: 0.95, average: 0.998}
    augmentation: *shaded
    data: &wider
      isaid: &objects
        share: 0.36
        objects:
          aircraft: {share: 0.25}
          ship: {share: 0.17}
          tank: {share: 0.16, lengths: [10, 70]}
          sports: {share: 0.26, lengths: [45, 190]}
          vehicle: {share: 0.08, lengths: [18, 70], scales: [0.5, 1.5]}
        augmentation: {infrared: 0.06}
      eorssd-classes: *salient
      ground: {<<: *ground, share: 0.07}
      resisc-lakes: {<<: *lakes, share: 0.025}
      s2-water: {share: 0.015}
      inland-water: {<<: *inland, share: 0.035}
      refineries: {<<: *refineries, share: 0.08}
      ports: {share: 0.02}
      sports-grounds: {share: 0.02}
      isaid-cars: {share: 0.09}
      tennis-courts: {share: 0.012}
      berths: {share: 0.04}
      composites: {share: 0.025}
      rain-forest: {share: 0.012}
      moravia: {share: 0.008}
      pasted-ponds: {share: 0.04}
      wetlands: {share: 0.015}
  # 9: every set, with a process on each core and a falling rate.
  - <<: &two {repeats: 12, batch_size: 14, devices: 2, cache_gb: 2.5}
    max_time: 29
    seed: 9
    optimizer: {<<: *long, rate: 1.4e-3, warmup: 0.02, final: 0.65, average: 0.998}
    augmentation: {<<: *shaded, false_colour: 0.05}
    data:
      <<: *wider
      eorssd-classes: {<<: *salient, share: 0.38}
      farm-ponds: {share: 0.018}
  # 10: blocky pixels, and more real water beside the pasted ponds.
  - <<: *two
    max_time: 31
    seed: 10
    optimizer: {<<: *long, rate: 9.0e-4, warmup: 0.01, final: 0.33, average: 0.998}
    augmentation: &final {<<: *shaded, false_colour: 0.05, blocky: 0.03}
    data: &every
      <<: *wider
      eorssd-classes: {<<: *salient, share: 0.38}
      ground:
        share: 0.08
        augmentation: {window_scales: [0.3, 1.4], dim: 0.2, enhance: 0.2, shade: 0.3, blocky: 0.25}
      inland-water:
        share: 0.055
        augmentation: {window_scales: [0.35, 1.4], dim: 0.15, shade: 0.05, tint: 0.15, blocky: 0.15}
      pasted-ponds: {share: 0.025, augmentation: {tint: 0.05}}
      farm-ponds: {share: 0.018, augmentation: {tint: 0.1, blocky: 0.1}}
  # 11: large windows, down to a rate of zero.
  - <<: *two
    window: 384
    max_time: 14
    batch_size: 8
    seed: 11
    optimizer: {<<: *long, rate: 3.0e-4, warmup: 0.02, final: 0, average: 0.99}
    augmentation: *final
    data: *every
  # 12: back to a high rate.
  - max_time: 25
    repeats: 12
    batch_size: 20
    seed: 13
    optimizer: {<<: *long, rate: 1.3e-3, warmup: 0.03, final: 0.95, average: 0.998}
    augmentation: *final
    data: *every
  # 13: water in orthophotos, real and painted.
  - <<: &small {window: 224, repeats: 12, batch_size: 24, cache_gb: 3}
    max_time: 24
    seed: 14
    optimizer: {<<: *long, rate: 1.25e-3, warmup: 0.015, final: 0.9, average: 0.998}
    augmentation: &pale {<<: *final, dim: 0.2}
    data: &wet
      <<: *every
      isaid: {<<: *objects, share: 0.34}
      isaid-cars: {share: 0.07}
      eorssd-classes: *salient
      ground:
        share: 0.08
        augmentation:
          {window_scales: [0.35, 1.7], dim: 0.35, enhance: 0.2, shade: 0.12, blocky: 0.15}
      resisc-lakes: {share: 0.03, augmentation: {window_scales: [0.5, 1.8], dim: 0.3, shade: 0.1}}
      inland-water:
        share: 0.06
        augmentation: &hazy {window_scales: [0.45, 1.8], dim: 0.4, shade: 0, tint: 0.15, blocky: 0.15}
      pasted-ponds: {share: 0.015, augmentation: {tint: 0.05, dim: 0.4}}
      farm-ponds:
        share: 0.018
        augmentation: &farms {window_scales: [0.6, 2.4], tint: 0.1, blocky: 0.1, dim: 0.4}
      painted-lakes: {share: 0.11, augmentation: {window_scales: [0.6, 1.7]}}
      deepglobe: {share: 0.04}
      illinois: {share: 0.018}
      us-rivers: {share: 0.022, augmentation: {window_scales: [0.6, 1.8]}}
      faint-water: {share: 0.022}
  # 14: mosaics, so that a large window finds what a small one does.
  - <<: *small
    max_time: 36
    seed: 15
    optimizer: {<<: *long, rate: 1.15e-3, warmup: 0.012, final: 0.65, average: 0.998}
    augmentation: {<<: *pale, mosaics: [[2, 2], [3, 2], [1, 1], [2, 3]]}
    data: &mixed
      <<: *wet
      painted-lakes: {share: 0.09, augmentation: {blocky: 0.1}}
      deepglobe: {share: 0.035}
      us-rivers: {share: 0.022}
      lagoons: {share: 0.022}
      iowa: {share: 0.01}
      stadiums: {share: 0.01}
      landmarks: {share: 0.02}
  # 15: down to a rate of zero. EORSSD's seas keep their colour, since a green one is like forest.
  - window: 288
    max_time: 40
    repeats: 16
    cache_gb: 3
    seed: 16
    optimizer: {<<: *long, rate: 7.5e-4, warmup: 0.01, final: 0, average: 0.995}
    augmentation: {<<: *pale, mosaics: [[2, 2], [1, 1], [2, 2]]}
    data: &last
      <<: *mixed
      eorssd-classes: {<<: *salient, share: 0.33, augmentation: {<<: *whole, tint: 0}}
      refineries: *refineries
      ports: {share: 0.025}
      berths: {share: 0.045}
      inland-water: {share: 0.06, augmentation: {<<: *hazy, tint: 0.25}}
      pasted-ponds: {share: 0.015, augmentation: {tint: 0.25, dim: 0.4}}
      farm-ponds: {share: 0.018, augmentation: {<<: *farms, tint: 0.25}}
      painted-lakes: {share: 0.075, augmentation: {blocky: 0.1, tint: 0.3}}
      illinois: {share: 0.018, augmentation: {tint: 0.25}}
      us-rivers: &tinted {share: 0.022, augmentation: {tint: 0.25}}
      faint-water: *tinted
      lagoons: *tinted
  # 16: cloud, which would otherwise stand out.
  - window: 320
    max_time: 4
    repeats: 16
    batch_size: 8
    devices: 2
    cache_gb: 0
    seed: 17
    optimizer: {<<: *long, rate: 1.2e-4, warmup: 0.05, final: 0, average: 0.98}
    augmentation: {<<: *pale, mosaics: [[2, 2], [1, 1]], cloud: 0.05}
    data: *last
  # 17: a long fall from a high rate, with mosaics, sheen and cloud throughout.
  - <<: *small
    max_time: 88
    cache_gb: 5
    seed: 18
    optimizer: {<<: *long, rate: 1.05e-3, warmup: 0.015, final: 0.25, average: 0.998}
    augmentation: {<<: *pale, mosaics: [[2, 2], [3, 2], [1, 1], [2, 3]], cloud: 0.03}
    data: &settled
      <<: *last
      isaid: {<<: *objects, share: 0.37}
      eorssd-classes: {<<: *salient, share: 0.36, augmentation: {<<: *whole, tint: 0}}
      ground:
        share: 0.09
        augmentation:
          {window_scales: [0.35, 1.7], dim: 0.35, enhance: 0.2, shade: 0.12, blocky: 0.15}
      stadiums: {share: 0.018}
  # 18: large windows, down to a rate of zero.
  - window: 320
    max_time: 55
    repeats: 12
    batch_size: 12
    cache_gb: 2
    seed: 19
    optimizer: {<<: *long, rate: 2.6e-4, warmup: 0.02, final: 0, average: 0.99}
    augmentation: {<<: *pale, mosaics: [[2, 2], [1, 1]], cloud: 0.03}
    data: *settled
