_target_: dentseg.methods.clustering.spatial.Ward
name: ward
k: grid                # a number, silhouette or grid
rule: learned          # or brightest
position: 1.0
clahe: false
cleanup: 0
working_pixels: 12800
fit_images: 48
