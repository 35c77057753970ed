"""Codes and words as users type them rank their item first, in both stores."""

import asyncio
import unicodedata

import numpy as np
import pytest

from service.gallery.domain.items import Item, ItemWithBlobs, VectorQuery
from service.gallery.retrieval.collector import HitCollector
from service.gallery.retrieval.hybrid import search_hybrid
from service.gallery.text.query import ParsedQuery

# (query, stored value, a similar value that must rank lower, the highlighted substring)
CODES = [
    ("978-0-306-40615-7", "978-0-306-40615-7", "978-7-306-40615-0", "978-0-306-40615-7"),
    ("9783161484100", "ISBN 978-3-16-148410-0", "9783161484101", "978-3-16-148410-0"),
    ("978-1-86197-876-9", 9781861978769, "978-1-86197-876-8", "9781861978769"),
    ("080442957x", "0-8044-2957-X", "0-8044-2957-1", "0-8044-2957-X"),
    ("4006381333931", 4006381333931, 4006381333948, "4006381333931"),
    ("5 901234 123457", "5901234123457", "5901234123464", "5901234123457"),
    ("036000291452", "0 36000 29145 2", "0 36000 29145 3", "0 36000 29145 2"),
    ("03178471", "ISSN 0317-8471", "ISSN 8471-0317", "0317-8471"),
    ("QT-7013", "QT-7013", "QT-70135", "QT-7013"),
    ("qt8120", "Part QT 8120, steel", "8120 QT", "QT 8120"),
    ("wh1000xm4", "WH-1000XM4", "WH-1000XM5", "WH-1000XM4"),
    ("GX-55k", "GX-55KM2", "GX-55 kettle", "GX-55KM"),
    ("mxab12", "MX-AB12", "MX-AB13", "MX-AB12"),
    ("6205-2RS", "Bearing 6205-2RS", "Bearing 6205-RS2", "6205-2RS"),
    ("M8x1.25", "Bolt M8x1.25", "Bolt M8x25.1", "M8x1.25"),
    ("302.758.75", "302.758.75", "758.302.75", "302.758.75"),
    ("1HGCM82633A004352", "1HGCM82633A004352", "1HGCM82633A004353", "1HGCM82633A004352"),
    ("B07XJ8C8F5", "B07XJ8C8F5", "B07XJ8F8C5", "B07XJ8C8F5"),
    ("INV/2024/0042", "INV/2024/0042", "INV/2024/0043", "INV/2024/0042"),
    ("4711-B", "Bracket 4711-B", "4711 blue", "4711-B"),
    ("4712a", "4712-A", "4712-AB", "4712-A"),
    ("500ml", "Milk 500 ml", "500 g, 20 ml", "500 ml"),
    ("417", 417, 4170, "417"),
    ("42", 42, "Room 42", "42"),
    ("0", 0, False, "0"),
    ("007", "007", 7, "007"),
    ("٣١٤١", 3141, 3142, "3141"),
    ("ＺＫ－９０", "ZK-90", "ZK-91", "ZK-90"),  # noqa: RUF001
]
WORDS = [
    ("obrien", "Pat O'Brien", "Pat Brien", "O'Brien"),
    ("D’Arcy", "Mr Darcy", "Mr Marcy", "Darcy"),  # noqa: RUF001
    ("lodz", "Łódź Fabryczna", "Lodge", "Łódź"),
    ("acme", "Acme™ anvil", "Acmes", "Acme"),
    ("οδος", "Η ΟΔΌΣ", "οδοντ", "ΟΔΌΣ"),  # noqa: RUF001
    ("елка", "Новогодняя Ёлка", "белка", "Ёлка"),
    ("احمد", "صورة أَحْمَد", "حمد", "أَحْمَد"),
    ("كتاب", "یک کتـاب", "كاتب", "کتـاب"),
    ("שלום", "שָׁלוֹם עליכם", "שלם", "שָׁלוֹם"),
    ("किताब", "मेरी किताब", "ताक", "किताब"),
    ("சென்னை", "சென்னை நகரம்", "சனி", "சென்னை"),
    ("서울", "서울에서 찍은 사진", "울산에서", "서울"),
    (
        "부산",
        unicodedata.normalize("NFD", "부산역"),
        "산부인과",
        unicodedata.normalize("NFD", "부산"),
    ),
    ("東京", "東京タワーの夜景", "京都の東山", "東京"),
    ("猫", "一只黑猫在睡觉", "一只黑狗", "猫"),
    ("ｶﾞﾗｽ", "青いガラスの瓶", "黒いカラス", "ガラス"),
    ("ทะเล", "ไปเที่ยวทะเลกัน", "เลขทะ", "ทะเล"),
    ("ភ្នំពេញ", "ទីក្រុងភ្នំពេញ", "ពេញភ្នំ", "ភ្នំពេញ"),
    ("ရန်ကုန်", "ရန်ကုန်မြို့", "ကုန်ရန်", "ရန်ကုန်"),
    ("თბილისი", "ძველი ᲗᲑᲘᲚᲘᲡᲘ", "ბათუმი", "ᲗᲑᲘᲚᲘᲡᲘ"),
]
NEAR, FAR = np.eye(2, dtype=np.float32)


