_target_: dentseg.methods.clustering.spatial.Dbscan
name: dbscan
eps: grid              # a number, k-distance or grid
min_samples: 4         # or grid
rule: learned          # or brightest
position: 1.0
clahe: false
cleanup: 0
working_pixels: 12800
fit_images: 48
