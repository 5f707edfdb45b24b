_target_: dentseg.methods.tiles.Tiles
name: tiles
side: 8                # tiles across and down
