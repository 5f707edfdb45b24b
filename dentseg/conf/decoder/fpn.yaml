name: fpn
architecture: fpn
options: {}
