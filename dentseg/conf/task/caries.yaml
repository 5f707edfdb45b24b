# @package _global_
# Zanini, Rubira-Bullen and Nunes, HEALTHINF 2024, doi:10.5220/0012365300003657
defaults:
  - override /method: knn

task:
  _target_: dentseg.tasks.caries.Caries
  name: caries
features: lesions
selection: forest
class_weights: false
