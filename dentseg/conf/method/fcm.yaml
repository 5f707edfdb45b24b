_target_: dentseg.methods.clustering.fuzzy.FuzzyCMeans
name: fcm
k: grid                # a number, silhouette or grid
m: 2.0                 # or grid
tolerance: 1.0e-3
rule: learned          # or brightest
position: 0.0
clahe: false
cleanup: 0
working_pixels: 12800
fit_images: 48
