name: segformer
architecture: segformer
options: {}
