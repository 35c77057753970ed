"""Short runs of what bench/soak.py does at length."""

import subprocess
import sys
from collections import Counter
from contextlib import redirect_stderr
from io import StringIO
from itertools import cycle

import pytest

from model.data.shards import index_shards
from model.errors import ClipserveError
from tests.service.mutations import (
    ROUTES,
    generate_mutations,
    generate_token_pdfs,
    make_text_layer_pdf,
    make_valid_documents,
    make_valid_images,
    make_valid_shards,
)
from tests.service.serving import serve

CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"


def send_mutations(server, count, routes=ROUTES, originals=None):
    files = zip(generate_mutations(originals or make_valid_images(), count), cycle(routes))
    return Counter(server.client.post(route, content=data).status_code for data, route in files)


def send_token_pdfs(server, count):
    responses = (server.client.post("/read", content=pdf) for pdf in generate_token_pdfs(count))
    return Counter(response.status_code for response in responses)


def read_mutated_shards(file, count):
    """Count the shards by how many images were read, with "rejected" for a clear error."""
    outcomes = Counter()
    for data in generate_mutations(make_valid_shards(), count):
        file.write_bytes(data)
        try:
            with redirect_stderr(StringIO()):  # each corrupt shard prints a warning
                references = index_shards([file])
            outcomes[len([reference.read_bytes() for reference in references])] += 1
        except ClipserveError:
            outcomes["rejected"] += 1
    return outcomes


def run_schemathesis(server, examples, directory):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    options = f"--checks {CHECKS},status_code_conformance --max-examples {examples} --seed 0"
    options += " --phases examples,coverage,fuzzing --generation-database none --no-color"
    return subprocess.run(command + options.split(), cwd=directory, capture_output=True, text=True)


def test_the_images_are_valid_before_they_are_mutated(digits_server):
    assert {
        digits_server.client.post("/embed", content=image).status_code
        for image in make_valid_images()
    } == {200}


def test_corrupt_image_is_decoded_or_rejected(digits_server):
    statuses = send_mutations(digits_server, 400)
    assert {200, 422} <= statuses.keys() <= {200, 413, 422}


def test_corrupt_document_is_read_or_rejected(digits_server):
    statuses = send_mutations(digits_server, 60, ["/read", "/read/page"], make_valid_documents())
    assert {200, 422} <= statuses.keys() <= {200, 413, 422}


def test_corrupt_text_layer_is_read_or_rejected(digits_server):
    statuses = send_mutations(digits_server, 12, ["/read"], [make_text_layer_pdf()])
    assert {200} <= statuses.keys() <= {200, 413, 422}


def test_random_number_tokens_are_read(digits_server):
    assert send_token_pdfs(digits_server, 5) == {200: 5}


def test_corrupt_shard_is_read_or_rejected(tmp_path):
    assert {1, 2, "rejected"} <= read_mutated_shards(tmp_path / "0.tar", 2000).keys()


def test_shard_member_with_a_huge_size_is_reported_as_truncated(tmp_path):
    shard = bytearray(make_valid_shards()[0])
    shard[124:136] = b"7" * 12  # the first header's octal size
    (tmp_path / "0.tar").write_bytes(shard)
    (reference,) = index_shards([tmp_path / "0.tar"])
    with pytest.raises(ClipserveError, match="truncated"):
        reference.read_bytes()


def test_generated_requests_get_responses_that_match_the_spec(tmp_path):
    with serve() as server:
        result = run_schemathesis(server, 5, tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
