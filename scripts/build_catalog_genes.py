"""Rebuild catalog_genes.json: the genes that each built-in signature requires."""

import json

from assayproc.signatures.catalog import CATALOG_GENES_FILE, list_required_genes, load_catalog


def format_catalog_genes() -> str:
    required = {signature.name: list_required_genes(signature) for signature in load_catalog()}
    return json.dumps(required).replace("]]], ", "]]],\n ").replace("[], ", "[],\n ") + "\n"


if __name__ == "__main__":
    CATALOG_GENES_FILE.write_bytes(format_catalog_genes().encode())