def search_text(search, text):
    """Return the full matches of `text`, for a query vector that favours the distractors."""

    async def search_async(query):
        return search(query)

    collector = HitCollector(search_async, 99)
    count = asyncio.run(search_hybrid(collector, VectorQuery(NEAR, 99), ParsedQuery(text), False))
    return [hit.item for hit in collector.hits[:count]]


@pytest.mark.parametrize("cases", [CODES, WORDS], ids=["codes", "words"])
def test_query_ranks_its_item_first_with_the_matching_field(open_store, cases):
    store, search = open_store("aa")
    entries = []
    for query, value, distractor, _ in cases:
        for item_id, field_value, vector in [
            (f"not {query}", distractor, NEAR),
            (query, value, FAR),
        ]:
            item = Item(item_id, "product", "c", "photo.jpg", {"brand": "bolt", "f": field_value})
            entries.append(ItemWithBlobs(item, b"x", {"aa": vector}))
    store.put(entries)
    for query, _, _, highlight in cases:
        items = search_text(search, query)
        assert [item.id for item in items[:1]] == [query]
        assert ParsedQuery(query).find_highlights(items[0]) == {"f": [highlight]}


@pytest.mark.parametrize(
    ("query", "metadata"),
    [
        ("4711-B", {"sku": "4711-A", "colour": "blue", "grade": "B", "title": "4711 bracket"}),
        ("IMG_9999.jpg", {"path": "2023/IMG_1234.jpg", "price": 9999}),
        ("holiday.jpg", {"path": "beach.jpg"}),
        ("東京", {"title": "京都の東山", "tags": ["関東、京都"]}),
        ("1250", {"price": "12.50"}),
        ("1", {"sale": True, "ratio": 1.5, "offset": -1}),
        ("size 42", {"stock": 42}),
    ],
)
def test_part_of_a_code_is_neither_a_match_nor_highlighted(open_store, query, metadata):
    (store, search), item = open_store("aa"), Item("a", None, "c", None, metadata)
    store.put([ItemWithBlobs(item, b"x", {"aa": NEAR})])
    assert search_text(search, query) == []
    assert ParsedQuery(query).find_highlights(item) == {}


def test_longest_words_fit_both_indexes(open_store):
    text = "ж" * 3000 + "7" * 3000 + "東" + "\u0e31" * 1000
    (store, search), item = open_store("aa"), Item("a", None, "c", None, {"text": f"x {text}"})
    store.put([ItemWithBlobs(item, b"x", {"aa": NEAR})])
    assert search_text(search, text) == [item]
