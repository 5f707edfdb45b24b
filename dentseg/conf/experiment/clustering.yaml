# @package _global_
# The classical segmenters, with the atlas as their floor and the tiles as a control.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: atlas,tiles,otsu,kmeans,fcm,gmm,dbscan,ward,esfcm-otsu,sssfc-otsu,ssfcmbp-otsu,esfcm-paper,sssfc-paper,ssfcmbp-paper
      fold: range(${folds})
