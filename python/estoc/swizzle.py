"""Orders in which a plan's kernel visits the tiles of its result. None changes what is computed."""

import enum

__all__ = [
    "HorizontalSwizzle",
    "IdentitySwizzle1",
    "IdentitySwizzle2",
    "IdentitySwizzle4",
    "IdentitySwizzle8",
    "SwizzlingFunctor",
    "ThreadblockSwizzleStreamK",
]


class SwizzlingFunctor(enum.Enum):
    IdentitySwizzle1 = enum.auto()  # the planner's order
    IdentitySwizzle2 = enum.auto()  # bands of 2, 4 or 8 rows of tiles
    IdentitySwizzle4 = enum.auto()
    IdentitySwizzle8 = enum.auto()
    HorizontalSwizzle = enum.auto()  # row by row
    ThreadblockSwizzleStreamK = enum.auto()  # the last wave of tiles is split along K


IdentitySwizzle1 = SwizzlingFunctor.IdentitySwizzle1
IdentitySwizzle2 = SwizzlingFunctor.IdentitySwizzle2
IdentitySwizzle4 = SwizzlingFunctor.IdentitySwizzle4
IdentitySwizzle8 = SwizzlingFunctor.IdentitySwizzle8
HorizontalSwizzle = SwizzlingFunctor.HorizontalSwizzle
ThreadblockSwizzleStreamK = SwizzlingFunctor.ThreadblockSwizzleStreamK
