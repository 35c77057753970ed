import pytest

from clipserve import ApiError, Client
from tests.client.proxy import start_faulty_proxy
from tests.tiny import make_random_png


@pytest.fixture
def faults():
    return []


@pytest.fixture
def proxied_client(server, faults):
    with start_faulty_proxy(server.url, faults) as url, Client(url, "clé", retries=2) as client:
        yield client


@pytest.mark.parametrize("fault", [429, 502, 503, "drop"])
def test_a_retried_write_takes_effect_once(proxied_client, faults, fault):
    collection = f"after {fault}"
    faults.append(fault)
    item = proxied_client.add(make_random_png(0), collection=collection)
    faults.append(fault)
    batch = proxied_client.add_many(map(make_random_png, range(6)), collection=collection)
    actual_ids = [item.id for item in proxied_client.items(collection=collection)]  # two pages
    assert sorted(actual_ids) == sorted(item.id for item in [item, *batch])
    faults.append(fault)
    proxied_client.delete(item.id)
    assert proxied_client.count(collection=collection) == 6
    assert not faults


def test_a_retried_delete_of_an_unknown_id_is_still_an_error(proxied_client, faults):
    faults.append(429)
    with pytest.raises(ApiError) as error_info:
        proxied_client.delete("absent")
    assert error_info.value.code == "not_found"


def test_retries_are_limited(proxied_client, faults):
    faults += [503] * 4
    with pytest.raises(ApiError, match="not clipserve's") as error_info:
        proxied_client.classify(make_random_png(0))
    assert (error_info.value.status, faults) == (503, [503])
