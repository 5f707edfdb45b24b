# @package method
_target_: dentseg.methods.numbering.atlas.NumberingAtlas
