"""review.html in Chromium, and training on what it downloads."""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import dice, open_set, picture, read_mask, run, save, train, write_set
from numbered import mouth_picture, write_numbered
from PIL import Image
from selenium.webdriver import ActionChains, Chrome, ChromeOptions, ChromeService, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from dentseg.cli.main import main
from dentseg.errors import UserError

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs ChromeDriver")
FLAGS = [
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
    *("disable-background-networking", "disable-component-update"),
]
HOSTILE = "<img src=x onerror=alert(1)> \"#50%' é"


class Page:
    def __init__(self, browser, folder):
        self.browser = browser
        browser.get((Path(folder) / "review.html").resolve().as_uri())
        self.wait()

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def wait(self):
        WebDriverWait(self.browser, 30, 0.02).until(lambda b: b.execute_script("return !!content"))

    def press(self, *keys):
        for key in keys:
            ActionChains(self.browser).send_keys(key).perform()
            self.wait()

    def download(self, folder):
        behaviour = {"behavior": "allow", "downloadPath": str(Path(folder).resolve())}
        self.browser.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        self.find("#download").click()
        path = Path(folder, "review.json")
        for _ in range(600):
            if path.exists() and path.stat().st_size:
                break
            time.sleep(0.05)
        assert [line for line in self.browser.get_log("browser") if line["level"] == "SEVERE"] == []
        return path


