_target_: dentseg.methods.clustering.grey.GaussianMixture
name: gmm
k: bic                 # a number, bic, aic, silhouette or grid
rule: learned          # or brightest
position: 0.0
clahe: false
cleanup: 0
working_pixels: 12800
fit_images: 48
