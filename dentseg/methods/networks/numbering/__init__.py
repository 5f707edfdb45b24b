"""The network of task=numbering: its targets, its outputs and its loss."""
