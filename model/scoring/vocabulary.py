"""The background vocabulary: common nouns and scenes that normalize a pretrained model's scores.

Each entry costs one text embedding for each model, so the lists are short.
"""

_NOUNS = """
man woman child baby crowd face dog cat horse cow bird fish insect snake lion monkey rabbit deer car
truck bicycle boat train airplane tractor bread cake fruit vegetable meat soup cheese coffee wine
bottle plate pan knife table chair sofa bed lamp shelf door window mirror carpet curtain sink
computer phone camera television clock book pen box bag key coin hammer rope ladder engine wheel
shirt dress coat hat shoe glove necklace ball toy doll guitar piano drum flag sign poster painting
statue map house church tower bridge fence wall road street shop office kitchen bathroom stadium
playground farm factory garden tree flower leaf lawn field forest mountain rock desert beach river
sea ice cloud sunset fire smoke party concert race wedding tent candle basket umbrella medicine
robot logo document pattern
"""
# The two lists have similar scenes, so that they differ mainly in the presence of people.
_SCENES_WITH_PEOPLE = """
a man standing on a street; a woman sitting at a table; a child playing in a garden; a portrait of
an old man; a young woman smiling; a baby lying on a blanket; a crowd of people at a festival; a
family eating dinner; two girls walking in a park; a boy jumping into a pool; a man cooking in a
kitchen; a woman working at a computer; a man talking on the phone; people waiting at a station;
people shopping at a market; a woman riding a horse; a man riding a bicycle; a man on a motorbike; a
woman walking a dog; a girl holding a cat; a farmer with his animals; people on a beach; a man in
the waves of the sea; people in a boat; a woman hiking in the mountains; a man going down a snowy
slope; people playing a ball game on a field; an athlete on a court; a teenager doing a stunt; a
musician playing on a stage; a man in a suit; a woman in a dress; people in a living room; a man
asleep in bed; a worker using a machine; people walking in the rain; a hand holding something;
children in a classroom; a woman eating a snack; people next to a vehicle
"""
_SCENES_WITHOUT_PEOPLE = """
an empty street; a table and chairs; a garden with flowers; a statue; a toy on a blanket; a plate of
food; an empty park with a bench; a swimming pool; a kitchen; a computer on a desk; a phone; a train
at a station; fruit and vegetables; a horse in a field; a parked bicycle; a parked motorbike; a dog
running on the grass; a cat lying on a sofa; farm animals grazing; an empty beach; the waves of the
sea; a boat on a lake; a mountain landscape; a snowy landscape; a ball on a field; sports equipment;
a musical instrument; clothes on a hanger; a pair of shoes; a living room; a bedroom; a bathroom; a
machine in a workshop; a sign on a pole; a bird on a branch; wild animals in nature; a dog in the
water; a dog in the snow; a fish under water; an insect on a leaf; a car on a road; a bus in a city;
a plane in the sky; an old building with a tower; a house; a forest; a city at night; a cake; a
drink in a glass; a product in its package; a bag; a vase on a shelf; a tool; a page of text; a
screenshot; a drawing
"""

NOUNS = _NOUNS.split()
SCENES_WITH_PEOPLE = [" ".join(scene.split()) for scene in _SCENES_WITH_PEOPLE.split(";")]
SCENES_WITHOUT_PEOPLE = [" ".join(scene.split()) for scene in _SCENES_WITHOUT_PEOPLE.split(";")]
TEXTS = [*(f"a photo of a {noun}." for noun in NOUNS), *SCENES_WITH_PEOPLE, *SCENES_WITHOUT_PEOPLE]

PERSON_WORDS = ("person", "persons", "people", "human", "humans", "someone")
# Captions say "dog" and seldom "animal", so a hypernym scores low even where it applies.
HYPONYMS = {
    word: nouns.split()
    for words, nouns in {
        PERSON_WORDS: "man woman child baby crowd face",
        ("animal", "animals"): "dog cat horse cow bird fish insect snake lion monkey rabbit deer",
        ("vehicle", "vehicles"): "car truck bicycle boat train airplane tractor",
        ("food",): "bread cake fruit vegetable meat soup cheese",
        ("furniture",): "table chair sofa bed shelf",
        ("clothing", "clothes"): "shirt dress coat hat shoe glove",
        ("building", "buildings"): "house church tower factory",
        ("plant", "plants"): "tree flower leaf",
    }.items()
    for word in words
}
