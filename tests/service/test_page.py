"""The page in a real browser, used as a person would: by its labels and buttons."""

import os
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from rmtjax.cli import main

MARKUP = "<img src=x onerror=document.title=1>"
PHONE = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in [*flags, "disable-quic", "disable-sync", "no-first-run", "window-size=1000,1100"]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


class Page:
    def __init__(self, browser, client):
        self.browser = browser
        browser.get(str(client.base_url))

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def until(self, condition):
        WebDriverWait(self.browser, 120, 0.05).until(lambda _: condition())

    def settle(self):
        self.until(lambda: self["body"].get_attribute("aria-busy") == "false")
        assert not re.search(r"--\w|RMTJAX|[a-z]_[a-z]", self["body"].text)

    def choose(self, path):
        self["#file"].send_keys(str(path))
        self.settle()

    def press(self, text):
        self.browser.find_element("xpath", f"//button[.='{text}']").click()
        self.settle()

    def report(self, selector="body"):
        report = "document.querySelector('#report').contentDocument"
        script = f"return {report}.querySelector(arguments[0])?.innerText"
        self.until(lambda: self.browser.execute_script(script, selector))
        return self.browser.execute_script(script, selector)


@pytest.fixture
def page(browser, client):
    return Page(browser, client)


@pytest.fixture
def frame(rng):
    values = rng.standard_normal((120, 12))
    values += rng.standard_normal((120, 2)) @ rng.standard_normal((2, 12))
    return pd.DataFrame(values.round(4)).add_prefix("x")


def test_a_workbook_gives_the_commands_files_and_names_stay_text(page, frame, tmp_path):
    frame = frame.rename(columns={"x0": MARKUP}).assign(**{MARKUP + "!": ["a", MARKUP] * 60})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    page.browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    page.choose(tmp_path / "t.xlsx")
    assert page["#size"].text.startswith("120 rows and 12 columns")
    assert MARKUP in page["#notes"].text
    assert MARKUP in page["#preview"].text
    assert MARKUP in page.report("#notes")
    page["#downloads a"].click()
    page.until((tmp_path / "t-results.zip").exists)
    assert main(["fit", str(tmp_path / "t.xlsx"), "--out", str(tmp_path / "out")]) == 0
    with zipfile.ZipFile(tmp_path / "t-results.zip") as archive:
        assert sorted(archive.namelist()) == sorted(os.listdir(tmp_path / "out"))
        ours = pd.read_csv(archive.open("scores.csv"))
    pd.testing.assert_frame_equal(ours, pd.read_csv(tmp_path / "out/scores.csv"))
    assert page.browser.title == "rmtjax"


def test_missing_codes_are_asked_for_and_may_be_typed(page, frame, tmp_path):
    frame.iloc[:4, 1], frame.iloc[5:8, 2] = -99, -999
    frame.to_csv(tmp_path / "t.csv.gz", index=False)
    page.choose(tmp_path / "t.csv.gz")
    assert "-999, -99 stand apart" in page["#asked"].text
    page.press("They mean missing")
    assert "7 values" in page.report("#notes")
    page["[name=missing]"].clear()
    page["[name=missing]"].send_keys("-99, -999\t")
    page.settle()
    assert page["#result"].is_displayed()


def test_a_covariance_asks_for_its_degrees_of_freedom(page, frame, tmp_path):
    frame.cov().to_csv(tmp_path / "t.csv")
    page.choose(tmp_path / "t.csv")
    page["#answers input"].send_keys("119")
    page.press("It is a covariance or correlation matrix")
    assert "119 degrees of freedom" in page.report("#methods")


def test_a_second_file_starts_afresh_and_a_corrected_one_is_read_again(page, frame, rng, tmp_path):
    np.save(tmp_path / "p.npy", np.exp(0.01 * rng.standard_normal((500, 20)).cumsum(0)))
    page.choose(tmp_path / "p.npy")
    page.press("They are prices")
    Select(page["[name=transpose]"]).select_by_visible_text("a column")
    page.settle()
    assert page["#size"].text.startswith("19 rows and 500 columns")
    for rows in 120, 90:
        frame[:rows].to_csv(tmp_path / "t.csv", index=False)
        page.choose(tmp_path / "t.csv")
        assert page["#size"].text.startswith(f"{rows} rows and 12 columns")
    page["#column-choice summary"].click()
    page["#columns input"].click()
    page.settle()
    assert page["#size"].text.startswith("90 rows and 11 columns")


def test_a_wrong_token_and_what_is_no_table_are_said_so(browser, strict, token, tmp_path):
    page = Page(browser, strict)
    (tmp_path / "t.pdf").write_bytes(b"%PDF-1.7\n")
    page.choose(tmp_path / "t.pdf")
    for typed, said in ("wrong", "The token is wrong"), (token, "This is not a table"):
        page["#token"].clear()
        page["#token"].send_keys(typed)
        page.press("Continue")
        assert said in page["#status"].text


def test_nothing_sticks_out_on_a_phone(page, frame, tmp_path):
    frame.add_prefix("a rather long name of a column ").to_csv(tmp_path / "t.csv", index=False)
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    try:
        page.choose(tmp_path / "t.csv")
        page.report()
        page.browser.execute_script("for (d of document.querySelectorAll('details')) d.open = true")
        script = """const inner = document.querySelector('#report').contentDocument.documentElement;
            return [document.documentElement.scrollWidth, inner.scrollWidth - inner.clientWidth,
                    inner.scrollHeight - inner.clientHeight]"""
        page.until(lambda: page.browser.execute_script(script)[2] == 0)
        assert page.browser.execute_script(script) == [PHONE["width"], 0, 0]
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
