"""Methods that train with Lightning."""

import os

# Albumentations otherwise asks the network for updates when it is imported.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
