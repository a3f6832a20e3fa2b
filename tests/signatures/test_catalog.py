from pathlib import Path

import msgspec
import pytest
from build_catalog_genes import format_catalog_genes

from assayproc.signatures.catalog import (
    CATALOG_GENES_FILE,
    list_catalog_names,
    load_catalog,
    load_signature,
)
from assayproc.signatures.descriptions import format_signature_details
from assayproc.signatures.model import Signature, format_signature_toml
from parsers.core.errors import InputError
from tests.signatures.builders import score_sample

LINEAR = 'name = "mine"\n[model]\nkind = "linear"\n'


@pytest.mark.parametrize("signature", load_catalog(), ids=list_catalog_names())
def test_catalog_signature_is_documented_and_round_trips(signature, tmp_path):
    assert signature.name in list_catalog_names()
    assert signature.origin in ("published", "re-derived")
    assert all((signature.citation, signature.specimen, signature.population.description))
    assert all((signature.validated or signature.performance, signature.not_validated))
    assert "research use only" in format_signature_details(signature)
    (tmp_path / "copy.toml").write_text(format_signature_toml(signature), encoding="utf-8")
    assert load_signature("copy.toml", tmp_path) == signature
    assert msgspec.json.decode(msgspec.json.encode(signature), type=Signature) == signature


def test_catalog_genes_file_matches_the_catalog():
    stored = CATALOG_GENES_FILE.read_text(encoding="utf-8")
    assert stored == format_catalog_genes(), "Run scripts/build_catalog_genes.py"


def test_load_signature_suggests_close_name():
    assert load_signature(" Hamaneh2022").name == "hamaneh2022"
    with pytest.raises(InputError, match="Did you mean hamaneh2022"):
        load_signature("hamaneh")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("version = 3\n" + LINEAR, "Upgrade"),
        (LINEAR, "no terms"),
        (LINEAR + "wieghts = {A = 1}", "unknown key `wieghts`"),
        (LINEAR + "weights = {A = 1}\nmeans = {B = 1}", "same genes"),
        (
            LINEAR + 'transform = "z-score"\nweights = {A = 1}\nmeans = {A = 1}\nsds = {A = 0}',
            "above 0",
        ),
        (LINEAR + 'covariates = [{column = "age"}]', "weight or levels"),
        (LINEAR + 'covariates = [{column = "sex", levels = {mail = 1}}]', "male or female"),
        (LINEAR + 'weights = {A = 1}\n[population]\nhistology = ["LUDA"]', "LUDA"),
        ("min_genes = 3\n" + LINEAR + "weights = {A = 1}", "min_genes"),
        (LINEAR + 'indices = [{weight = 1, signature = "mine.toml"}]', "built on itself"),
        ('name = "x"\n[model]\nkind = "correlation"\nweights = {A = 1, B = 1}', "differ"),
    ],
)
def test_load_signature_reports_file_and_cause_of_error(text, problem, tmp_path):
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"mine.toml.*{problem}"):
        load_signature(tmp_path / "mine.toml")


def test_documented_example_scores_by_its_formula(tmp_path):
    manual = Path(__file__).parents[2] / "docs/reference/signature-files.md"
    example = manual.read_text(encoding="utf-8").split("```toml")[1].split("```")[0]
    (tmp_path / "example.toml").write_text(example, encoding="utf-8")
    signature = load_signature("example.toml", tmp_path)
    result = score_sample(signature, ["MKI67", "TITF1"], [10, 8], {"age": "70"})
    assert (result.score, result.call) == (pytest.approx(0.5 + 0.5 + 0.1), "high risk")
