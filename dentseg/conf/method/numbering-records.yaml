# For task=findings: what a cross-validated numbering model found in the same images.
_target_: dentseg.methods.numbering.findings.NumberingFindings
name: numbering
model: ???             # its folder in runs/
