import pytest

from assayproc.signatures import hgnc
from assayproc.signatures.catalog import list_covered_signatures
from assayproc.signatures.gene_names import GeneIndex, is_gene
from tests.signatures.builders import HAMANEH_GENES, LUAD, MPI_GENES, score_sample


@pytest.mark.parametrize(
    ("column", "gene"),
    [
        ("FAIM3", "FCMR"),
        ("FCMR", "FAIM3"),
        ("TOSO", "FAIM3"),
        ("C9ORF152", "C9orf152"),
        (" krt5 ", "KRT5"),
        ("GLUT1", "SLC2A1"),
        ("UTX", "KDM6A"),
        ("TTF-1", "NKX2-1"),
        ("NKX2.1", "NKX2-1"),
        ("FAM83B", "SACK1B"),
        ("ENSG00000186081.12", "KRT5"),
        ("KRT5|3852", "KRT5"),
        ("ABCB1 (MDR1)", "ABCB1"),
        ("KRT5-Hs00361185_m1", "KRT5"),
        ("A1BG", "A1BG"),
        ("ENSG00000121410", "A1BG"),
        ("ENSG00000036549", "ZZZ3"),
        ("201820_at", "201820_at"),
    ],
)
def test_gene_index_matches_aliases(column, gene):
    assert GeneIndex(["ACTB", column]).find_columns([gene]) == [[1]]


@pytest.mark.parametrize(
    ("gene", "traps"),
    [
        ("NKX2-1", "TTF1"),
        ("KRT6A", "KRT6C CK6C K6C KRT6B CK5/6"),
        ("CDH15", "CDH3 CDH14"),
        ("DSC3", "DSC1 DSC2"),
        ("GOLT1A", "GOT1"),
        ("NAPSA", "NAPA NAP1 KAP Kdap"),
        ("FA2H", "FAAH"),
        ("GINS1", "PSF1"),
        ("MAD2L1", "MAD2"),
        ("TP63", "p63 p40 p51 NBP"),
        ("CALML3", "CLP"),
        ("TESC", "TSC"),
        ("KRT7", "SCL K7"),
        ("SLC2A1", "CSE"),
        ("AGR2", "AG2"),
        ("BCAT2", "BCAM"),
        ("ABCC6", "MRP6"),
        ("KRT13", "K13"),
    ],
)
def test_gene_index_ignores_ambiguous_aliases(gene, traps):
    assert GeneIndex(traps.split()).find_columns([gene]) == [[]]


def test_gene_index_explains_unused_near_matches():
    index = GeneIndex(["TTF1", "SFTPA1_SFTPA2", "1-Mar"])
    notes = index.describe_near_matches(["NKX2-1", "SFTPA2", "MARCHF1"])
    assert [note.split()[0] for note in notes] == ["TTF1", "SFTPA1_SFTPA2", "MARCHF1"]
    assert index.find_columns(["SFTPA2", "MARCHF1"]) == [[], []]


def test_entrez_ids_match_only_if_names_are_numeric():
    assert GeneIndex(["8626", "3852"]).find_columns(["KRT5", "TP63"]) == [[1], [0]]
    assert GeneIndex(["TP63", "3852"]).find_columns(["KRT5"]) == [[]]


def test_gene_map_takes_precedence_and_is_reported():
    genes = ("p63", *HAMANEH_GENES[1:])
    assert score_sample("hamaneh2022", genes, LUAD).genes_missing == "TP63"
    mapped = score_sample("hamaneh2022", genes, LUAD, gene_map={"P63": "TP63"})
    assert mapped.score == pytest.approx(0.880325, abs=1e-6)
    assert mapped.note == "p63 read as TP63"
    assert GeneIndex(["KRT5"], {"KRT5": "KRT6A"}).find_columns(["KRT5", "KRT6A"]) == [[], [0]]


def test_duplicate_gene_columns_are_averaged_and_reported():
    result = score_sample("hamaneh2022", (*HAMANEH_GENES, "CK7"), (*LUAD[:7], 12, 14))
    assert result.score == pytest.approx(0.880325, abs=1e-6)
    assert "KRT7 is the mean of KRT7" in result.note


def test_trained_model_prefers_exact_column_name():
    assert GeneIndex(["FCMR", "FAIM3"]).find_columns(["FAIM3"], exact_first=True) == [[1]]


def test_mouse_panel_gets_no_call():
    typed = [gene.capitalize() for gene in HAMANEH_GENES]
    assert score_sample("hamaneh2022", typed, LUAD).call == "LUAD"
    mouse = score_sample("hamaneh2022", ["Trp63", *typed[1:]], LUAD)
    assert (mouse.call, "mouse" in mouse.note) == ("", True)


def test_is_gene_distinguishes_genes_from_sample_names():
    assert all(map(is_gene, ["KRT5", "faim3", "ENSG00000186081.3", "hsa-miR-21-5p", "A1BG"]))
    assert not any(map(is_gene, ["TCGA-05-4244-01", "3852", "sample 1", "", "T1", "A", "Sex"]))


def test_coverage_check_does_not_load_all_gene_names():
    hgnc.load_all_gene_names.cache_clear()
    assert list_covered_signatures(HAMANEH_GENES[:6]) == ["hamaneh2022"]
    assert list_covered_signatures(HAMANEH_GENES[:5]) == []
    assert list_covered_signatures([*MPI_GENES[:8], "FAIM3"]) == [
        "gentles2015-crm",
        "gentles2015-mpi",
    ]
    assert hgnc.load_all_gene_names.cache_info().currsize == 0


def test_every_approved_symbol_finds_its_own_line():
    lines = hgnc.HGNC_FILE.read_text(encoding="utf-8").splitlines()
    symbols = [line.partition("\t")[0] for line in lines]
    assert [hgnc.lookup_gene_names(symbol).unique[0] for symbol in symbols] == symbols
