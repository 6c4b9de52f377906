"""Where the named bronchi of an average adult end, and the territory that each subsegment supplies.

These are means over the 77 labelled trees published with TNN (Yu et al., IEEE TMI 2022, doi 10.1109/tmi.2022.3204538),
rounded, and then moved by a few millimetres where averaging had pressed neighbours together. No individual's geometry
is here. All is in RAS millimetres from the carina.
"""

from typing import NamedTuple

Point = tuple[float, float, float]


class Territory(NamedTuple):
    centre: Point  # of its tips
    spread: Point  # their standard deviation
    tips: int


class Stem(NamedTuple):
    code: str  # in brackets where the trunk has no name of its own
    parent: str | None
    end: Point
    radius: float
    territory: Territory | None = None


TRACHEA_TOP = (-4, 20, 86)
STEMS = [
    Stem("Trachea", None, (0, 0, 0), 7.8),
    Stem("RMB", "Trachea", (18, -1, -17), 5.9),
    Stem("RUL", "RMB", (33, 1, -11), 3.7),
    Stem("RB1", "RUL", (36, 2, 2), 2.3),
    Stem("RB1a", "RB1", (37, -4, 11), 1.5, Territory((41, -11, 27), (9, 5, 7), 4)),
    Stem("RB1b", "RB1", (39, 7, 11), 1.5, Territory((44, 12, 26), (9, 8, 8), 5)),
    Stem("RB2", "RUL", (43, -7, -7), 2.1),
    Stem("RB2a", "RB2", (44, -15, -2), 1.5, Territory((48, -26, 4), (10, 7, 8), 5)),
    Stem("RB2b", "RB2", (53, -8, -9), 1.5, Territory((69, -12, -7), (8, 6, 9), 4)),
    Stem("RB3", "RUL", (40, 12, -13), 2.4),
    Stem("RB3a", "RB3", (50, 13, -11), 1.7, Territory((67, 17, -8), (9, 6, 9), 4)),
    Stem("RB3b", "RB3", (43, 23, -14), 1.9, Territory((46, 47, -13), (11, 12, 12), 8)),
    Stem("BI", "RMB", (27, -1, -42), 4.8),
    Stem("RML", "BI", (36, 13, -51), 2.7),
    Stem("RB4", "RML", (47, 17, -55), 2.0),
    Stem("RB4a", "RB4", (57, 17, -54), 1.4, Territory((72, 25, -55), (8, 9, 5), 4)),
    Stem("RB4b", "RB4", (54, 24, -62), 1.4, Territory((68, 38, -72), (8, 10, 7), 4)),
    Stem("RB5", "RML", (38, 23, -57), 2.1),
    Stem("RB5a", "RB5", (41, 35, -57), 1.7, Territory((45, 59, -70), (9, 11, 11), 6)),
    Stem("RB5b", "RB5", (42, 31, -67), 1.4, Territory((47, 44, -79), (6, 9, 7), 3)),
    Stem("RLL", "BI", (31, -5, -51), 3.8),
    Stem("RB6", "RLL", (34, -16, -49), 2.2),
    Stem("RB6a", "RB6", (32, -22, -42), 1.4, Territory((32, -31, -35), (6, 9, 4), 4)),
    Stem("RB6b+c", "RB6", (37, -22, -53), 1.8),
    Stem("RB6b", "RB6b+c", (46, -25, -52), 1.5, Territory((60, -33, -53), (7, 12, 7), 5)),
    Stem("RB6c", "RB6b+c", (34, -27, -59), 1.4, Territory((34, -36, -66), (7, 9, 5), 4)),
    Stem("RBT", "RLL", (35, -4, -62), 3.3),
    Stem("RB7", "RBT", (31, 2, -76), 1.9),
    Stem("RB7a", "RB7", (28, -1, -86), 1.3, Territory((28, -2, -98), (4, 4, 5), 3)),
    Stem("RB7b", "RB7", (35, 7, -84), 1.3, Territory((39, 11, -96), (5, 5, 5), 3)),
    Stem("(RB8+9+10)", "RBT", (41, -6, -70), 2.9),
    Stem("RB8", "(RB8+9+10)", (54, 1, -79), 1.9),
    Stem("RB8a", "RB8", (65, 0, -82), 1.4, Territory((81, 2, -91), (8, 7, 8), 4)),
    Stem("RB8b", "RB8", (61, 6, -89), 1.5, Territory((80, 15, -106), (11, 9, 9), 4)),
    Stem("(RB9+10)", "(RB8+9+10)", (43, -10, -78), 2.6),
    Stem("RB9", "(RB9+10)", (55, -12, -83), 1.8),
    Stem("RB9a", "RB9", (64, -16, -83), 1.3, Territory((76, -22, -86), (6, 7, 6), 3)),
    Stem("RB9b", "RB9", (62, -14, -93), 1.5, Territory((81, -22, -106), (7, 7, 8), 4)),
    Stem("RB10", "(RB9+10)", (42, -16, -87), 2.3),
    Stem("RB10a", "RB10", (45, -27, -88), 1.3, Territory((48, -38, -94), (7, 7, 5), 3)),
    Stem("RB10b+c", "RB10", (43, -18, -96), 2.0),
    Stem("RB10b", "RB10b+c", (50, -23, -105), 1.6, Territory((61, -35, -125), (9, 8, 9), 5)),
    Stem("RB10c", "RB10b+c", (38, -21, -105), 1.5, Territory((37, -29, -120), (8, 8, 10), 4)),
    Stem("LMB", "Trachea", (-39, -7, -33), 5.2),
    Stem("LUL", "LMB", (-51, -1, -30), 3.7),
    Stem("LUD", "LUL", (-55, 0, -20), 3.0),
    Stem("LB1+2", "LUD", (-55, -5, -11), 2.2),
    Stem("LB1+2a+b", "LB1+2", (-54, -7, -3), 1.9),
    Stem("LB1+2a", "LB1+2a+b", (-55, -4, 8), 1.5, Territory((-56, -4, 29), (8, 7, 9), 5)),
    Stem("LB1+2b", "LB1+2a+b", (-57, -15, 3), 1.4, Territory((-60, -25, 17), (7, 7, 7), 4)),
    Stem("LB1+2c", "LB1+2", (-65, -10, -10), 1.4, Territory((-76, -16, -6), (7, 6, 6), 3)),
    Stem("LB3", "LUD", (-59, 9, -16), 2.2),
    Stem("LB3a", "LB3", (-69, 8, -11), 1.4, Territory((-82, 7, -6), (6, 5, 6), 3)),
    Stem("LB3b+c", "LB3", (-59, 16, -13), 1.9),
    Stem("LB3b", "LB3b+c", (-62, 26, -14), 1.5, Territory((-64, 43, -14), (10, 12, 6), 5)),
    Stem("LB3c", "LB3b+c", (-57, 20, -4), 1.5, Territory((-56, 30, 10), (9, 10, 8), 5)),
    Stem("Lingula", "LUL", (-59, 5, -37), 2.6),
    Stem("LB4", "Lingula", (-68, 10, -37), 1.8),
    Stem("LB4a", "LB4", (-76, 7, -37), 1.4, Territory((-88, 7, -38), (6, 5, 4), 3)),
    Stem("LB4b", "LB4", (-73, 19, -39), 1.5, Territory((-81, 30, -43), (7, 9, 6), 4)),
    Stem("LB5", "Lingula", (-66, 13, -48), 1.8),
    Stem("LB5a", "LB5", (-74, 21, -53), 1.3, Territory((-83, 30, -62), (5, 7, 5), 3)),
    Stem("LB5b", "LB5", (-67, 15, -58), 1.3, Territory((-72, 20, -68), (4, 4, 3), 2)),
    Stem("LLL", "LMB", (-45, -12, -44), 4.1),
    Stem("LB6", "LLL", (-47, -23, -42), 2.3),
    Stem("LB6a", "LB6", (-48, -29, -35), 1.5, Territory((-50, -39, -28), (5, 7, 5), 4)),
    Stem("LB6b+c", "LB6", (-50, -29, -46), 1.9),
    Stem("LB6b", "LB6b+c", (-59, -32, -44), 1.4, Territory((-70, -40, -43), (6, 6, 5), 4)),
    Stem("LB6c", "LB6b+c", (-48, -34, -53), 1.5, Territory((-49, -43, -62), (5, 8, 5), 4)),
    Stem("LBT", "LLL", (-53, -12, -59), 3.3),
    Stem("LB8", "LBT", (-62, -4, -70), 2.2),
    Stem("LB8a", "LB8", (-74, -4, -77), 1.6, Territory((-93, -1, -91), (8, 8, 10), 4)),
    Stem("LB8b", "LB8", (-64, -1, -83), 1.6, Territory((-70, 3, -99), (8, 5, 5), 3)),
    Stem("(LB9+10)", "LBT", (-55, -17, -68), 2.8),
    Stem("LB9", "(LB9+10)", (-66, -17, -72), 1.9),
    Stem("LB9a", "LB9", (-75, -20, -70), 1.3, Territory((-87, -24, -73), (5, 5, 6), 3)),
    Stem("LB9b", "LB9", (-74, -16, -83), 1.6, Territory((-90, -19, -101), (8, 8, 8), 4)),
    Stem("LB10", "(LB9+10)", (-55, -22, -77), 2.4),
    Stem("LB10a", "LB10", (-62, -32, -78), 1.3, Territory((-69, -43, -85), (4, 4, 6), 3)),
    Stem("LB10b+c", "LB10", (-56, -24, -86), 2.0),
    Stem("LB10b", "LB10b+c", (-63, -26, -96), 1.6, Territory((-72, -35, -114), (10, 9, 9), 5)),
    Stem("LB10c", "LB10b+c", (-52, -29, -95), 1.6, Territory((-54, -38, -110), (6, 7, 10), 4)),
]
