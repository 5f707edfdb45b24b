"""Write tests/stored/format-N.zip: phantoms, and what this release stores when it runs on them.

Run it once for each new format. A kind of model that comes within a format gets an archive beside
it: `store_format.py NAME SETTINGS...` trains those networks' settings into format-N-NAME.zip.
`store_format.py findings` trains FINDINGS.
The tests open every archive, and none is ever rewritten.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image

from dentseg.cli.main import main
from dentseg.data.phantoms import numbered_panoramics
from dentseg.data.phantoms.panoramic import draw_panoramic
from dentseg.data.resize import resize, resize_mask
from dentseg.runs.migrations import FORMAT

STORED = Path(__file__).resolve().parents[1] / "tests" / "stored"
SIZE = (150, 70)
# One of timm's smallest networks keeps the archive small.
NETWORK = (
    "encoder.name=small encoder.timm=test_efficientnet encoder.pretrained=false "
    "width=64 height=64 batch_size=4 lr=1e-2 epochs=10 schedule=one-cycle precision=fp32"
)
TRAININGS = [
    "method=atlas,otsu,kmeans,fcm,gmm,dbscan,ward,esfcm-otsu,sssfc-otsu,ssfcmbp-otsu fold=0,1",
    "method=external method.masks=phantoms/masks",
    f"{NETWORK} decoder.channels=[16,8,8,8] validation=0.25 callbacks=early_stopping",
    f"{NETWORK} decoder.channels=[16,8,8] task=regions data.regions=[tooth=255] method=unet,atlas",
    f"{NETWORK} task=restorations method=transfer",
    "task=restorations method=majority,knn,svm,tree,forest,naive-bayes,logistic,xgboost",
    "task=restorations method.swarm.iterations=2",
    "task=caries method=svm selection=pca,forest,chi2",
]
# Those kinds that came after format 2's archive.
FINDINGS = [
    f"{NETWORK} task=findings method=transfer",
    "task=findings method=majority,logistic,svm",
    "task=restorations method=knn-grid enhance.contrast=1.2",
    "task=caries method=svm",
    "method=tiles,dbscan,esfcm-paper",
]
BUNDLES = {
    "findings-*/transfer-*": "findings-bundle",
    "teeth-*/unet-*": "unet-bundle",
    "regions-*/unet-*": "regions-bundle",
    "numbering-*/instance-*": "numbering-bundle",
}


def write_numbered_phantoms(root):
    (root / "images").mkdir(parents=True)
    numbered_panoramics(root, 6)
    (root / ".synthetic").touch()


def write_phantoms(root, first_seed=0):
    rows = ["image,label,findings"]
    for index in range(8):
        label = ("filling", "bridge")[index % 2]
        image, mask = draw_panoramic(np.random.default_rng(first_seed + index), label)
        for folder, array in (("images", resize(image, SIZE)), ("masks", resize_mask(mask, SIZE))):
            (root / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(root / folder / f"{index}.png")
        rows.append(f"{index},{label},{label}{'|implant' * (index < 4)}")
    (root / "labels.csv").write_text("\n".join(rows))
    (root / ".synthetic").touch()


def fine_tune(commands):
    """The network so far becomes the parent, and the archive also gets a test set's scores."""
    Path("runs").rename("parent")
    Path("phantoms").rename("earlier")
    write_phantoms(Path("phantoms"), first_seed=20)
    write_phantoms(Path("unseen"), first_seed=40)
    (parent,) = Path("parent").glob("*/unet-*")
    settings = f"init={parent} recipe=finetune epochs=2 data.fraction=0.5 precision=fp32"
    commands[:] = [f"train data.root=phantoms folds=2 {settings}".split()]
    Path("commands.json").write_text(json.dumps(commands))
    assert not main(commands[0])
    assert not main(["evaluate", "test.root=unseen", "output=unwanted"])
    for folder in ("earlier", "unseen", "unwanted", *Path("parent").rglob("tensorboard")):
        shutil.rmtree(folder)


if __name__ == "__main__":
    archive = STORED / "-".join(["format", str(FORMAT), *sys.argv[1:2]])
    assert not archive.with_suffix(".zip").exists(), f"{archive} is written already"
    settings = [setting for setting in sys.argv[2:] if setting != "recipe=finetune"]
    numbering = "task=numbering" in sys.argv
    trainings = [" ".join([NETWORK, *settings])] if sys.argv[1:] else TRAININGS
    trainings = FINDINGS if sys.argv[1:] == ["findings"] else trainings
    commands = [f"train -m data.root=phantoms folds=2 {settings}".split() for settings in trainings]
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        (write_numbered_phantoms if numbering else write_phantoms)(Path("phantoms"))
        Path("commands.json").write_text(json.dumps(commands))
        assert not any(map(main, commands))
        if "recipe=finetune" in sys.argv:
            fine_tune(commands)
        for task, bundle in BUNDLES.items():
            for unet in Path("runs").glob(f"*-{task}"):
                assert not main(["export", f"model={unet}", f"output={bundle}"])
        for logs in list(Path("runs").rglob("tensorboard")):
            shutil.rmtree(logs)  # their names hold the host's
        shutil.make_archive(str(archive), "zip")
