# The restoration paper's search for k.
defaults:
  - knn
  - _self_

name: knn-grid
grid:
  n_neighbors: [3, 5, 7, 9, 11]
