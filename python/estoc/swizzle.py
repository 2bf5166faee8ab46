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
    IdentitySwizzle1 = 1  # the planner's order
    IdentitySwizzle2 = 2  # bands of 2, 4 or 8 rows of tiles
    IdentitySwizzle4 = 3
    IdentitySwizzle8 = 4
    HorizontalSwizzle = 5  # row by row
    ThreadblockSwizzleStreamK = 6  # the last wave of tiles is split along K

    # Their names in cutlass_library.
    Identity1, Identity2, Identity4, Identity8 = IdentitySwizzle1, IdentitySwizzle2, IdentitySwizzle4, IdentitySwizzle8
    Horizontal, StreamK = HorizontalSwizzle, ThreadblockSwizzleStreamK


IdentitySwizzle1 = SwizzlingFunctor.IdentitySwizzle1
IdentitySwizzle2 = SwizzlingFunctor.IdentitySwizzle2
IdentitySwizzle4 = SwizzlingFunctor.IdentitySwizzle4
IdentitySwizzle8 = SwizzlingFunctor.IdentitySwizzle8
HorizontalSwizzle = SwizzlingFunctor.HorizontalSwizzle
ThreadblockSwizzleStreamK = SwizzlingFunctor.ThreadblockSwizzleStreamK
