name: deeplabv3plus
architecture: deeplabv3plus
needs_pairs: true
options: {}
