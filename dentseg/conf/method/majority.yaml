_target_: dentseg.methods.majority.Majority
name: majority
