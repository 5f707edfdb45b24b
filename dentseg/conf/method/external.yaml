_target_: dentseg.methods.external.External
name: external
masks: ???             # a folder with a mask for every case
