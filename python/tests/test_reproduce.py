"""The tour of the theory."""

import json
from xml.etree import ElementTree


def test_every_claim_holds_and_has_its_files(command, tmp_path):
    figures = json.loads(command("reproduce", "--out", tmp_path, "--json").stdout)["figures"]
    assert len(figures) == 18
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    for figure in figures:
        assert figure["holds"], figure["measured"]
        assert f"cycloid reproduce {figure['name']} " in page
        assert ElementTree.parse(tmp_path / f"{figure['name']}.svg").getroot().tag.endswith("svg")
        assert len((tmp_path / f"{figure['name']}.csv").read_text(encoding="utf-8").splitlines()) > 3