@pytest.fixture(scope="module")
def browser():
    options = ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in [*FLAGS, "window-size=1366,768", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with Chrome(options, ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def test_only_accepted_cases_become_truth(browser, small_set):
    (fold,) = train(small_set, "runs", "method=atlas")
    for seed, name in enumerate(["a", "b", HOSTILE, "d"]):
        save(Path(f"clinic/images/{name}.png"), picture(50 + seed)[0])
    save(Path("clinic/images/z.png"), np.zeros((70, 150), np.uint8))
    assert main(["predict", f"model={fold}", "input=clinic/images", "output=clinic"]) == 1
    page = Page(browser, "clinic")
    assert "research" in page.find("header").text
    assert page.find("#name").text == "z"
    assert not page.find("#accept").is_enabled()
    page.press(Keys.RIGHT, "a")
    assert page.find("#name").text == HOSTILE
    page.press(Keys.RIGHT, "a", Keys.DOWN, "r")
    browser.refresh()
    page.wait()
    assert (page.find("#name").text, page.find("#progress").text) == ("b", "3 of 5 decided")
    review = page.download("clinic")

    data = open_set(Path("clinic"))
    assert (data.errors, [case.name for case in data.cases]) == ([], [HOSTILE, "a"])
    assert np.array_equal(data.mask(data.cases[1]).read(), read_mask("clinic/masks/a.png"))
    assert "b" not in open_set(Path("clinic"), accept_predictions=True).split
    elsewhere = shutil.copytree("clinic/images", Path("elsewhere"))
    assert open_set(elsewhere, review=str(review)).fingerprints == data.fingerprints
    save(elsewhere / "a.png", picture(99)[0])
    assert [case.name for case in open_set(elsewhere, review=str(review)).cases] == [HOSTILE]
    later = json.loads(review.read_text()) | {"saved": "2999"}
    later["decisions"] = [later["decisions"][0] | {"decision": "rejected"}]
    Path("clinic/images/review (1).json").write_text(json.dumps(later))
    assert [case.name for case in open_set(Path("clinic")).cases] == ["a"]
    review.write_text(json.dumps(json.loads(review.read_text()) | {"decisions": [{}]}))
    with pytest.raises(UserError, match="cannot be read"):
        open_set(Path("clinic"))


def test_the_viewer_zooms_pans_and_adjusts(browser):
    save(Path("a.png"), picture(size=(600, 280))[0])
    run("predict", "model=otsu", "input=a.png", "output=out")
    page = Page(browser, "out")

    def box():
        return list(map(float, page.find("#viewer").get_dom_attribute("viewBox").split()))

    page.press("+")
    assert box() == pytest.approx([100, 140 / 3, 400, 560 / 3])
    ActionChains(browser).drag_and_drop_by_offset(page.find("#viewer"), 80, 0).perform()
    assert box()[0] < 90
    page.press("o")
    assert not page.find("#outlines").is_displayed()
    page.find("#brightness").click()
    assert "brightness(1)" not in page.find("#radiograph").get_attribute("style")
    page.press("0")
    assert box() == [0, 0, 600, 280]


def test_corrected_numbers_reach_the_truth(browser, tmp_path):
    (fold,) = train(
        write_numbered(tmp_path / "set"), "runs", "task=numbering", "method=atlas", "folds=2"
    )
    for seed, name in enumerate("ab"):
        save(Path(f"clinic/{name}.png"), mouth_picture(20 + seed)[0])
    run("predict", f"model={fold}", "input=clinic", "output=out", "notation=universal")
    page = Page(browser, "out")
    page.find("#outlines [data-tooth='16']").click()
    assert page.find("#chart .selected").text.strip() == "3"
    page.find("#number").send_keys(Keys.UP, Keys.DOWN, Keys.DOWN, Keys.ENTER)  # by way of 15
    page.find("#chart [data-tooth='43']").click()
    assert page.find("#outlines .selected").get_attribute("data-tooth") == "43"
    Select(page.find("#number")).select_by_visible_text("Not a tooth")
    page.find("#accept").click()
    page.press(Keys.RIGHT)
    page.find("#chart [data-tooth='43']").click()
    Select(page.find("#number")).select_by_value("")
    page.find("#chart [data-tooth='43']").click()
    page.find("#present").click()
    page.find("#accept").click()
    page.download("clinic")

    data = open_set(Path("clinic"), "numbering")
    assert "missed teeth are drawn: b" in " ".join(data.notes)
    (truth,), predicted = data.mouths.values(), np.asarray(Image.open("out/numbers/a.png"))
    assert dice(truth.mask("17"), predicted == 3) > 0.9
    assert dice(truth.mask("16"), predicted == 2) > 0.9
    assert dice(truth.mask("15"), predicted == 4) > 0.9
    assert not truth.mask("43").any()
    with pytest.raises(UserError, match="is in FDI"):
        open_set(Path("clinic"), "numbering", swap_quadrants=[1, 2])


def test_a_corrected_class_is_the_label(browser, small_set):
    (fold,) = train(small_set, "runs", "task=restorations", "method=majority")
    for seed, name in enumerate("abc"):
        save(Path(f"clinic/{name}.png"), picture(50 + seed)[0])
    run("predict", f"model={fold}", "input=clinic", "output=out")
    page = Page(browser, "out")
    for label in ("bridge", "filling"):
        Select(page.find("#class")).select_by_value(label)
        page.find("#accept").click()
        page.press(Keys.RIGHT)
    page.download("clinic")
    assert open_set(Path("clinic"), "restorations").labels == {"a": "bridge", "b": "filling"}


def test_corrected_findings_are_the_truth(browser, tmp_path):
    root = write_set(tmp_path / "set", 4)
    (root / "labels.csv").write_text("image,findings\n0,a\n1,a|b\n2,a\n3,a")
    (fold,) = train(root, "runs", "task=findings", "method=majority", "fold=all", "folds=2")
    for seed, name in enumerate("xy"):
        save(Path(f"clinic/{name}.png"), picture(50 + seed)[0])
    run("predict", f"model={fold}", "input=clinic", "output=out")
    page = Page(browser, "out")
    for finding in "ba":
        page.find(f"#editor [value={finding}]").click()
        page.press("a", Keys.RIGHT)
    page.download("clinic")
    findings = open_set(Path("clinic"), "findings").findings
    assert [findings[name].names for name in "xy"] == [("a", "b"), ()]
