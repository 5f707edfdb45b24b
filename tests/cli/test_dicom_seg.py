"""DICOM Segmentation objects."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pydicom
import pytest
from helpers import SECRETS, picture, read_mask, run, save, train, write_dicom
from numbered import mouth_picture, write_numbered
from PIL import Image
from pydicom.sr.codedict import codes

from dentseg.data.teeth.notation import NUMBERS
from dentseg.writers.dicom_dataset import Segment, build_segmentation
from dentseg.writers.dicom_seg import tooth_code

STUDY = {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4", "StudyDate": "20260101"}
ANONYMOUS = {"PatientName": "", "PatientBirthDate": "00000000", "PatientID": "", "PatientSex": "m"}
ANONYMOUS |= {"StudyDate": "ANON", "StudyTime": "10:11:12", "LossyImageCompression": ""}


@pytest.fixture(scope="module")
def predicted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seg")
    (fold,) = train(
        write_numbered(folder / "set"), folder / "runs", "task=numbering", "method=atlas", "folds=2"
    )
    image = mouth_picture(9)[0].astype(int) * 16
    write_dicom(
        folder / "in/named.dcm",
        image,
        **STUDY,
        SpecificCharacterSet="ISO_IR 100",
        PatientName="Müller^Zoë",
        PixelSpacing=[0.1, 0.2],
    )
    write_dicom(folder / "in/anonymous.dcm", image, **ANONYMOUS)
    save(folder / "in/plain.png", mouth_picture(9)[0])
    run("predict", f"model={fold}", f"input={folder}/in", f"output={folder}/out", "dicom_seg=true")
    return folder


def read_segment_masks(segmentation, source_uid):
    """Return each stored frame by its segment's label. Every frame must refer to `source_uid`."""
    labels = {item.SegmentNumber: item.SegmentLabel for item in segmentation.SegmentSequence}
    frames = segmentation.pixel_array.reshape(-1, segmentation.Rows, segmentation.Columns)
    masks = {}
    for groups, frame in zip(segmentation.PerFrameFunctionalGroupsSequence, frames, strict=True):
        reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
        assert reference.ReferencedSOPInstanceUID == source_uid
        masks[labels[groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber]] = frame
    return masks


@pytest.mark.parametrize("name", ["named", "anonymous"])
def test_it_reads_back_equal_and_is_tied_to_its_source(predicted, name):
    source = pydicom.dcmread(predicted / f"in/{name}.dcm")
    found = pydicom.dcmread(predicted / f"out/dicom/{name}.dcm")
    masks = read_segment_masks(found, source.SOPInstanceUID)
    numbers = np.asarray(Image.open(predicted / f"out/numbers/{name}.png"))
    teeth = {label: mask for label, mask in masks.items() if label.isdigit()}
    assert set(map(int, teeth)) == set(numbers.ravel()) - {0}
    assert all(mask[numbers == int(label)].all() for label, mask in teeth.items())
    assert np.array_equal(np.any(list(teeth.values()), axis=0), numbers > 0)  # the atlas's overlap
    assert (found.PatientName, found.PatientID) == (source.PatientName, source.PatientID)
    assert found.StudyInstanceUID == source.get("StudyInstanceUID", found.StudyInstanceUID)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
@pytest.mark.parametrize("name", ["named", "anonymous"])
def test_dciodvfy_finds_no_error(predicted, name):
    done = subprocess.run(["dciodvfy", predicted / f"out/dicom/{name}.dcm"], capture_output=True)
    said = done.stderr.decode(errors="replace").splitlines()
    assert "Segmentation" in said
    assert [line for line in said if line.startswith("Error")] == []


def test_no_other_output_holds_the_patients_details(predicted):
    files = [path for path in (predicted / "out").rglob("*") if path.is_file()]
    holding = [path.name for path in files if SECRETS["PatientID"].encode() in path.read_bytes()]
    assert holding == ["named.dcm"]


def test_each_tooth_has_its_own_code():
    assert len({tooth_code(number).value for number in NUMBERS}) == len(NUMBERS)
    assert tooth_code("16").meaning == "Permanent maxillary right first molar tooth"
    assert tooth_code("34").meaning == "Mandibular left first premolar tooth"
    assert tooth_code("85").meaning == "Deciduous mandibular right second molar tooth"


@pytest.mark.parametrize("overlap", ["YES", "NO"])
def test_unaligned_frames_round_trip_and_empty_frames_are_omitted(overlap):
    copied = {"StudyDescription": "OPG", "PatientAge": "041Y", "PatientIdentityRemoved": "NO"}
    copied |= {"LossyImageCompression": "01", "LossyImageCompressionRatio": 10}
    tags = STUDY | copied | {"PixelSpacing": [0.1, 0.2], "InstitutionName": "Clinic"}
    source = pydicom.dcmread(write_dicom(Path("source.dcm"), np.zeros((5, 7)), **tags))
    first = np.random.default_rng(0).random((5, 7)) > 0.5
    masks = {"a": first, "empty": first & False, "b": ~first | (overlap == "YES")}
    segments = [
        Segment(label, codes.SCT.AnatomicalStructure, codes.SCT.Tooth, (255, 255, 255), mask)
        for label, mask in masks.items()
    ]
    build_segmentation(source, segments).save_as("segmentation.dcm", enforce_file_format=True)
    stored = pydicom.dcmread("segmentation.dcm")
    del masks["empty"]
    np.testing.assert_equal(read_segment_masks(stored, source.SOPInstanceUID), masks)
    assert stored.SegmentsOverlap == overlap
    assert stored.SegmentSequence[0].RecommendedDisplayCIELabValue == [0xFFFF, 0x8080, 0x8080]
    assert {keyword: stored.get(keyword) for keyword in copied} == copied
    assert "InstitutionName" not in stored
    (measures,) = stored.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence
    assert measures.PixelSpacing == [0.1, 0.2]


def test_one_mask_and_an_empty_one(refused):
    for name, image in (("a", picture(size=(151, 69))[0]), ("empty", np.zeros((69, 151)))):
        write_dicom(Path(f"in/{name}.dcm"), image.astype(int) * 16, FrameOfReferenceUID="1.2.9")
    run("predict", "model=otsu", "input=in", "output=out", "dicom_seg=true", "check=false")
    for name in ("a", "empty"):
        stored = pydicom.dcmread(f"out/dicom/{name}.dcm").pixel_array
        assert np.array_equal(stored, read_mask(f"out/masks/{name}.png"))
    command = ["predict", "model=otsu", "input=out/overlays", "output=x", "dicom_seg=true"]
    assert "needs DICOM inputs" in refused(*command)
