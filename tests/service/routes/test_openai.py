import base64
import socket

import numpy as np
import openai
import pytest

from tests.tiny import make_random_png


@pytest.fixture
def client(digits_server):
    with openai.OpenAI(base_url=f"{digits_server.url}/v1", api_key="unused") as client:
        yield client


def embed_images(client, uris):
    return client.embeddings.create(model="any", input=uris, extra_body={"modality": "image"})


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}])
def test_openai_client_returns_the_same_vectors_as_the_embed_route(digits_server, client, options):
    texts = ["seven", "a thick two"]
    response = client.embeddings.create(model="text-embedding-3-small", input=texts, **options)
    expected = digits_server.client.get("/embed", params={"text": texts}).json()
    vectors = [item.embedding for item in response.data]
    np.testing.assert_allclose(vectors, expected["embeddings"], atol=1e-7)
    assert [item.index for item in response.data] == [0, 1]
    assert [response.model] == [model.id for model in client.models.list()] == ["digits"]


def test_images_are_accepted_as_data_uris(digits_server, client):
    image = make_random_png(0)
    response = embed_images(client, "data:image/png;base64," + base64.b64encode(image).decode())
    (expected,) = digits_server.client.post("/embed", content=image).json()["embeddings"]
    assert response.data[0].embedding == pytest.approx(expected, abs=1e-6)


def test_a_data_uri_is_an_image_unless_modality_is_text(digits_server, client):
    uri = "data:image/png;base64," + base64.b64encode(make_random_png(0)).decode()
    mixed = [item.embedding for item in client.embeddings.create(model="", input=["7", uri]).data]
    as_text = client.embeddings.create(model="", input=["7", uri], extra_body={"modality": "text"})
    assert mixed[0] == pytest.approx(as_text.data[0].embedding, abs=1e-5)
    assert mixed[1] == pytest.approx(embed_images(client, uri).data[0].embedding, abs=1e-5)
    assert mixed[1] != pytest.approx(as_text.data[1].embedding, abs=0.01)


def test_model_is_retrieved_by_id(client):
    assert client.models.retrieve("digits") == client.models.list().data[0]
    with pytest.raises(openai.NotFoundError, match="digits"):
        client.models.retrieve("google/another")


def test_user_and_dimensions_options_are_accepted(client):
    assert client.embeddings.create(model="any", input="a", user="u", dimensions=64).data


def test_a_url_is_never_fetched(client):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(openai.UnprocessableEntityError, match="never fetched"):
            embed_images(client, [f"http://127.0.0.1:{listener.getsockname()[1]}/seven.png"])
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("tokens", [[1, 2], [[1, 2], [3]]])
def test_token_ids_are_rejected(client, tokens):
    with pytest.raises(openai.BadRequestError, match="token ids"):
        client.embeddings.create(model="any", input=tokens)


@pytest.mark.parametrize("options", [{"input": []}, {"input": ""}, {"input": "a", "dimensions": 3}])
def test_invalid_options_are_rejected(client, options):
    with pytest.raises(openai.UnprocessableEntityError, match=list(options)[-1]) as rejection:
        client.embeddings.create(model="any", **options)
    assert (rejection.value.type, rejection.value.param) == (
        "invalid_request_error",
        list(options)[-1],
    )


def test_usage_counts_tokens_and_truncation_is_reported(digits_server, client):
    context = digits_server.client.get("/model").json()["context_length"]
    response = client.embeddings.create(
        model="digits", input=["a seven", "seven " * 100, "a seven"]
    )
    assert [row.truncated for row in response.data] == [False, True, False]
    assert response.usage.prompt_tokens == response.usage.total_tokens == 3 + context + 3


def test_gateway_fields_and_batch_sizes_are_accepted(client):
    """A gateway such as LiteLLM adds fields to the request."""
    texts = [f"number {index}" for index in range(2047)] + ["seven " * 5000]
    extra_body = {"drop_params": True, "metadata": {"team": "a"}, "normalize": True}
    data = client.embeddings.create(model="any", input=texts, extra_body=extra_body).data
    (expected,) = client.embeddings.create(model="any", input="seven " * 200).data
    assert [row.truncated for row in data] == [False] * 2047 + [True]
    assert data[-1].embedding == pytest.approx(expected.embedding, abs=1e-5)
    with pytest.raises(openai.UnprocessableEntityError, match="2,048"):
        client.embeddings.create(model="any", input=[*texts, "7"])


def test_inputs_may_be_text_and_image_objects(client):
    encoded_image = base64.b64encode(make_random_png(0)).decode()
    objects = [{"image": encoded_image}, {"text": "7"}]
    strings = [f"data:image/png;base64,{encoded_image}", "7"]
    actual, expected = (client.embeddings.create(model="", input=x) for x in (objects, strings))
    assert actual.data == expected.data


@pytest.mark.parametrize("field", [{"normalize": False}, {"output_dimension": 8}, {"dimension": 8}])
def test_field_that_would_change_the_result_is_rejected(client, field):
    with pytest.raises(openai.UnprocessableEntityError, match=next(iter(field))):
        client.embeddings.create(model="any", input="7", extra_body=field)
