# @package method
# `masks` is a COCO file, or a folder of annotations or number masks.
_target_: dentseg.methods.numbering.external.ExternalNumbering
notation: fdi
swap_quadrants: []
teeth_labels: []
regions: null
min_score: null        # a shape below it counts for AP only
