_target_: dentseg.methods.clustering.grey.Otsu
name: otsu
k: 2                   # 2 to 4, silhouette or grid
threshold: otsu        # equidistant, or a grey level
rule: learned          # or brightest
position: 0.0
clahe: false
cleanup: 0
working_pixels: 12800
fit_images: 48
