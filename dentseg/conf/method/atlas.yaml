_target_: dentseg.methods.atlas.Atlas
name: atlas
