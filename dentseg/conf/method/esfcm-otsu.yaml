_target_: dentseg.methods.clustering.fuzzy.EsfcmOtsu
name: esfcm-otsu
k: 3                   # the background counts as one
background: true
threshold: otsu        # equidistant, or a grey level
m: 2.0
tolerance: 1.0e-3
strength: 1.0          # the paper's lambda
rule: learned          # or brightest
position: 0.0
clahe: false
cleanup: 0
working_pixels: 12800
fit_images: 48
