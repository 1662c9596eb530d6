"""The contract of a vector store, against each real one."""

from contextlib import closing
from typing import get_args

import numpy as np
import pytest

from app.knowledge.embedder import unit
from app.knowledge.spec import DocumentsSpec, StoreKind
from app.knowledge.stores.store import Entry, Scope, open_store
from tests.support.gateway import unique

VECTORS = unit(np.random.default_rng(0).normal(size=(300, 16)).astype(np.float32))
ENTRIES = [Entry(f"d{n // 10}-{n}", f"o{n // 150}", f"c{n // 50}", f"d{n // 10}") for n in range(300)]


@pytest.fixture(params=get_args(StoreKind))
def spec(request):
    return DocumentsSpec(
        store=request.param, url=request.getfixturevalue("postgres").url if request.param == "pgvector" else None
    )


def test_a_store_finds_the_nearest_in_scope_and_forgets(spec, tmp_path):
    space, other = f"s{unique()}", f"s{unique()}"

    def check(store, scope, rows, limit=5):
        found = store.nearest(space, VECTORS[7], scope, limit)
        best = sorted(rows, key=lambda n: -VECTORS[n] @ VECTORS[7])[:limit]
        assert [id for id, _ in found] == [ENTRIES[n].id for n in best]
        assert [score for _, score in found] == pytest.approx(VECTORS[best] @ VECTORS[7], abs=1e-4)

    with closing(open_store(spec, tmp_path)) as store:
        store.create(space, 16), store.create(other, 3)
        check(store, Scope("owner", ["o0"]), [])
        store.add(space, ENTRIES[:200], VECTORS[:200])
        store.tidy(space, purge=False)
        store.add(space, ENTRIES[200:], VECTORS[200:])
        check(store, Scope("owner", ["o0"]), range(150))
        check(store, Scope("owner", ["o1"]), range(150, 300))
        check(store, Scope("collection", ["c1", "c5"]), [*range(50, 100), *range(250, 300)])
        check(store, Scope("document", ["d29"]), range(290, 300), limit=50)
        store.delete(space, ["d0", "d3", "absent"])
        store.tidy(space, purge=True)
        store.drop(other)
    with closing(open_store(spec, tmp_path)) as store:
        assert (space in store.spaces(), other in store.spaces()) == (True, False)
        check(store, Scope("collection", ["c0"]), [*range(10, 30), *range(40, 50)], limit=50)


def test_a_gateway_works_on_each_store(spec, launch):
    place = {"url": "${VECTORS}"} if spec.url else {}
    gateway = launch(
        {"documents": {"store": spec.store, **place}},
        {},
        {"NARTHEX_EMBEDDING_MODEL": "openai:letters", "VECTORS": spec.url},
    )
    _, second = gateway.add({"a.txt": "aaa", "z.txt": "zzz"})
    assert [hit["document"] for hit in gateway.search("z", strategy="vector")] == ["z.txt", "a.txt"]
    assert gateway.http.delete(f"/api/documents/{second['id']}").status_code == 200
    assert [hit["document"] for hit in gateway.search("z", strategy="vector")] == ["a.txt"]
